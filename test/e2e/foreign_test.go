package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// vendorSite is a web server that has the base layer of an image, which no registry is given.
type vendorSite struct {
	*httptest.Server
	base      Blob
	downloads atomic.Int64
	// status, if set, is its answer.
	status atomic.Int64
}

// allowURLs gives the world new registries, which take layers with urls.
func (w *world) allowURLs() {
	w.up, w.mirror = w.newRegistry(rig.AllowURLs), w.newRegistry(rig.AllowURLs)
	w.setenv("UP="+w.up.Host, "MIRROR="+w.mirror.Host)
}

// withForeignBase pushes app:1, whose program is in a foreign layer, to registries that take such images.
func (w *world) withForeignBase() *vendorSite {
	w.allowURLs()
	vendor := &vendorSite{base: Layer(Program("app", StandIn(amd64)))}
	vendor.Server = httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		vendor.downloads.Add(1)
		if status := vendor.status.Load(); status != 0 {
			response.WriteHeader(int(status))
			return
		}
		_, _ = response.Write(vendor.base.Content)
	}))
	w.Cleanup(vendor.Close)
	vendor.base.MediaType = "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"
	vendor.base.URLs = []string{vendor.URL + "/base?signature=secret"}
	w.pushOnBase(vendor, "first")
	return vendor
}

func (w *world) pushOnBase(vendor *vendorSite, build string) Manifest {
	layers := []Blob{vendor.base, Layer(Data("build", []byte(build)))}
	return w.up.Push("app:1", List(Image{Entry: amd64, Entrypoint: []string{"/app"}, Layers: layers}.Build()))
}

func (r registry) holds(repository string, blob Blob) bool {
	status, _, _ := r.Call(http.MethodHead, repository+"/blobs/"+blob.Digest.String(), "", nil)
	return status == http.StatusOK
}

func TestForeignLayersAreCopiedOnceThatIsTurnedOn(t *testing.T) {
	w := newWorld(t)
	vendor := w.withForeignBase()
	replica := w.newRegistry(rig.AllowURLs)
	settings := []string{"images: ${UP}/app:1", "replicas: [" + replica.Host + ", 'oci:folder']"}
	w.signed(settings...)
	w.run(0, "publish")
	source := w.pushOnBase(vendor, "second")
	w.run(0, "publish")
	for _, args := range [][]string{{"--to", "without.tar"}, {"--platform", amd64, "--to", "node.tar"}} {
		said := w.run(0, append([]string{"export"}, args...)...)
		w.has(said, "layer-outside", vendor.base.Digest.String(), vendor.URL+"/base", "foreign-layers: copy")
		w.lacks(said, "secret")
	}
	w.write("without.lock", w.read("images.lock"))
	equal(w, "downloads so far", vendor.downloads.Load(), 0)

	w.signed(append(settings, "foreign-layers: copy")...)
	w.has(w.run(1, "verify"), "missing-content")
	w.has(w.run(1, "export", "--to", "early.tar"), "missing-content")
	w.noWrites(4, "plan", "--exit-code")
	replica.SetHook(when(deny, "/blobs/uploads"))
	w.run(3, "publish")
	replica.SetHook(nil)
	w.run(0, "publish")
	equal(w, "the digest", w.mirror.Digest("app:1"), source.Digest)
	equal(w, "on both registries", w.mirror.holds("app", vendor.base) && replica.holds("app", vendor.base), true)
	equal(w, "in the folder", w.exists("folder/blobs/sha256/"+vendor.base.Digest.Encoded()), true)
	w.noWrites(0, "publish")
	w.run(0, "prune", "--yes")
	w.run(0, "verify")

	w.mirror.Delete("app/blobs/" + vendor.base.Digest.String())
	w.has(w.run(1, "verify"), "missing-content", vendor.base.Digest.String())
	w.run(0, "publish", "--recheck")
	vendor.Close()

	// A new replica gets the layer from the mirror.
	late := w.newRegistry(rig.AllowURLs)
	w.signed("images: ${UP}/app:1", "replicas: "+late.Host, "foreign-layers: copy")
	w.run(0, "publish")
	equal(w, "on the new replica", late.holds("app", vendor.base), true)
	w.run(0, "verify")

	// An update leaves the layer out only if the site has had it.
	w.lacks(w.run(0, "export", "--since", "without.tar", "--to", "update.tar"), "layer-outside")
	w.run(0, "export", "--since", "without.lock", "--to", "by-lock.tar")
	w.run(0, "export", "--since", "update.tar", "--to", "next.tar")
	for archive, want := range map[string]bool{"update.tar": true, "by-lock.tar": true, "next.tar": false} {
		equal(w, "the layer in "+archive, strings.Contains(w.read(archive), string(vendor.base.Content)), want)
	}
	site := w.across("without.tar", "update.tar", "next.tar")
	site.mirror = w.newRegistry(rig.AllowURLs)
	site.run(0, "init", "--from-archive", "without.tar", "--mirror", site.mirror.Host)
	site.run(0, "import", "without.tar")
	site.run(0, "verify")
	site.has(site.run(1, "import", "next.tar"), "Import the earlier archives first")
	site.run(0, "import", "update.tar")
	site.run(0, "import", "next.tar")
	site.run(0, "verify")
	site.mirror.Delete("app/blobs/" + vendor.base.Digest.String())
	site.has(site.run(1, "verify"), "missing-content", "fixarch import")

	w.run(0, "export", "--to", "whole.tar")
	w.run(0, "init", "--from-archive", "whole.tar", "--config", "served/images.yaml", "--mirror", w.serve("whole.tar"))
	w.run(0, "verify", "--config", "served/images.yaml")

	w.lacks(w.run(0, "export", "--platform", amd64, "--to", "node.tar"), "layer-outside")
	ctr := w.containerd()
	ctr("images", "import", "node.tar")
	w.has(ctr("run", "--rm", "--fifo-dir", w.path("run"), "--cgroup", "", w.mirror.Host+"/app:1", "test"), "linux/amd64")
}

func TestAForeignLayerThatCannotBeHadMovesNoTag(t *testing.T) {
	w := newWorld(t)
	vendor := w.withForeignBase()
	vendor.base.Content = []byte("something else")
	w.config("images: ${UP}/app:1", "foreign-layers: copy")
	w.has(w.run(3, "publish"), "corrupt")
	vendor.Close()
	said := w.run(3, "publish")
	w.has(said, "the foreign layer "+vendor.base.Digest.String(), vendor.URL+"/base")
	w.lacks(said, "secret")
	equal(w, "the tag", w.mirror.Digest("app:1"), "")
}

func TestDistributionAsShippedRefusesLayersWithURLs(t *testing.T) {
	w := newWorld(t)
	older, err := rig.NewRegistry2("")
	w.need("", err)
	w.Cleanup(older.Close)
	registries := []*rig.Registry{w.mirror.Registry, older}
	w.withForeignBase()
	for _, shipped := range registries {
		w.setenv("MIRROR=" + shipped.Host)
		for _, setting := range []string{"", "foreign-layers: copy"} {
			w.config("images: ${UP}/app:1", setting)
			shipped.Requests()
			w.has(w.run(3, "publish"), "500", "a layer with urls", "validation: {manifests: {urls: {allow:")
			equal(w, "tries at the manifest", count(shipped.Requests(), "PUT", "/manifests/"), 1)
		}
	}
}

// The air-gap guide warns of this.
func TestContainerdAsksTheMirrorForAForeignLayerOnlyAfterA404(t *testing.T) {
	w := newWorld(t)
	vendor := w.withForeignBase()
	w.config("images: ${UP}/app:1", "foreign-layers: copy")
	w.run(0, "publish")
	ctr := w.containerd()
	pull := []string{"images", "pull", "--plain-http", w.mirror.Host + "/app:1"}
	vendor.status.Store(http.StatusForbidden)
	w.has(w.exec(1, w.need(rig.Program("ctr")), append([]string{"--address", w.path("containerd.sock")}, pull...)...), vendor.URL)
	vendor.status.Store(http.StatusNotFound)
	ctr(pull...)
}

func TestAnOriginalsForeignLayersFollowTheSettingAsItsNamesDo(t *testing.T) {
	w := newWorld(t)
	vendor := w.withForeignBase()
	w.up.Push("app:1", List(right(arm64), Image{Entry: amd64, Entrypoint: []string{"/app"}, Layers: []Blob{vendor.base}}.Build()))
	const settings = "images: ${UP}/app:1\noriginals: true\nplatforms: linux/arm64"
	w.config(settings)
	w.run(0, "publish")

	w.config(settings, "foreign-layers: copy")
	w.has(w.run(1, "verify"), "missing-content")
	w.has(w.run(1, "export", "--to", "early.tar"), "missing-content")
	w.run(0, "publish")
	w.lacks(w.run(0, "export", "--to", "with.tar"), "layer-outside")
	w.run(0, "import", "with.tar", "--mirror", "oci:with")

	w.config(settings)
	w.has(w.run(0, "export", "--to", "without.tar"), "layer-outside")
	equal(w, "the layer in the archive", strings.Contains(w.read("without.tar"), string(vendor.base.Content)), false)
}

func TestTheAdviceForALayerOutsideIsOneThatCanWork(t *testing.T) {
	w := newWorld(t)
	vendor := w.withForeignBase()
	w.config("images: ${UP}/app:1")
	w.run(0, "publish")
	first := w.mirror.Digest("app:1")
	w.pushOnBase(vendor, "second")
	w.config("images: ${UP}/app:1", "foreign-layers: copy")
	w.run(0, "publish")
	w.run(0, "rollback", "app:1")
	w.has(w.run(0, "export", "--to", "held.tar"), "layer-outside", "A rollback or")

	site := w.across("held.tar")
	site.run(0, "init", "--from-archive", "held.tar", "--mirror", "oci:mirror")
	site.run(0, "import", "held.tar")
	site.has(site.run(0, "export", "--platform", amd64, "--to", "node.tar"), "layer-outside", "bring a new archive")

	w.config("images: ${UP}/app:1@"+first.String(), "foreign-layers: copy")
	w.run(0, "rollback", "app:1", "--undo")
	w.run(0, "publish")
	w.lacks(w.run(0, "export", "--to", "pinned.tar"), "layer-outside")
	equal(w, "the digest", w.mirror.Digest("app:1"), first)
}
