# A rootless BuildKit that only fixarch's pods can reach, and only with a client certificate.
# Create the secret "buildkit-server" with ca.crt, tls.crt and tls.key, for the name "buildkit".
apiVersion: apps/v1
kind: Deployment
metadata:
  name: buildkit
spec:
  replicas: 1
  selector:
    matchLabels: {app: buildkit}
  template:
    metadata:
      labels: {app: buildkit}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: buildkitd
          image: docker.io/moby/buildkit:v0.35.1-rootless
          args:
            - --addr=tcp://0.0.0.0:1234
            - --tlscacert=/certs/ca.crt
            - --tlscert=/certs/tls.crt
            - --tlskey=/certs/tls.key
            - --oci-worker-no-process-sandbox
          ports:
            - containerPort: 1234
          readinessProbe:
            tcpSocket: {port: 1234}
          securityContext:
            runAsUser: 1000
            runAsGroup: 1000
            # Rootless BuildKit makes user namespaces and mounts, which the default profiles forbid.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: state, mountPath: /home/user/.local/share/buildkit}
      volumes:
        - {name: certs, secret: {secretName: buildkit-server}}
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: buildkit
spec:
  selector: {app: buildkit}
  ports:
    - port: 1234
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: buildkit
spec:
  podSelector:
    matchLabels: {app: buildkit}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: fixarch}
      ports:
        - port: 1234
