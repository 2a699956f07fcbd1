package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

func TestPlatformTagsBecomeOneList(t *testing.T) {
	w := newWorld(t)
	w.up.Push("coreos/etcd:v3.4.14", right(amd64))
	w.up.Push("coreos/etcd:v3.4.14-arm64", app(amd64, amd64, arm64).Build())
	w.up.Push("coreos/etcd:v3.4.14-s390x", ListOf(ocispec.MediaTypeImageIndex, right(s390x), right(s390x).Attestation()))
	w.config("images:", "- source: ${UP}/coreos/etcd:v3.4.14", "  names: [coreos/etcd, 'etcd:{version}-0']",
		"  platform-tags: {linux/amd64: '{tag}', linux/arm64: '{tag}-{arch}', linux/s390x: '${UP}/coreos/etcd:{tag}-s390x'}")
	w.run(0, "publish")
	equal(w, "labels", labels(w.mirror.Pull("etcd:3.4.14-0")), "amd64 arm64 s390x unknown/unknown")
	w.noWrites(0, "publish", "--locked")

	w.up.Push("coreos/etcd:v3.4.14-arm64", right(amd64, Data("again", nil)))
	equal(w, "findings", codes(w.report(1, "publish").Images[0]), "wrong-binary")
}

func TestPlatformsAndOthers(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", List(right(amd64), right(arm64), app(s390x, s390x, amd64).Build(), right("linux/ppc64le")))
	w.config("images:", "- {source: '${UP}/app:1', names: subset, platforms: [arm64, x86_64]}", "- {source: '${UP}/app:1', names: others, platforms: [arm64, others]}")
	others := w.report(0, "publish").Images[1]
	equal(w, "subset", labels(w.mirror.Pull("subset:1")), "amd64 arm64")
	equal(w, "others", labels(w.mirror.Pull("others:1")), "amd64 arm64 ppc64le")
	equal(w, "the warning", string(others.Findings[0].Severity)+" "+codes(others), "warning wrong-binary")
	childrenKeepDigests(w, source, w.mirror.Pull("subset:1"))

	// What the mirror serves is no longer optional.
	w.up.Push("app:1", List(right(amd64), right(arm64), app("linux/ppc64le", "", amd64).Build()))
	equal(w, "status", w.report(1, "publish").Images[1].Status, pipeline.Faulty)
}

func TestAShrunkenUpstreamTakesNoPlatformOffTheMirror(t *testing.T) {
	w := newWorld(t)
	whole := w.up.Push("app:1", healthy(""))
	w.config("images: ${UP}/app:1")
	w.run(0, "publish")
	w.up.Push("app:1", whole.Children[0])
	w.has(w.run(1, "publish"), "missing-platform", "the mirror serves linux/arm64")
	equal(w, "the tag", w.mirror.Digest("app:1"), whole.Digest)

	w.config("images: {source: '${UP}/app:1', allow: {code: missing-platform, reason: arm64 is retired}}")
	w.has(w.run(0, "publish"), "arm64 is retired")
	equal(w, "the tag", w.mirror.Digest("app:1"), whole.Children[0].Digest)
}

func TestCopiesPinsAndHeldTags(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", mislabelled(""))
	held := w.mirror.Push("held:1", healthy("old"))
	w.signed("images:", "- {source: '${UP}/app:1', names: copied, strategy: copy}", "- docker://${UP}/app@"+source.Digest.String(),
		"- {source: '${UP}/app:1', names: held, overwrite: false}", "- ${UP}/app:moved@"+source.Digest.String())
	images := w.report(0, "publish").Images
	for i, name := range []string{"copied:1", "app:pinned-sha256-" + source.Digest.Encoded()} {
		equal(w, name, w.mirror.Digest(name), source.Digest)
		equal(w, name, string(images[i].Status)+" "+codes(images[i]), "copied config-mismatch")
	}
	equal(w, "the held tag", w.mirror.Digest("held:1"), held.Digest)
	equal(w, "its state", images[2].Names[0].State, pipeline.Held)
	equal(w, "a tag with a digest is mended", labels(w.mirror.Pull("app:moved")), "amd64 arm64")
	w.noWrites(0, "publish")
}

func TestRepairInPlace(t *testing.T) {
	w := newWorld(t)
	original := w.mirror.Push("app:1", mislabelled(""))
	w.signed("images: ${MIRROR}/app:1")
	w.run(0, "publish")
	equal(w, "labels", labels(w.mirror.Pull("app:1")), "amd64 arm64")
	equal(w, "the original", w.mirror.Digest("app:1-original"), original.Digest)
	w.noWrites(0, "publish")
	w.forget()
	equal(w, "the source", w.report(0, "plan").Images[0].SourceDigest, original.Digest)
	w.noWrites(0, "publish")

	next := w.mirror.Push("app:1", mislabelled("next"))
	w.run(0, "publish")
	equal(w, "the new original", w.mirror.Digest("app:1-original"), next.Digest)
	equal(w, "the old original", w.mirror.Digest("app:1-original-"+original.Digest.Encoded()[:12]), original.Digest)
	w.run(0, "verify")
}

func TestLayoutsAndArchivesAsSources(t *testing.T) {
	w := newWorld(t)
	files := LayoutFiles("app:1", mislabelled(""))
	WriteFiles(w.path("layout"), files...)
	lone := app(amd64, amd64, arm64).Build()
	saved := Tar(Data("c.json", lone.Blobs[0].Content), Data("l/layer.tar", Tar(Program("app", StandIn(arm64)))),
		Data("manifest.json", []byte(`[{"Config":"c.json","RepoTags":["app:1"],"Layers":["l/layer.tar"]}]`)))
	WriteFiles(w.dir, Data("oci.tar", Tar(files...)), Data("saved.tar.gz", Gzip(saved)), Data("nameless", saved), Data("cut.tar", Tar(files...)[:30000]))
	w.stdin = string(Tar(files...))

	report := w.report(1, "audit", "oci:layout", "oci:layout:app:1", "oci.tar", "saved.tar.gz", "nameless", "-")
	equal(w, "images", len(report.Images), 6)
	for _, image := range report.Images {
		equal(w, image.Source, codes(image), "config-mismatch")
	}
	w.has(w.run(3, "audit", "cut.tar"), "corrupt or not an image archive")

	w.config("images:", "- {source: 'oci:layout:app:1', names: a}", "- {source: oci.tar, names: 'b:1'}", "- {source: saved.tar.gz, names: 'saved:1'}")
	w.run(0, "publish")
	equal(w, "labels", labels(w.mirror.Pull("a:1"))+", "+labels(w.mirror.Pull("b:1"))+", "+labels(w.mirror.Pull("saved:1")), "amd64 arm64, amd64 arm64, arm64")
	// crane validates only gzip layers, and docker save has plain ones.
	w.judge("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "docker://"+w.mirror.Host+"/saved:1", "docker-archive:back.tar")
}

func TestAuditAnswersForAPlatform(t *testing.T) {
	w := newWorld(t)
	w.up.Push("both:1", List(app(amd64, amd64, s390x).Build(), right(arm64)))
	w.up.Push("one:latest", right(amd64))
	w.up.Push("warned:1", List(right(arm64, Program("opt/tool", StandIn(amd64)))))
	w.stdin = strings.ReplaceAll("# cluster\r\nUP/both:1\r\nUP/one\r\n\r\nUP/both:1\r\nUP/warned:1", "UP", w.up.Host)
	w.has(w.run(1, "audit", "--from-list", "-", "--platform", arm64), "IMAGE STATUS arm64", "/both:1 healthy ok", "/one:latest faulty missing", "/warned:1 healthy warning", "3 images")
	w.run(0, "audit", w.up.Host+"/warned:1")
	w.run(1, "audit", "--fail-on", "warning", w.up.Host+"/warned:1")
	w.has(w.run(3, "audit", w.up.Host+"/absent:1", w.up.Host+"/both:1"), "running again will not help", "wrong-binary")
	equal(w, "writes", len(w.up.Writes()), 0)
}

func TestSelectorsChooseFromPagedTags(t *testing.T) {
	w := newWorld(t)
	image := right(amd64)
	for _, tag := range []string{"3.4.13-0", "3.5.9-0", "3.5.21-0", "3.6.0-rc.1", "3.6.4-0", "latest", "sha256-" + image.Digest.Encoded() + ".sig"} {
		w.up.Push("etcd:"+tag, image)
	}
	w.up.SetHook(when(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		query := r.URL.Query()
		query.Set("n", "2")
		r.URL.RawQuery = query.Encode()
		registry.ServeHTTP(w, r)
	}, "/tags/list"))
	w.config("attachments: false", "images: {source: '${UP}/etcd', tags: {semver: '>=3.5', exclude: '3\\.6\\.4.*', latest: 3}}")
	w.has(w.run(0, "plan"), "chose 3.5.9-0, 3.5.21-0.")
	w.run(0, "publish")
	var listed struct{ Tags []string }
	_, _, body := w.mirror.Call(http.MethodGet, "etcd/tags/list", "", nil)
	Check(json.Unmarshal(body, &listed))
	equal(w, "tags", strings.Join(listed.Tags, " "), "3.5.21-0 3.5.9-0")

	w.config("images: {source: '${UP}/etcd', tags: {match: 'sha256-.*'}}")
	w.has(w.run(1, "plan"), "matches none")
}

func TestPullFromTriesEndpointsInOrder(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("second/app:1", healthy(""))
	w.up.SetHook(when(deny, "/denied/"))
	w.config("registries: {host: blocked.invalid, pull-from: ['${UP}/denied', '${UP}/empty', '${UP}/second']}", "images: blocked.invalid/app:1")
	w.run(0, "publish")
	equal(w, "digest", w.mirror.Digest("app:1"), source.Digest)
}
