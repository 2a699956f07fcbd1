package pipeline_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// served is a running Server, and a client of it.
type served struct {
	Store
	server *pipeline.Server

	mu      sync.Mutex
	notices []string
}

func (w *world) tryServe(how pipeline.ServeOptions, paths ...string) (*served, error) {
	for _, path := range paths {
		how.Paths = append(how.Paths, w.path(path))
	}
	s, options := &served{}, w.options
	options.Events = func(e pipeline.Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.notices = append(s.notices, e.Text)
	}
	ctx, cancel := context.WithCancel(w.Context())
	defer cancel() // it covers only the start
	var err error
	if s.server, err = pipeline.NewServer(ctx, options, how); err != nil {
		return nil, err
	}
	front := httptest.NewServer(s.server)
	w.Cleanup(s.server.Close)
	w.Cleanup(front.Close)
	s.Store = Store{Client: front.Client(), Host: front.Listener.Addr().String()}
	return s, nil
}

func (w *world) served(paths ...string) *served {
	w.Helper()
	s, err := w.tryServe(pipeline.ServeOptions{}, paths...)
	if err != nil {
		w.Fatal(err)
	}
	return s
}

func (w *world) refusesToServe(how pipeline.ServeOptions, want string, paths ...string) {
	w.Helper()
	_, err := w.tryServe(how, paths...)
	if !errors.As(err, new(*pipeline.UsageError)) {
		w.Fatalf("%v: want a usage error, got %v", paths, err)
	}
	w.has(err.Error(), want)
}

func (s *served) status(path string) int {
	status, _, _ := s.Call(http.MethodGet, path, "", nil)
	return status
}

func (s *served) body(path string) string {
	_, _, body := s.Call(http.MethodGet, path, "", nil)
	return string(body)
}

func (s *served) said() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.notices, "\n")
}

func layerOf(list Manifest) Blob { return list.Children[0].Blobs[len(list.Children[0].Blobs)-1] }

func newFolderWorld(t *testing.T) *world {
	w := newWorld(t)
	w.variables["MIRROR"] = "oci:" + w.path("mirror")
	return w
}

func TestServeGivesOnlyWhatARepositoryNames(t *testing.T) {
	w := newFolderWorld(t)
	app, other := w.up.Push("app:1", TinyList("app", amd64, arm64)), w.up.Push("team/blobs:1", TinyList("other", amd64))
	w.signed("images: ['${UP}/app:1', '${UP}/team/blobs:1']")
	w.publish().ok()
	stray := NewBlob("", []byte("left by a run that was killed"))
	w.write("mirror/blobs/sha256/"+stray.Digest.Encoded(), string(stray.Content))
	s := Must(w.tryServe(pipeline.ServeOptions{Prefix: "/k8s/"}, "mirror"))

	equal(w, "names", s.server.Names(), 2)
	equal(w, "app", s.Pull("k8s/app:1").Digest, app.Digest)
	equal(w, "a repository named like a route", s.Pull("k8s/team/blobs:1").Digest, other.Digest)
	for path, want := range map[string]string{
		"app/manifests/1":                                   "404 NAME_UNKNOWN",
		"k8sapp/manifests/1":                                "404 NAME_UNKNOWN",
		"k8s/app/manifests/2":                               "404 MANIFEST_UNKNOWN",
		"k8s/app/manifests/" + other.Digest.String():        "404 MANIFEST_UNKNOWN",
		"k8s/app/manifests/" + layerOf(app).Digest.String(): "404 MANIFEST_UNKNOWN",
		"k8s/app/blobs/" + layerOf(other).Digest.String():   "404 BLOB_UNKNOWN",
		"k8s/app/blobs/" + stray.Digest.String():            "404 BLOB_UNKNOWN",
		"k8s/app/blobs/sha256:abc":                          "400 DIGEST_INVALID",
		"k8s/app/manifests/md5:abc":                         "400 DIGEST_INVALID",
		"k8s/app/referrers/1":                               "400 DIGEST_INVALID",
		"k8s/app/blobs/sha256:..%2F..%2Findex.json":         "404 UNSUPPORTED",
		"k8s/app/tags/list?n=-1":                            "400 PAGINATION_NUMBER_INVALID",
		"/index.json":                                       "404 UNSUPPORTED",
		"/blobs/sha256/" + layerOf(app).Digest.Encoded():    "404 UNSUPPORTED",
	} {
		var answer struct{ Errors []struct{ Code string } }
		Check(json.Unmarshal([]byte(s.body(path)), &answer))
		equal(w, path, fmt.Sprint(s.status(path), " ", answer.Errors[0].Code), want)
	}
	for _, method := range []string{http.MethodPut, http.MethodPost, http.MethodPatch, http.MethodDelete} {
		status, _, _ := s.Call(method, "k8s/app/manifests/1", app.MediaType, app.Content)
		equal(w, method, status, http.StatusMethodNotAllowed)
	}

	// Whoever can write the folder must not be able to read through the server.
	w.write("secret", "secret")
	layer := w.path("mirror/blobs/sha256/" + layerOf(app).Digest.Encoded())
	Check(errors.Join(os.Remove(layer), os.Symlink(w.path("secret"), layer)))
	equal(w, "a link", s.status("k8s/app/blobs/"+layerOf(app).Digest.String()), http.StatusInternalServerError)
	w.write("mirror/blobs/sha256/"+other.Digest.Encoded(), "{}")
	equal(w, "a damaged manifest", s.status("k8s/team/blobs/manifests/1"), http.StatusInternalServerError)
	w.has(s.said(), "escapes", "is corrupt")
}

func TestServePagesItsListsAndSendsRanges(t *testing.T) {
	w := newFolderWorld(t)
	app := w.up.Push("app:1", TinyList("app", amd64))
	w.config("images: {source: '${UP}/app:1', names: ['app:b', 'app:A', 'app:10', 'app:2', 'z/y:1', 'b:1']}")
	w.publish().ok()
	s := w.served("mirror")
	pages := func(path string) (all string) {
		for path != "" {
			_, header, body := s.Call(http.MethodGet, path, "", nil)
			all += string(body[bytes.IndexByte(body, '['):])
			path, _, _ = strings.Cut(strings.TrimPrefix(header.Get("Link"), "<"), ">")
		}
		return strings.NewReplacer(`"`, "", "}", "").Replace(all)
	}
	for path, want := range map[string]string{
		"app/tags/list": "[10,2,A,b]", "app/tags/list?n=3": "[10,2,A][b]", "app/tags/list?n=2": "[10,2][A,b]",
		"app/tags/list?n=0": "[]", "app/tags/list?last=3": "[A,b]", "app/tags/list?last=b&n=1": "[]",
		"_catalog": "[app,b,z/y]", "_catalog?n=1": "[app][b][z/y]",
	} {
		equal(w, path, pages(path), want)
	}

	layer := layerOf(app)
	size := len(layer.Content)
	for wanted, want := range map[string][]byte{
		"bytes=3-9": layer.Content[3:10], "bytes=5-": layer.Content[5:], "bytes=-4": layer.Content[size-4:],
		fmt.Sprintf("bytes=%d-", size): nil,
	} {
		request := httptest.NewRequest(http.MethodGet, "/v2/app/blobs/"+layer.Digest.String(), nil)
		request.Header.Set("Range", wanted)
		answer := httptest.NewRecorder()
		s.server.ServeHTTP(answer, request)
		if want == nil {
			equal(w, wanted, answer.Code, http.StatusRequestedRangeNotSatisfiable)
			continue
		}
		equal(w, wanted, fmt.Sprint(answer.Code, answer.Body.String()), fmt.Sprint(http.StatusPartialContent, string(want)))
	}
}

func TestServeListsReferrers(t *testing.T) {
	w := newFolderWorld(t)
	app := TinyList("app", amd64)
	about := func(artifactType, configType string) Manifest {
		return Artifact(ocispec.Manifest{
			ArtifactType: artifactType, Subject: &app.Descriptor, Annotations: map[string]string{"note": "kept"},
		}, NewBlob(configType, []byte("{}")))
	}
	sbom, note := about("application/spdx+json", ocispec.MediaTypeEmptyJSON), about("", "application/x-note")
	WriteFiles(w.path("image"), LayoutFiles("app:1", app)...)
	WriteFiles(w.path("later"), LayoutFiles("app:sha256-"+app.Digest.Encoded(), ListOf(ocispec.MediaTypeImageIndex, sbom, note))...)
	s := w.served("image", "later")
	listed := func(query string) map[string]digest.Digest {
		var index ocispec.Index
		Check(json.Unmarshal([]byte(s.body("app/referrers/"+app.Digest.String()+query)), &index))
		types := map[string]digest.Digest{}
		for _, entry := range index.Manifests {
			types[entry.ArtifactType] = entry.Digest
			equal(w, "the annotation", entry.Annotations["note"], "kept")
		}
		return types
	}
	equal(w, "all", fmt.Sprint(listed("")),
		fmt.Sprint(map[string]digest.Digest{"application/spdx+json": sbom.Digest, "application/x-note": note.Digest}))
	equal(w, "one type", fmt.Sprint(listed("?artifactType=application%2Fspdx%2Bjson")),
		fmt.Sprint(map[string]digest.Digest{"application/spdx+json": sbom.Digest}))
	w.has(s.body("app/referrers/"+sbom.Digest.String()), `"manifests":[]`)
}

func TestServeFollowsAFolderWhileItIsPublished(t *testing.T) {
	w := newFolderWorld(t)
	w.up.Push("app:1", TinyList("first", amd64, arm64))
	w.config("history: 0", "images: ${UP}/app:1")
	w.publish().ok()
	s := w.served("mirror")

	var pulling sync.WaitGroup
	publishing, done := context.WithCancel(t.Context())
	for range 4 {
		pulling.Go(func() {
			for publishing.Err() == nil {
				s.Pull("app:1") // it panics at any part that is missing
			}
		})
	}
	var latest Manifest
	for release := range 10 {
		latest = w.up.Push("app:1", TinyList(fmt.Sprint(release), amd64, arm64))
		w.publish().ok()
		equal(w, "the tag", s.Digest("app:1"), latest.Digest)
	}
	done()
	pulling.Wait()

	whole := w.read("mirror/index.json")
	w.write("mirror/index.json", whole[:20])
	equal(w, "the tag while index.json is half copied", s.Pull("app:1").Digest, latest.Digest)
	w.has(fmt.Sprint(s.server.Health()), "index.json cannot be read")
	equal(w, "warnings", strings.Count(s.said(), "index.json cannot be read"), 1)
	w.write("mirror/index.json", whole)
	equal(w, "the health", s.server.Health(), nil)

	w.up.Push("new:1", TinyList("new", amd64))
	w.config("history: 0", "images: ${UP}/new:1")
	w.publish().ok()
	call(w, pipeline.Prune, pipeline.PruneOptions{Delete: true}).ok()
	equal(w, "the catalogue", s.body("_catalog"), `{"repositories":["new"]}`)
	equal(w, "what was pruned", s.status("app/manifests/"+latest.Digest.String()), http.StatusNotFound)
}

func TestServeJoinsAnArchiveWithItsPartsAndUpdates(t *testing.T) {
	g := newGap(t)
	g.release("1", "app:1", "old:1")
	january := g.mirror.Digest("app:1")
	g.export("january.tar", "", baseBytes/3).ok()
	g.release("2", "app:1", "team/new:1")
	g.export("february.tar", "january.tar", 0).ok()
	g.release("3", "app:1")
	g.export("march.tar", "february.tar", 0).ok()

	s := g.served("january.tar.002", "january.tar.001", "january.tar.parts", "february.tar", "march.tar")
	for _, name := range []string{"app:1", "old:1", "team/new:1"} {
		equal(g.world, name, s.Pull(name).Digest, g.mirror.Digest(name))
	}
	equal(g.world, "a digest that a pod has pinned", s.Pull("app:"+january.String()).Digest, january)
	equal(g.world, "checks", strings.Count(s.said(), "checking"), 3)

	var plain pipeline.ServeOptions
	g.refusesToServe(plain, "is an update of january.tar, and needs 1 layer", "february.tar")
	g.refusesToServe(plain, "from the oldest to the newest", "february.tar", "january.tar")
	g.refusesToServe(plain, "from the oldest to the newest", "january.tar", "march.tar", "february.tar")

	g.export("january.tar", "", baseBytes/3).ok()
	g.has(fmt.Sprint(s.server.Health()), "january.tar has been changed", "start serve again")
}

func TestServeChecksAnArchiveFirst(t *testing.T) {
	g := newGap(t)
	g.export("mirror.tar", "", 0).ok()
	whole := []byte(g.read("mirror.tar"))
	flipped := bytes.Clone(whole)
	flipped[bytes.Index(whole, layerOf(g.mirror.Pull("app:1")).Content)+20] ^= 1
	checksum := func(archive []byte) string { return digest.FromBytes(archive[:len(archive)-2048]).String() }
	var plain pipeline.ServeOptions
	for want, content := range map[string]string{
		"has been altered": string(flipped),
		"is corrupt":       strings.Replace(string(flipped), checksum(whole), checksum(flipped), 1),
		"export it again":  string(whole[:len(whole)/2]),
		"unpack it":        string(Gzip(whole)),
	} {
		g.write("bad.tar", content)
		g.refusesToServe(plain, want, "bad.tar")
	}
	g.refusesToServe(plain, "does not exist", "none.tar")
	g.refusesToServe(plain, "has no index.json", ".")
	g.refusesToServe(plain, "name a folder or an archive")
	g.refusesToServe(pipeline.ServeOptions{Prefix: "K8s"}, "--prefix", "mirror.tar")
	g.refusesToServe(pipeline.ServeOptions{ArchiveKey: "other.pub"}, "no valid signature as app:1", "mirror.tar")
	g.refusesToServe(pipeline.ServeOptions{ArchiveKey: "cosign.pub"}, "is a folder", ".")

	before := Must(filepath.Glob(g.path("*")))
	s := Must(g.tryServe(pipeline.ServeOptions{ArchiveKey: "cosign.pub"}, "mirror.tar"))
	equal(g.world, "the image", s.Pull("app:1").Digest, g.mirror.Digest("app:1"))
	equal(g.world, "the files", fmt.Sprint(Must(filepath.Glob(g.path("*")))), fmt.Sprint(before))
}

func TestServeJoinsTheSignaturesOfItsArchives(t *testing.T) {
	w := newWorld(t)
	app := w.up.Push("app:1", TinyList("1", amd64))
	for _, tag := range []string{"1", "stable"} {
		w.variables["MIRROR"], w.options.Lock = "oci:"+w.path(tag), w.path(tag+".lock")
		w.signed("images: {source: '${UP}/app:1', names: ['app:" + tag + "']}")
		w.publish().ok()
		call(w, pipeline.Export, pipeline.ExportOptions{To: w.path(tag + ".tar")}).ok()
	}
	var signed string
	for _, layer := range w.served("stable.tar", "1.tar").Pull(signatureOf("app", app.Digest)).Blobs {
		signed += string(layer.Content)
	}
	w.has(signed, "/app:1", "/app:stable")
}
