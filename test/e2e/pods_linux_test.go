package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fixarch/fixarch/internal/filter"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// testPod has one container. Its fields are YAML, and codes is what audit must find.
type testPod struct{ codes, image, container, spec string }

const (
	sleeps        = `command: [sleep, "999"], `
	nonRoot       = `securityContext: {runAsNonRoot: true}`
	dropAll       = `securityContext: {capabilities: {drop: [ALL]}}`
	mounted       = `volumes: [{name: v, configMap: {name: settings, defaultMode: 0755}}]`
	mountedAsData = `volumes: [{name: v, configMap: {name: settings}}]`
)

var testPods = map[string]testPod{
	"plain":                  {image: "shell"},
	"non-root-root":          {"run-as-non-root", "shell", "", nonRoot},
	"non-root-name":          {"run-as-non-root", "named", nonRoot, ""},
	"non-root-zero":          {"run-as-non-root", "numbered", `securityContext: {runAsUser: 0}`, nonRoot},
	"non-root-number":        {"", "numbered", "", nonRoot},
	"non-root-run-as":        {"", "named", `securityContext: {runAsUser: 77}`, nonRoot},
	"non-root-turned-off":    {"", "named", `securityContext: {runAsNonRoot: false}`, nonRoot},
	"user-unknown":           {"user-unknown", "stranger", "", ""},
	"user-replaced":          {"", "stranger", "", `securityContext: {runAsUser: 77}`},
	"group-not-handed-on":    {"", "no-group", "", ""},
	"command-absent":         {"entrypoint-missing", "distroless", `command: [sh, -c, "true"]`, ""},
	"command-in-script":      {"entrypoint-missing", "shell", `command: [sh, -c, "exec /srv/absent"]`, ""},
	"command-none":           {"entrypoint-missing", "no-command", "", ""},
	"command-from-args":      {"", "no-command", `args: ["true"]`, ""},
	"command-lame":           {"library-missing", "shell", `command: [/srv/lame]`, ""},
	"command-foreign":        {"mixed-binaries", "shell", `command: [/srv/foreign]`, ""},
	"entrypoint-lame":        {"library-missing", "lame", `args: [serve]`, ""},
	"entrypoint-replaced":    {"", "lame", `command: ["true"]`, ""},
	"library-by-env":         {"", "lame", `env: [{name: LD_LIBRARY_PATH, value: /opt/lib}]`, ""},
	"library-by-env-from":    {"", "lame", `envFrom: [{configMapRef: {name: variables}}]`, ""},
	"path-by-env":            {"", "shell", `command: [tool], env: [{name: PATH, value: /srv}]`, ""},
	"path-lost":              {"entrypoint-missing", "shell", `command: ["true"], env: [{name: PATH, value: /srv}]`, ""},
	"variable-filled-in":     {"entrypoint-missing", "shell", `command: ["$(D)/absent"], env: [{name: D, value: /srv}]`, ""},
	"variable-from-map":      {"", "shell", `command: ["$(P)"], env: [{name: P, valueFrom: {configMapKeyRef: {name: variables, key: PROGRAM}}}]`, ""},
	"working-dir":            {"", "shell", `command: [./tool], workingDir: /srv`, ""},
	"working-dir-wrong":      {"entrypoint-missing", "shell", `command: [./tool], workingDir: /tmp`, ""},
	"mounted-command":        {"", "shell", `command: [/settings/start], volumeMounts: [{name: v, mountPath: /settings}]`, mounted},
	"mounted-over-fault":     {"", "shell", `command: [/srv/lame], volumeMounts: [{name: v, mountPath: /srv/lame, subPath: start}]`, mounted},
	"mounted-behind-link":    {"", "shell", `command: [/link], volumeMounts: [{name: v, mountPath: /settings}]`, mounted},
	"mounted-elsewhere":      {"entrypoint-missing", "shell", `command: [/settings/start], volumeMounts: [{name: v, mountPath: /other}]`, mounted},
	"mounted-without-mode":   {"not-executable", "shell", `command: [/settings/start], volumeMounts: [{name: v, mountPath: /settings}]`, mountedAsData},
	"mounted-for-shell":      {"", "shell", `command: [sh, /settings/start], volumeMounts: [{name: v, mountPath: /settings}]`, mountedAsData},
	"mounted-with-item-mode": {"", "shell", `command: [/settings/start], volumeMounts: [{name: v, mountPath: /settings}]`, `volumes: [{name: v, configMap: {name: settings, items: [{key: start, path: start, mode: 0500}]}}]`},
	"probe-present":          {"", "shell", sleeps + `readinessProbe: {exec: {command: [sh, -c, "true"]}, PROBE}`, ""},
	"probe-written":          {"", "shell", `command: [sh, -c, "cp /srv/tool /check; exec sleep 999"], readinessProbe: {exec: {command: [/check]}, initialDelaySeconds: 5, PROBE}`, ""},
	"probe-without-shell":    {"entrypoint-missing", "distroless", `readinessProbe: {exec: {command: [sh, -c, "true"]}, PROBE}`, ""},
	"probe-lame":             {"library-missing", "shell", sleeps + `startupProbe: {exec: {command: [/srv/lame]}, PROBE}`, ""},
	"probe-in-dash":          {"entrypoint-missing", "dash", sleeps + `livenessProbe: {exec: {command: [sh, -c, "curl -f localhost || exit 1"]}, PROBE}`, ""},
	"probe-with-fallback":    {"", "dash", sleeps + `readinessProbe: {exec: {command: [sh, -c, "curl -f localhost || true"]}, PROBE}`, ""},
	"hook-present":           {"", "shell", sleeps + `lifecycle: {postStart: {exec: {command: ["true"]}}}`, ""},
	"hook-absent":            {"entrypoint-missing", "distroless", `lifecycle: {postStart: {exec: {command: [touch, /up]}}}`, ""},
	"init-present":           {"", "shell", "", `initContainers: [{name: init, image: "UP/shell:1"}]`},
	"init-absent":            {"entrypoint-missing", "shell", "", `initContainers: [{name: init, image: "UP/distroless:1", command: [chown]}]`},
	"capability-default":     {"", "shell", `command: [/srv/binds]`, ""},
	"capability-dropped":     {"file-capability", "shell", `command: [/srv/binds], ` + dropAll, ""},
	"capability-kept":        {"", "shell", `command: [/srv/binds], securityContext: {capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}`, ""},
	"capability-misspelt":    {"file-capability", "shell", `command: [/srv/binds], securityContext: {capabilities: {drop: [ALL], add: [CAP_NET_BIND_SERVICE]}}`, ""},
	"script-absent":          {"entrypoint-missing", "shell", `command: [sh, /scripts/start]`, ""},
	"source-in-dash":         {"entrypoint-missing", "dash", `command: [sh, -c, "source /dev/null && true"]`, ""},
	"path-not-filled-in":     {"entrypoint-missing", "shell", `command: ["true"], env: [{name: PATH, value: "$(PATH):/srv"}]`, ""},
	"capability-unusual":     {"file-capability", "numbered", `command: [/srv/locks]`, ""},
	"capability-added":       {"", "numbered", `command: [/srv/locks], securityContext: {capabilities: {add: [IPC_LOCK]}}`, ""},
	"private-as-root":        {"", "shell", `command: [/srv/private]`, ""},
	"private-as-weak-root":   {"needs-capabilities", "shell", `command: [/srv/private], ` + dropAll, ""},
	"private-as-owner":       {"", "numbered", `command: [/srv/private], ` + dropAll, ""},
	"private-by-group":       {"", "shell", `command: [/srv/private], ` + dropAll, `securityContext: {runAsUser: 77, supplementalGroups: [20]}`},
	"private-as-other":       {"needs-capabilities", "shell", `command: [/srv/private], ` + dropAll, `securityContext: {runAsUser: 77}`},
	"only-for-arm64":         {"missing-platform", "arm64", "", ""},
	"selector-met":           {"", "shell", "", `nodeSelector: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}`},
	"selector-not-met":       {"", "arm64", "", `nodeSelector: {kubernetes.io/arch: arm64}`},
	"affinity-not-met":       {"", "shell", "", affinity(`[{key: kubernetes.io/arch, operator: NotIn, values: [amd64]}]`)},
	"affinity-second-term":   {"", "shell", "", affinity(`[{key: kubernetes.io/os, operator: In, values: [windows]}]`, `[{key: kubernetes.io/arch, operator: Exists}]`)},
	"ephemeral-present":      {image: "distroless"},
	"ephemeral-absent":       {codes: "entrypoint-missing", image: "distroless"},
}

func affinity(terms ...string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: " +
		strings.Join(terms, "}, {matchExpressions: ") + "}]}}}"
}

func withCapability(file File, bit int) File {
	attribute := make([]byte, 20)
	attribute[0], attribute[3], attribute[4+bit/8] = 1, 2, 1<<(bit%8)
	return file.WithAttribute("security.capability", string(attribute))
}

func (w *world) pushPodImages() {
	debian := w.debian("amd64")
	library := w.compile("libgreet.so", "int greet(void) { return 0; }", "-shared", "-fPIC", "-nostdlib")
	lame := w.compile("lame", "int greet(void); int main(void) { return greet(); }", "-lgreet")
	tool := w.compile("tool", "int main(void) { return 0; }")
	private := Program("srv/private", tool)
	private.Mode, private.Uid, private.Gid = 0o750, 10, 20
	base := Layer(append(append(debian.Libc(), debian.Shell()...), Folder("srv"), private,
		Program("srv/tool", tool), Program("srv/lame", lame), Data("opt/lib/libgreet.so", library),
		Program("srv/foreign", w.debian("arm64").Read("bin/dash")), Symlink("link", "settings/start"),
		withCapability(Program("srv/binds", tool), 10), withCapability(Program("srv/locks", tool), 14),
		Data("etc/passwd", []byte("root:x:0:0::/:/\napp:x:10:10::/:/\n")), Data("etc/group", []byte("app:x:10:\n")))...)
	as := func(user string) Image { return with(starting("true", base), func(i *Image) { i.User = user }) }
	for name, image := range map[string]Image{
		"shell": as(""), "named": as("app"), "numbered": as("10:10"), "stranger": as("nobody"), "no-group": as("app:staff"),
		"lame": starting("/srv/lame", base), "no-command": starting("", base),
		"dash":       starting("true", base, Program("bin/dash", debian.Read("bin/dash")), Symlink("bin/sh", "dash")),
		"distroless": starting("/sleep 999", Layer(Program("sleep", debian.Read("bin/busybox")))),
	} {
		w.up.Push(name+":1", List(image.Build()))
	}
	w.up.Push("arm64:1", List(right(arm64)))
}

const podSettings = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {start: "#!/bin/sh\ntrue\n"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: variables}, data: {PROGRAM: /srv/tool, LD_LIBRARY_PATH: /opt/lib}}
`

func (w *world) apply(manifests string) {
	w.Helper()
	w.write("applied.yaml", "---\n"+manifests)
	w.kubectl("apply", "--validate=strict", "-f", "applied.yaml")
}

func (p testPod) manifest(name, registry string) string {
	text := fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: node, hostNetwork: true, "+
		`restartPolicy: Never, containers: [{name: main, image: "UP/%s:1", %s}], %s}}`+"\n", name, p.image, p.container, p.spec)
	return strings.NewReplacer("UP/", registry+"/", "PROBE", "periodSeconds: 2, timeoutSeconds: 120").Replace(text)
}

// onKubelet gives what has become of each pod so far, in the words of a report, and what the kubelet has said of it.
func onKubelet(server apiServer) (states map[string]pipeline.PlacementState, said map[string]string) {
	type status struct {
		State struct {
			Terminated *struct{ ExitCode int }
		}
		Ready bool
	}
	var pods, events struct {
		Items []struct {
			Metadata, InvolvedObject struct{ Name string }
			Reason, Message          string
			Spec                     struct{ EphemeralContainers []struct{} }
			Status                   struct {
				Phase, Reason                                 string
				ContainerStatuses, EphemeralContainerStatuses []status
			}
		}
	}
	_, text := server.call(http.MethodGet, "/api/v1/pods", "")
	Check(json.Unmarshal([]byte(text), &pods))
	_, text = server.call(http.MethodGet, "/api/v1/events", "")
	Check(json.Unmarshal([]byte(text), &events))
	states, said = map[string]pipeline.PlacementState{}, map[string]string{}
	for _, event := range events.Items {
		if slices.Contains([]string{"Failed", "Unhealthy", "FailedPostStartHook"}, event.Reason) {
			said[event.InvolvedObject.Name] += event.Message + "; "
		}
	}
	for _, pod := range pods.Items {
		name := pod.Metadata.Name
		statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
		isUp := func(s status) bool { return s.Ready || s.State.Terminated != nil && s.State.Terminated.ExitCode == 0 }
		switch {
		case pod.Status.Reason == "NodeAffinity":
			states[name] = pipeline.Excluded
		case strings.Contains(said[name], "no match for platform"):
			states[name] = pipeline.Missing
		case pod.Status.Phase == "Failed", said[name] != "":
			states[name] = pipeline.Fails
		case len(filter.Where(statuses, isUp)) == 1+len(pod.Spec.EphemeralContainers):
			states[name] = pipeline.Starts
		}
	}
	return states, said
}

// awaitKubelet waits until the kubelet has done with each pod what was foretold, and still has a few probes later.
func (w *world) awaitKubelet(server apiServer, foretold map[string]pipeline.PlacementState) {
	w.Helper()
	var states map[string]pipeline.PlacementState
	var said map[string]string
	for deadline, agreed := time.Now().Add(8*time.Minute), 0; agreed < 5 && time.Now().Before(deadline); time.Sleep(time.Second) {
		states, said = onKubelet(server)
		maps.DeleteFunc(states, func(name string, _ pipeline.PlacementState) bool { return foretold[name] == "" })
		if agreed++; !maps.Equal(states, foretold) {
			agreed = 0
		}
	}
	for _, name := range slices.Sorted(maps.Keys(foretold)) {
		equal(w, "on the kubelet, "+name, states[name], foretold[name])
		w.Logf("%s: %s %.200s", name, states[name], said[name])
	}
	if !maps.Equal(states, foretold) {
		errors := regexp.MustCompile(`(?m)^E.*`).FindAllString(w.read("kubelet.log"), -1)
		w.Log("the kubelet's last errors:\n" + strings.Join(errors[max(0, len(errors)-10):], "\n"))
	}
}

func workloadCodes(workload *pipeline.Workload) string {
	return strings.Join(filter.SortedSet(filter.Map(workload.Findings, func(f pipeline.WorkloadFinding) string { return string(f.Code) })), " ")
}

func TestAKubeletDoesWithEachPodWhatAuditSaid(t *testing.T) {
	w := newWorld(t)
	server := w.apiServer()
	w.node(server)
	w.pushPodImages()
	manifests := podSettings
	for _, name := range slices.Sorted(maps.Keys(testPods)) {
		manifests += testPods[name].manifest(name, w.up.Host)
	}
	w.apply(manifests)
	for name, image := range map[string]string{"ephemeral-present": "shell", "ephemeral-absent": "distroless"} {
		w.kubectl("debug", name, "--quiet", "--profile", "baseline", "--image", w.up.Host+"/"+image+":1", "--", "true")
	}

	w.stdin = w.kubectl("get", "pods", "--all-namespaces", "--output", "json")
	// The two ephemeral containers may have ended by now, and would then not be judged.
	w.stdin = strings.ReplaceAll(w.stdin, "ephemeralContainerStatuses", "hidden")
	foretold := map[string]pipeline.PlacementState{}
	for _, workload := range w.report(1, "audit", "--platform", amd64, "--from-list", "-").Workloads {
		equal(w, workload.Name, workloadCodes(workload), testPods[workload.Name].codes)
		foretold[workload.Name] = workload.Platforms[0].State
	}
	equal(w, "workloads", len(foretold), len(testPods))
	if !w.Failed() {
		w.awaitKubelet(server, foretold)
	}
}
