package transfer_test

import (
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply/transfer"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

// world has a manifest list upstream, and an empty mirror.
type world struct {
	*testing.T
	up, mirror *fake.Registry
	pool       *pool.Pool
	source     Manifest
	uploaded   atomic.Int64
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, up: fake.NewRegistry(t), mirror: fake.NewRegistry(t), pool: Must(pool.New(t.Context(), registry.Options{}, layout.Options{}))}
	t.Cleanup(w.pool.Close)
	w.source = w.up.Push("app:1", TinyList("1", "linux/amd64", "linux/arm64"))
	return w
}

// newRun remembers nothing of earlier ones.
func (w *world) newRun() transfer.Uploader {
	fetcher := blob.NewFetcher(spool.New(w.TempDir(), 1<<20), blob.Options{})
	return transfer.Uploader{
		Record:      transfer.NewRecord(fetcher),
		Downloading: func(int64, int64) {},
		Wrote:       func(bytes int64) { w.uploaded.Add(bytes) },
	}
}

func (w *world) to(repositories ...string) (writers []store.Writer) {
	for _, name := range repositories {
		writers = append(writers, w.pool.Writer(config.Reference{Host: w.mirror.Host, Repository: name}))
	}
	return writers
}

func (w *world) copy(run transfer.Uploader, repositories ...string) error {
	root := Must(image.LoadAll(w.Context(), w.pool.Reader(config.Reference{Host: w.up.Host, Repository: "app"}), "1"))
	return run.Tree(w.Context(), root, w.to(repositories...))
}

func matching(requests []string, pattern string) []string {
	matcher := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(requests), func(request string) bool { return !matcher.MatchString(request) })
}

func TestEachBlobMovesOnceHoweverManyRepositoriesGetIt(t *testing.T) {
	w, repositories := newWorld(t), []string{"a", "b", "c"}
	Check(w.copy(w.newRun(), repositories...))
	var blobs, size int64
	w.source.Walk(func(m Manifest) {
		for _, blob := range m.Blobs {
			blobs, size = blobs+1, size+blob.Size
		}
	})
	for what, requests := range map[string][]string{
		"downloads": matching(w.up.Requests(), "^GET .*/blobs/"),
		"uploads":   matching(w.mirror.Requests(), "^PUT .*/blobs/"),
	} {
		if int64(len(requests)) != blobs {
			t.Errorf("%s of %d blobs: %v", what, blobs, requests)
		}
	}
	if w.uploaded.Load() != size {
		t.Errorf("%d bytes were counted, and %d sent", w.uploaded.Load(), size)
	}
	for _, repository := range repositories {
		w.mirror.Pull(repository + ":" + w.source.Digest.String())
	}
}

func TestALaterRunWritesOnlyWhatIsGone(t *testing.T) {
	w := newWorld(t)
	Check(w.copy(w.newRun(), "a"))
	child, layer := w.source.Children[0].Digest.String(), w.source.Children[1].Blobs[1].Digest
	w.mirror.Delete("a/manifests/" + child)
	w.mirror.Delete("a/blobs/" + layer.String())
	w.mirror.Requests()
	Check(w.copy(w.newRun(), "a"))
	puts := matching(w.mirror.Requests(), "^PUT ")
	if len(puts) != 2 || len(matching(puts, child+"|"+layer.Encoded())) != 2 {
		t.Errorf("the run wrote:\n%s", strings.Join(puts, "\n"))
	}
}

func TestAFailedUploadStopsItsManifestsAndIsNotRemembered(t *testing.T) {
	w := newWorld(t)
	run, child := w.newRun(), w.source.Children[0]
	w.mirror.SetHook(fake.On("^PUT .*"+child.Blobs[1].Digest.Encoded(), fake.Status(400)))
	if err := w.copy(run, "a"); err == nil {
		t.Fatal("the copy passed")
	}
	above := "^PUT .*/manifests/(" + child.Digest.String() + "|" + w.source.Digest.String() + ")"
	if written := matching(w.mirror.Requests(), above); len(written) > 0 {
		t.Errorf("after the failure: %v", written)
	}
	w.mirror.SetHook(nil)
	Check(w.copy(run, "a"))
	w.mirror.Pull("a:" + w.source.Digest.String())
}

func TestABlobThatWasAbsentIsSeenOnceAnybodyUploadsIt(t *testing.T) {
	w := newWorld(t)
	run, layer := w.newRun(), w.source.Children[0].Blobs[1].Descriptor
	for repository, upload := range map[string]func(){
		"ours":   func() { Check(w.copy(run, "ours")) },
		"theirs": func() { w.mirror.Push("theirs:1", w.source) },
	} {
		before := Must(run.Has(t.Context(), w.to(repository)[0], layer))
		upload()
		if after := Must(run.Has(t.Context(), w.to(repository)[0], layer)); before || !after {
			t.Errorf("%s: %t before the upload, and %t after it", repository, before, after)
		}
	}
}
