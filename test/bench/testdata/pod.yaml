apiVersion: v1
kind: Pod
metadata:
  annotations:
    checksum/config: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
    prometheus.io/port: "9090"
    prometheus.io/scrape: "true"
  creationTimestamp: "2026-01-05T10:15:00Z"
  generateName: app-OWNER-6d4cf56db6-
  labels:
    app.kubernetes.io/instance: app-OWNER
    app.kubernetes.io/name: app
    pod-template-hash: 6d4cf56db6
  name: app-OWNER-6d4cf56db6-NUMBER
  namespace: team-OWNER
  ownerReferences:
  - apiVersion: apps/v1
    blockOwnerDeletion: true
    controller: true
    kind: ReplicaSet
    name: app-OWNER-6d4cf56db6
    uid: 0b7e1c52-3a41-4f0e-9d57-7c1a5e2bOWNER
  resourceVersion: "48NUMBER"
  uid: 5c2f8a90-6e13-4b7d-8a24-d90e3f6cNUMBER
spec:
  containers:
  - args:
    - --listen-client-urls=http://0.0.0.0:2379
    - --log-level=info
    - --name=$(POD_NAME)
    env:
    - name: POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    - name: DATABASE_URL
      value: postgres://db.team-OWNER.svc:5432/app
    - name: PASSWORD
      valueFrom:
        secretKeyRef:
          key: password
          name: app-OWNER
    - name: WORKERS
      value: "4"
    image: IMAGE
    imagePullPolicy: IfNotPresent
    livenessProbe:
      failureThreshold: 3
      httpGet:
        path: /health
        port: 2379
        scheme: HTTP
      periodSeconds: 10
      successThreshold: 1
      timeoutSeconds: 1
    name: main
    ports:
    - containerPort: 2379
      name: client
      protocol: TCP
    resources:
      limits:
        memory: 512Mi
      requests:
        cpu: 100m
        memory: 256Mi
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-NUMBER
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: node-NUMBER
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: kube-api-access-NUMBER
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: "2026-01-05T10:15:00Z"
    status: "True"
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: "2026-01-05T10:15:04Z"
    status: "True"
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: "2026-01-05T10:15:04Z"
    status: "True"
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: "2026-01-05T10:15:00Z"
    status: "True"
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266NUMBER
    image: IMAGE
    imageID: sha256:fcde2b2edba56bf408601fb721fe9b5c338d10ee429ea04fae5511b68fbf8fb9
    lastState: {}
    name: main
    ready: true
    restartCount: 0
    started: true
    state:
      running:
        startedAt: "2026-01-05T10:15:03Z"
  hostIP: 10.0.0.1
  phase: Running
  podIP: 10.244.0.2
  podIPs:
  - ip: 10.244.0.2
  qosClass: Burstable
  startTime: "2026-01-05T10:15:00Z"
