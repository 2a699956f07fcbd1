package pods_test

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload/pods"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/platforms"
)

const unknown = pod.Unknown

func read(t *testing.T, files ...string) pod.List {
	t.Helper()
	var c pods.Collector
	for i, text := range files {
		if _, _, err := c.Read(fmt.Sprint(i, ".yaml"), strings.NewReader(strings.ReplaceAll(text, "APP", "r.example/app:1"))); err != nil {
			t.Fatal(err)
		}
	}
	return c.List()
}

func startOf(t *testing.T, text string) pod.Start {
	t.Helper()
	return read(t, text).Workloads[0].Specs[0].Containers[0].Start
}

func TestAContainerStartsAsTheKubeletHasIt(t *testing.T) {
	for fields, want := range map[string]pod.Start{
		`command: [], args: []`:       {},
		`args: [a, 1]`:                {Args: []string{"a", "1"}},
		`command: [a], workingDir: b`: {Command: []string{"a"}, WorkingDir: "b"},
		`env: [{name: A, value: x}, {name: B, value: $(A)y}], command: [$(B), $$(B), $(date), $(DB_PORT)]`: {
			Env: []string{"A=x", "B=xy"}, Command: []string{"xy", "$(B)", "$(date)", unknown},
		},
		`env: [{name: a, valueFrom: {secretKeyRef: {}}}], args: ["--a=$(a)"], envFrom: [{secretRef: {}}]`: {
			Env: []string{"a=" + unknown}, Args: []string{"--a=" + unknown}, MoreEnv: true,
		},
		`env: [{name: PATH, value: "$(PATH):/a"}], securityContext: {runAsUser: 1.00066e+09, runAsGroup: 65_532}`: {
			Env: []string{"PATH=$(PATH):/a"}, User: "1000660000", Group: "65532",
		},
		`volumeMounts: [{mountPath: /a}, {name: b}]`: {Mounts: []string{"/a"}},
		`livenessProbe: {httpGet: {}}, startupProbe: {exec: {command: [a]}}, lifecycle: {preStop: {exec: {command: [$(A)]}}}`: {
			Checks: []pod.Check{{Name: "startupProbe", Command: []string{"a"}}, {Name: "preStop hook", Command: []string{"$(A)"}}},
		},
		`securityContext: {runAsUser: 0, runAsGroup: 2, runAsNonRoot: True, capabilities: {add: [A], drop: [B]}}`: {
			User: "0", Group: "2", NonRoot: true, AddCapabilities: []string{"A"}, DropCapabilities: []string{"B"},
		},
		`securityContext: {privileged: true, capabilities: {drop: [ALL]}}`: {AddCapabilities: []string{"ALL"}},
	} {
		if got := startOf(t, "{kind: Pod, spec: {containers: [{image: APP, "+fields+"}]}}"); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %#v\nwant %#v", fields, got, want)
		}
	}
}

func TestVariablesThatDoubleStaySmall(t *testing.T) {
	env := "{name: V0, value: 0123456789}"
	for i := range 60 {
		env += fmt.Sprintf(", {name: V%d, value: $(V%d)$(V%[2]d)}", i+1, i)
	}
	if key := startOf(t, "{kind: Pod, spec: {containers: [{image: APP, env: ["+env+"]}]}}").Key(); len(key) > 4<<20 {
		t.Errorf("the start has %d bytes", len(key))
	}
}

func TestAServiceStartsAsComposeHasIt(t *testing.T) {
	for fields, want := range map[string]pod.Start{
		`entrypoint: sh -c 'a b', command: [c]`:     {Command: []string{"sh", "-c", "a b"}, Args: []string{"c"}},
		`entrypoint: "", command: []`:               {Command: []string{}, Args: []string{}},
		`entrypoint: [""], command: null`:           {Command: []string{}},
		`command: "$A ${B:-${C}} $$D"`:              {Args: []string{unknown, unknown, "$D"}},
		`user: "a:${G}", group_add: [1]`:            {User: "a", Group: unknown, ExtraGroups: []string{"1"}},
		`environment: {A: 1, B: null}, env_file: x`: {Env: []string{"A=1", "B=" + unknown}, MoreEnv: true},
		`environment: [A=1, B]`:                     {Env: []string{"A=1", "B=" + unknown}},
		`healthcheck: {test: a || b}`:               {Healthcheck: []string{"CMD-SHELL", "a || b"}},
		`healthcheck: {test: [CMD, a]}`:             {Healthcheck: []string{"CMD", "a"}},
		`healthcheck: {test: a, disable: true}`:     {Healthcheck: []string{"NONE"}},
		`post_start: [{command: a b, user: root}, {command: c, working_dir: /}], pre_stop: [{command: [d]}]`: {
			Checks: []pod.Check{{Name: "post_start hook", Command: []string{"a", "b"}, AsOther: true}, {Name: "pre_stop hook", Command: []string{"d"}}},
		},
		`healthcheck: {interval: 1s}, cap_drop: [A]`: {DropCapabilities: []string{"A"}},
		`volumes: [/a, "./x:/b:ro", 'C:\x:/c', "${X:-./y}:/d", {target: /e}, "v:/f/g${H}"], tmpfs: "/t:size=1m", configs: [c], secrets: [{source: s, target: u}]`: {
			Mounts: []string{"/a", "/b", "/c", "/d", "/e", "/f", "/t", "/c", "/run/secrets/u"},
		},
	} {
		want.ByDocker = true
		if got := startOf(t, "services: {web: {image: APP, "+fields+"}}"); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %#v\nwant %#v", fields, got, want)
		}
	}
}

func TestPodsCountUnderTheirOwner(t *testing.T) {
	const spec = "{containers: [{name: a, image: APP}]}"
	made := func(kind, name, ownerKind, owner, more string) string {
		return fmt.Sprintf("---\n{kind: %s, metadata: {name: %s, namespace: n, labels: {pod-template-hash: h}, "+
			"ownerReferences: [{kind: Other, name: o}, {kind: %s, name: %s, controller: true}]}, spec: %s}\n", kind, name, ownerKind, owner, more)
	}
	const deployment = "---\n{kind: Deployment, metadata: {name: web, namespace: n}, spec: {template: {spec: " + spec + "}}}\n"
	other := strings.Replace(spec, "APP", "APP, args: [x]", 1)
	for text, want := range map[string]string{
		made("Pod", "a", "ReplicaSet", "web-h", spec) + made("Pod", "b", "ReplicaSet", "web-h", spec):               "Deployment n/web: 2 pods, 1 specs",
		made("Pod", "a", "ReplicaSet", "web-h", other) + deployment:                                                 "Deployment n/web: 1 pods, 2 specs",
		made("Pod", "a", "ReplicaSet", "alone", spec):                                                               "ReplicaSet n/alone: 1 pods, 1 specs",
		made("Pod", "a", "Job", "backup-29000000", spec):                                                            "CronJob n/backup: 1 pods, 1 specs",
		made("Pod", "a", "Job", "backup-20261230", spec):                                                            "Job n/backup-20261230: 1 pods, 1 specs",
		made("Pod", "a", "Job", "j", spec) + made("Job", "j", "CronJob", "c", "{template: {spec: "+spec+"}}"):       "CronJob n/c: 1 pods, 1 specs",
		made("StatefulSet", "s", "Database", "d", "{template: {spec: "+spec+"}}"):                                   "StatefulSet n/s: 0 pods, 1 specs",
		made("Pod", "a", "ReplicaSet", "web-h", other+", status: {phase: Failed}") + deployment:                     "Deployment n/web: 1 pods, 1 specs",
		made("Pod", "a", "ReplicaSet", "web-h", other+", status: {phase: Failed}"):                                  "Deployment n/web: 1 pods, 1 specs",
		"{kind: ClusterPolicy, spec: {patch: {spec: " + spec + "}}}":                                                "",
		made("Pod", "a", "Pod", "a", spec):                                                                          "Pod n/a: 1 pods, 1 specs",
		deployment + made("ReplicaSet", "web-h", "Deployment", "web", "{replicas: 0, template: {spec: "+other+"}}"): "Deployment n/web: 0 pods, 1 specs",

		"{kind: Pod, metadata: {name: etcd, ownerReferences: [{kind: Node, name: n}]}, spec: " + spec + "}":                             "Pod /etcd: 1 pods, 1 specs",
		"{kind: PodList, items: [{metadata: {name: a}, spec: " + spec + "}]}":                                                           "Pod /a: 1 pods, 1 specs",
		"[{kind: List, items: [&p {kind: Pod, metadata: {generateName: a-}, spec: " + spec + "}, *p]}]":                                 "Pod /a-: 1 pods, 1 specs",
		"{kind: CronJob, metadata: {name: c}, spec: {jobTemplate: {spec: {template: {spec: " + spec + "}}}}}":                           "CronJob /c: 0 pods, 1 specs",
		"{kind: PodTemplate, metadata: {name: t}, template: {spec: " + spec + "}}":                                                      "PodTemplate /t: 0 pods, 1 specs",
		"{kind: Training, metadata: {name: t}, spec: {roles: [{pod: {spec: " + spec + "}}, {pod: {spec: " + other + "}}]}}":             "Training /t: 0 pods, 2 specs",
		"{kind: Pod, metadata: {name: v}, spec: {containers: [{image: $V}]}}\n---\n{services: {s: {image: 'a:${V}'}}}\n---\nimage: APP": "Pod /v: 1 pods, 1 specs; ComposeService /s: 0 pods, 1 specs",
		"{kind: Deployment, spec: {template: {spec: {containers: [{name: a}]}}}}\n---\nimage: APP":                                      "",
		"{kind: Prometheus, metadata: {name: p}, spec: " + spec + "}":                                                                   "",
		"{name: shop, services: {a: {image: APP}, b: {image: APP, extends: a}, c: {image: APP, build: .}}}":                             "ComposeService shop/a: 0 pods, 1 specs; ComposeService shop/b: 0 pods, 1 specs",
	} {
		got := filter.Map(read(t, text).Workloads, func(w pod.Workload) string {
			return fmt.Sprintf("%s %s/%s: %d pods, %d specs", w.Kind, w.Namespace, w.Name, w.Pods, len(w.Specs))
		})
		if strings.Join(got, "; ") != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestSelectorsSayWhichPlatformsMatter(t *testing.T) {
	affinity := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " + terms + "}}}"
	}
	const notAMD64 = "{matchExpressions: [{key: kubernetes.io/arch, operator: NotIn, values: [amd64]}]}"
	for fields, want := range map[string]string{
		"nodeSelector: {disk: ssd}":                                                "[linux/amd64 linux/arm64 windows/amd64] []",
		"nodeSelector: {beta.kubernetes.io/arch: arm64}":                           "[linux/arm64] [linux/arm64]",
		"nodeSelector: {kubernetes.io/os: linux}":                                  "[linux/amd64 linux/arm64] []",
		"os: {name: windows}":                                                      "[windows/amd64] [windows/amd64]",
		affinity("[" + notAMD64 + "]"):                                             "[linux/arm64] []",
		affinity("[" + notAMD64 + ", {matchFields: [{key: metadata.name}]}]"):      "[linux/amd64 linux/arm64 windows/amd64] []",
		"nodeSelector: {kubernetes.io/arch: amd64}, " + affinity("["+notAMD64+"]"): "[] []",
		"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{preference: " + notAMD64 + "}]}}": "[linux/amd64 linux/arm64 windows/amd64] []",
	} {
		nodes := read(t, "{kind: Pod, spec: {containers: [{image: APP}], "+fields+"}}").Workloads[0].Specs[0].Nodes
		all := []platforms.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}, {OS: "windows", Architecture: "amd64"}}
		if got := fmt.Sprint(filter.Where(all, nodes.Admits), nodes.Named()); got != want {
			t.Errorf("%s:\n got %s\nwant %s", fields, got, want)
		}
	}
}

func TestAnImageThatIsAlsoNamedElsewhereCountsAsItIs(t *testing.T) {
	const started = "{kind: Pod, spec: {containers: [{image: APP}]}}"
	for other, want := range map[string]bool{
		started: true, "APP": false, "{kind: ConfigMap, data: {image: APP}}": false, "r.example/other:1": true,
	} {
		if got := read(t, started, other).OnlyStarted["r.example/app:1"]; got != want {
			t.Errorf("beside %s: got %t", other, got)
		}
	}
}

func TestEachSettingHasItsLine(t *testing.T) {
	c := read(t, `kind: Pod
spec:
  securityContext:
    runAsNonRoot: true
  containers:
    - image: APP
      lifecycle:
        postStart:
          exec: {command: [a]}
`).Workloads[0].Specs[0].Containers[0]
	for setting, want := range map[pod.Setting]int{pod.OfNonRoot: 4, pod.OfCommand: 6, "postStart hook": 8} {
		if got := c.PlaceOf(setting); got != (pod.Place{File: "0.yaml", Line: want}) {
			t.Errorf("%s is at %v", setting, got)
		}
	}
}

func TestALongListIsReadAsAShortOneIs(t *testing.T) {
	const count = 3000
	item := "- kind: Pod\n  metadata: {name: p%d, annotations: {a: " + strings.Repeat("x", 200) + "}}\n  spec: %s\n"
	for _, specs := range [][2]string{{"{containers: [{image: APP}]}"}, {"&s {containers: [{image: APP}]}", "*s"}} {
		text := "items:\n" + fmt.Sprintf(item, 0, specs[0])
		for i := 1; i < count; i++ {
			text += fmt.Sprintf(item, i, cmp.Or(specs[1], specs[0]))
		}
		workloads := read(t, text).Workloads
		if len(workloads) != count || workloads[count-1].Line != 3*count {
			t.Errorf("with %s: %d workloads, the last at line %d", specs, len(workloads), workloads[len(workloads)-1].Line)
		}
	}
}

func TestADaemonSetsPodsKeepItsAffinity(t *testing.T) {
	const spec = "{containers: [{image: APP}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}}}}"
	w := read(t,
		"{kind: Pod, metadata: {ownerReferences: [{kind: DaemonSet, name: d}]}, spec: "+fmt.Sprintf(spec, "{matchFields: [{key: metadata.name}]}")+"}",
		"{kind: DaemonSet, metadata: {name: d}, spec: {template: {spec: "+
			fmt.Sprintf(spec, "{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]}")+"}}}").Workloads[0]
	if len(w.Specs) != 1 || w.Specs[0].Nodes.Admits(platforms.Platform{OS: "linux", Architecture: "arm64"}) {
		t.Errorf("got %+v", w)
	}
}

func TestAVolumeOfTheKubeletsHasNoExecutePermissionUnlessAModeGivesIt(t *testing.T) {
	for source, want := range map[string]bool{
		"configMap: {name: a}": true, "secret: {defaultMode: 420}": true, "configMap: {defaultMode: 0644}": true,
		"projected: {sources: [{secret: {items: [{key: a}]}}]}": true,
		"configMap: {defaultMode: 0755}":                        false, "configMap: {defaultMode: 0o500}": false, "secret: {defaultMode: 493}": false,
		"configMap: {defaultMode: $MODE}": false, "configMap: {items: [{key: a, mode: 0700}]}": false, "emptyDir: {}": false,
		"projected: {sources: [{secret: {items: [{mode: 0555}]}}]}": false,
	} {
		start := startOf(t, "{kind: Pod, spec: {containers: [{image: APP, volumeMounts: [{name: v, mountPath: /a}]}], volumes: [{name: v, "+source+"}]}}")
		if got := len(start.NoExec) > 0; got != want {
			t.Errorf("%s: got %v", source, start.NoExec)
		}
	}
}

func TestAnEphemeralContainerThatHasEndedIsListedAndNotJudged(t *testing.T) {
	var c pods.Collector
	refs, skipped, err := c.Read("-", strings.NewReader(`kind: Pod
spec:
  containers: [{name: a, image: r.example/a:1}]
  ephemeralContainers: [{name: b, image: r.example/b:1}, {name: c, image: r.example/c:1}]
status:
  ephemeralContainerStatuses: [{name: b, state: {terminated: {}}}, {name: c, state: {running: {}}}]
`))
	names := filter.Map(c.List().Workloads[0].Specs[0].Containers, func(c pod.Container) string { return c.Name })
	const want = "[a c] [r.example/a:1 r.example/c:1] [{4 r.example/b:1 its ephemeral container has ended}] <nil>"
	if got := fmt.Sprint(names, refs, skipped, err); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAServiceHasTheSettingsOfWhatItExtendsAndOfItsOverrides(t *testing.T) {
	const base = "services: {a: {image: APP, entrypoint: [x], user: '1:2', volumes: [/m]}}"
	for want, files := range map[string][]string{
		"a [x] [] 1:2 [/m] c.yaml; b [x] [y] 3: [/m /n] c.yaml": {
			"c.yaml", strings.Replace(base, "}}", "}, b: {extends: a, command: y, user: 3, volumes: [/n]}}", 1),
		},
		"b [x] [] 1:2 [/m] compose.yaml; a [x] [] 1:2 [/m] compose.yaml": {
			"c.yaml", "services: {b: {image: APP, extends: {file: compose.yaml, service: a}}}", "compose.yaml", base,
		},
		"b [x] [] 1:2 [/m] base/c.yaml": {
			"app/c.yaml", "services: {b: {image: APP, extends: {file: ../base/c.yaml, service: a}}}", "base/c.yaml", base,
		},
		"a [y] [] 1:2 [/m] d.yaml":                       {"c.yaml", base, "d.yaml", "services: {a: {entrypoint: y}}"},
		"a [y] [] 1:2 [/m] c.override.yaml":              {"c.yaml", base, "c.override.yaml", "services: {a: {image: APP, entrypoint: y}}"},
		"a [x] [] 1:2 [/m] c.yaml; a [y] [] : [] d.yaml": {"c.yaml", base, "d.yaml", "services: {a: {image: APP, entrypoint: y}}"},
		"":                                      {"c.yaml", base, "c.override.yaml", "services: {a: {build: .}}"},
		"a: a setting with !reset or !override": {"c.yaml", base, "d.yaml", "services: {a: {entrypoint: !reset null}}"},
		"a: the service b of d.yaml, which no --from-list gives,": {"c.yaml", "services: {a: {image: APP, extends: {file: d.yaml, service: b}}}"},
		"a: the service that it extends":                          {"c.yaml", "services: {a: {image: APP, extends: a}}"},
	} {
		var c pods.Collector
		for file := range slices.Chunk(files, 2) {
			if _, _, err := c.Read(file[0], strings.NewReader(strings.ReplaceAll(file[1], "APP", "r.example/app:1"))); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		list := c.List()
		for _, w := range list.Workloads {
			for _, spec := range w.Specs {
				c, s := spec.Containers[0], spec.Containers[0].Start
				if len(spec.Unjudged) > 0 && !list.OnlyStarted[c.Image] {
					got = append(got, w.Name+": "+spec.Unjudged[0])
				} else {
					got = append(got, fmt.Sprintf("%s %s %s %s:%s %s %s", w.Name, s.Command, s.Args, s.User, s.Group, s.Mounts, c.PlaceOf(pod.OfCommand).File))
				}
			}
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%q:\n got %s\nwant %s", files, strings.Join(got, "; "), want)
		}
	}
}

func TestReplicasInALongListAreCountedAndTheOddOneIsKept(t *testing.T) {
	const item = `{"kind": "Pod", "metadata": {"name": "p%d", "ownerReferences": [{"kind": "StatefulSet", "name": "s"}]},` +
		`"spec": {"containers": [{"image": "APP", "args": ["%t"]}]}},` + "\n"
	var text strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&text, item, i, i >= 1500)
	}
	w := read(t, `{"items": [`+text.String()+"{}]}").Workloads[0]
	if got := fmt.Sprint(w.Pods, filter.Map(w.Specs, func(s pod.Spec) string { return fmt.Sprint(s.Pod, ":", s.Containers[0].Line) })); got != "2000 [p0:1 p1500:1501]" {
		t.Errorf("got %s", got)
	}
}

func TestTheImagesOfARetiredReplicaSetAreListedOnceUnlessSomethingElseHasThem(t *testing.T) {
	const retired = "---\n{kind: ReplicaSet, metadata: {ownerReferences: [{kind: Deployment, name: d}]}, spec: {replicas: 0, " +
		"template: {spec: {containers: [{image: r.example/old:1}, {image: r.example/same:1}]}}}}\n"
	var c pods.Collector
	refs, skipped, err := c.Read("-", strings.NewReader(retired+retired+"---\n{kind: Pod, spec: {containers: [{image: r.example/same:1}]}}"))
	if got := fmt.Sprint(refs, skipped, err); got != "[r.example/same:1] [{2 r.example/old:1 its ReplicaSet is kept only for a rollback}] <nil>" {
		t.Errorf("got %s", got)
	}
}
