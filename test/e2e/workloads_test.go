package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// The operator's image is pinned, and needs a repair.
const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      initContainers:
        - {name: init, image: "UP/team/init:1"} # prepares the volume
      containers:
        - name: operator
          image: UP/team/operator:1@PIN
`

// hiddenImages continues the deployment, with the places where an operator's other images hide.
const hiddenImages = `          args: ["--sidecar-image=UP/team/sidecar:1", "--bind=:8443"]
          env: [{name: RELATED_IMAGE_WORKER, value: "UP/team/worker:1"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: operator}
data:
  config.yaml: |
    helper:
      image: UP/team/helper:1
  jobs.json: '{"backupImage": "UP/team/backup:1"}'
`

const customResource = `---
apiVersion: example.com/v1
kind: Database
metadata: {name: main}
spec:
  image: UP/team/database:1
  exporter:
    image:
      registry: UP
      repository: team/exporter
      tag: "1"
`

// workloads fills upstream, and gives a way to put its address and the pinned digest into manifests.
func (w *world) workloads() (fill func(string) string, pin string) {
	for _, name := range strings.Fields("init sidecar worker helper backup database exporter") {
		w.up.Push("team/"+name+":1", healthy(name))
	}
	pin = w.up.Push("team/operator:1", mislabelled("operator")).Digest.String()
	return strings.NewReplacer("UP", w.up.Host, "PIN", pin).Replace, pin
}

// mirrorAll publishes the images in some manifests, and stops upstream.
func (w *world) mirrorAll(manifests string, flags ...string) {
	w.Helper()
	w.write("upstream.yaml", manifests)
	flags = append([]string{"init", "--from-list", "upstream.yaml", "--mirror", w.mirror.Host + "/apps"}, flags...)
	equal(w, "warnings", w.run(0, flags...).stderr, "")
	w.run(0, "publish")
	w.up.Close()
}

func (w *world) kubernetesTool(name string) string {
	w.Helper()
	return w.need(rig.Installed("kubernetes", "bin", name))
}

var imageInParts = regexp.MustCompile(`registry: (\S+)\s+repository: (\S+)\s+tag: "(\w+)"`)

// imagesOnMirror reads manifests as plain text, so that it does not share the mistakes of fixarch's finder.
func (w *world) imagesOnMirror(manifests string) []string {
	w.Helper()
	w.lacks(manifests, w.up.Host+"/", w.up.Host+"\n")
	manifests = imageInParts.ReplaceAllString(manifests, "$1/$2:$3")
	images := regexp.MustCompile(regexp.QuoteMeta(w.mirror.Host)+`/[\w./:@-]+`).FindAllString(manifests, -1)
	return slices.Sorted(slices.Values(images))
}

func TestAListOfImagesForOnePlatformPublishesAtTheFirstTry(t *testing.T) {
	w := newWorld(t)
	w.allowURLs()
	w.up.Push("intel:1", right(amd64))
	w.up.Push("agent:windows-amd64", List(windows("windows/amd64", "windows/amd64").Build()))
	w.write("roles.yaml", "kind: Role\n")
	w.write("app.yaml", "kind: ConfigMap\ndata: {a: "+w.up.Host+"/intel:1, b: "+w.up.Host+"/agent:windows-amd64}\n")
	w.has(w.run(0, "init", "--from-list", "roles.yaml", "--from-list", "app.yaml", "--mirror", "${SITE}"),
		"roles.yaml names no image", "set SITE")
	w.setenv("SITE=" + w.mirror.Host)
	w.run(0, "publish")
	equal(w, "images", len(w.imagesOnMirror(w.run(0, "rewrite", "--pin", "app.yaml").stdout)), 2)
	equal(w, "the image for Windows", labels(w.mirror.Pull("agent:windows-amd64")), "windows/amd64")

	// An image with nothing that runs is still refused.
	w.up.Push("broken:1", List(right(arm64, Program("usr/bin/helper", StandIn(amd64)))))
	w.write("more", w.up.Host+"/broken:1")
	w.run(0, "init", "--add", "--from-list", "more")
	w.has(w.run(1, "publish"), "usr/bin/helper")
}

func TestAnAddedTagIsPatchedLikeTheOneBefore(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:2.0", List(right(amd64), right(arm64, Program("usr/bin/helper", StandIn(amd64)))))
	w.config("images:", "- source: ${UP}/app:1.0", "  patch: {files: {/usr/bin/helper: remove}}")
	w.write("list", w.up.Host+"/app:2.0")
	w.has(w.run(0, "init", "--add", "--from-list", "list"), "gets the settings of", "`patch`")
	w.run(0, "publish", "--only", "app:2.0")
	equal(w, "platforms", labels(w.mirror.Pull("app:2.0")), "amd64 arm64")
}

func TestHelmsManifestsPullFromTheMirror(t *testing.T) {
	w := newWorld(t)
	helm4, helm3 := w.kubernetesTool("helm"), w.need(rig.Installed("helm3", "bin", "helm"))
	fill, pin := w.workloads()
	w.write("chart/Chart.yaml", "apiVersion: v2\nname: operator\nversion: 1.0.0\n")
	w.write("chart/values.yaml", fill("registry: UP\n"))
	w.write("chart/templates/all.yaml",
		fill(strings.ReplaceAll(deployment+hiddenImages+customResource, "UP", "{{ .Values.registry }}")))
	w.mirrorAll(w.exec(0, helm4, "template", "chart").stdout)

	w.setenv("PATH=" + filepath.Dir(fixarch()) + ":" + os.Getenv("PATH"))
	w.run(0, "configure", "helm", "--to", "plugins")
	// The command for Helm 3 is the one that the plugin's comment shows.
	arguments := regexp.MustCompile(`--post-renderer-args=\S+`).FindAllString(w.read("plugins/fixarch/plugin.yaml"), -1)
	fromHelm3 := w.exec(0, "sh", "-c", helm3+" template chart --post-renderer fixarch "+strings.Join(arguments, " "))
	w.exec(0, helm4, "plugin", "install", "./plugins/fixarch")
	images := w.imagesOnMirror(w.exec(0, helm4, "template", "chart", "--post-renderer", "fixarch").stdout)
	equal(w, "images", len(images), 8)
	equal(w, "Helm 3's images", strings.Join(w.imagesOnMirror(fromHelm3.stdout), " "), strings.Join(images, " "))

	repaired := w.mirror.Pull("apps/team/operator:1")
	equal(w, "the pinned image", labels(repaired), "amd64 arm64")
	w.has(images, "operator:1@"+repaired.Digest.String())
	ctr := w.containerd()
	// A workload that is not rewritten yet still finds the digest that it pins.
	for _, image := range append(images, w.mirror.Host+"/apps/team/operator:1@"+pin) {
		ctr("images", "pull", "--plain-http", image)
	}
	w.run(0, "verify")

	w.has(w.exec(1, helm4, "template", "chart", "--post-renderer", "fixarch", "--set", "registry=other.invalid"),
		`plugin "fixarch" exited with error`)
}

func TestKustomizesManifestsPullFromTheMirror(t *testing.T) {
	w := newWorld(t)
	kustomize := w.kubernetesTool("kustomize")
	fill, pin := w.workloads()
	manifests := fill(deployment + "        - {name: by-digest, image: 'UP/team/operator@PIN'}\n")
	w.mirrorAll(manifests, "--keep-host")
	w.write("base/all.yaml", manifests)
	w.write("base/kustomization.yaml", "resources: [all.yaml]\n"+w.run(0, "configure", "kustomize").stdout)
	built := w.exec(0, kustomize, "build", "base").stdout
	w.lacks(built, pin)
	images := w.imagesOnMirror(built)
	equal(w, "images", len(images), 3)
	w.stdin = manifests
	rewritten := w.imagesOnMirror(w.run(0, "rewrite").stdout)
	equal(w, "images beside rewrite's", strings.Join(images, " "), strings.Join(rewritten, " "))
	ctr := w.containerd()
	for _, image := range images {
		ctr("images", "pull", "--plain-http", image)
	}
}

func TestContainerdAndKubeadmFollowKeepHost(t *testing.T) {
	w := newWorld(t)
	for _, name := range w.kubeadmImages("--kubernetes-version", kubeadmVersion) {
		w.up.Push(strings.TrimPrefix(name, "registry.k8s.io/"), healthy(name))
	}
	w.run(0, "init", "--kubernetes", kubeadmVersion, "--mirror", w.mirror.Host, "--upstream", w.up.Host, "--keep-host")
	w.run(0, "publish")
	w.up.Close()
	w.write("kubeadm.yaml", w.run(0, "configure", "kubeadm").stdout)
	for _, name := range w.kubeadmImages("--config", "kubeadm.yaml") {
		w.has(name, w.mirror.Host+"/registry.k8s.io/")
		w.mirror.Pull(strings.TrimPrefix(name, w.mirror.Host+"/"))
	}
	w.run(0, "configure", "containerd", "--to", "node")
	w.containerd()("images", "pull", "--hosts-dir", "node/etc/containerd/certs.d", "registry.k8s.io/pause:3.10.1")
}

func TestAChartIsMirroredAsHelmNamesIt(t *testing.T) {
	w := newWorld(t)
	helm := w.kubernetesTool("helm")
	w.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.2.0+build.7\n")
	w.exec(0, helm, "package", "chart")
	w.exec(0, helm, "push", "--plain-http", "app-1.2.0+build.7.tgz", "oci://"+w.up.Host+"/charts")
	w.config("images: ['oci://${UP}/charts/app:1.2.0+build.7']")
	w.run(0, "publish")
	w.has(w.exec(0, helm, "show", "chart", "--plain-http", "oci://"+w.mirror.Host+"/charts/app",
		"--version", "1.2.0+build.7"), "version: 1.2.0+build.7")
}

func TestKyvernoAdmitsOnlyWhatTheMirrorSigned(t *testing.T) {
	w := newWorld(t)
	kyverno := w.kubernetesTool("kyverno")
	fill, _ := w.workloads()
	w.run(0, "keygen")
	w.mirrorAll(fill(deployment), "--key", "cosign.key")
	w.write("policy.yaml", w.run(0, "configure", "kyverno").stdout)
	w.write("app.yaml", w.run(0, "rewrite", "--pin", "upstream.yaml").stdout)
	w.has(w.exec(0, kyverno, "apply", "policy.yaml", "--resource", "app.yaml", "--registry"), "fail: 0", "error: 0")

	forged := w.mirror.Push("apps/team/init:1", healthy("forged"))
	initPin := regexp.MustCompile(`(init:1)@sha256:\w+`)
	w.write("app.yaml", initPin.ReplaceAllString(w.read("app.yaml"), "$1@"+forged.Digest.String()))
	w.has(w.exec(1, kyverno, "apply", "policy.yaml", "--resource", "app.yaml", "--registry"), "no signatures found")
}

func TestRewriteChangesAllFilesOrNone(t *testing.T) {
	w := newWorld(t)
	fill, _ := w.workloads()
	good := strings.ReplaceAll(fill(deployment), "\n", "\r\n")
	w.mirrorAll(good)
	w.write("good.yaml", good)
	w.write("broken.yaml", "kind: Pod\nspec:\n  containers: [\n")
	w.write("compose.yaml", fill("services:\n  a: {image: UP/team/init:1}\n  b: {image: 'other.invalid/b:1'}\n"))

	w.has(w.run(2, "rewrite", "--write", "good.yaml", "broken.yaml"), "broken.yaml: line 3:")
	w.has(w.run(2, "rewrite", "--write", "good.yaml", "absent.yaml"), "absent.yaml")
	w.has(w.run(1, "rewrite", "--write", "good.yaml", "compose.yaml"), "compose.yaml:3: other.invalid/b:1")
	equal(w, "output", w.run(1, "rewrite", "good.yaml", "compose.yaml").stdout, "")
	equal(w, "the good file", w.read("good.yaml"), good)

	printed := w.run(0, "rewrite", "good.yaml").stdout
	all := []string{"rewrite", "--write", "--allow-missing", "good.yaml", "compose.yaml"}
	w.has(w.run(0, all...), "References changed: 3. Files changed: 2.", "compose.yaml:3")
	equal(w, "the written file", w.read("good.yaml"), printed)
	w.has(w.run(0, all...), "References changed: 0.")
	w.has(w.run(0, "init", "--add", "--from-list", "good.yaml"), "images.yaml: 0.")
	w.has(w.run(2, "init", "--add", "--kubernetes", "v1.34.3+k3s1"), "init --from-list k3s-images.txt --add")
}

func TestTheReportTellsOfAPinThatARepairLeavesOffTheMirror(t *testing.T) {
	w := newWorld(t)
	pin := w.up.Push("app:1", mislabelled("app")).Digest.String()
	kept := w.up.Push("healthy:1", healthy("healthy")).Digest.String()
	entries := []string{"images:", "- ${UP}/app:1@" + pin, "- ${UP}/healthy:1@" + kept}
	w.config(entries...)
	for _, command := range []string{"plan", "publish", "publish", "verify"} {
		images := w.report(0, command).Images
		w.has(images[0].Notes, "The pinned digest "+pin, "fixarch rewrite")
		w.lacks(images[1].Notes, "pinned digest")
	}
	w.has(w.run(0, "publish"), "fixarch rewrite")

	w.config(append(entries, "- ${UP}/app@"+pin)...)
	w.lacks(w.run(0, "publish"), "fixarch rewrite")
	w.mirror.Pull("app:" + pin)
}
