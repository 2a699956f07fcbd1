package serve

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

func tagged(tag string, m Manifest) *tags {
	return &tags{digests: map[string]digest.Digest{tag: m.Digest}, roots: []digest.Digest{m.Digest}}
}

func TestADigestOutlivesItsTagOnlyForAPull(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	one, two := TinyList("1", "linux/amd64"), TinyList("2", "linux/amd64")
	WriteFiles(dir, append(LayoutFiles("app:1", one), LayoutFiles("app:1", two)...)...)
	from, layer := sources{layout.ViewFolder(dir)}, one.Children[0].Blobs[1].Digest

	first := (&repository{tags: &tags{}}).next(tagged("1", one), from, now)
	moved := first.next(tagged("1", two), from, now)
	if !moved.blobs[layer] || moved.isStale(now.Add(pullTime-time.Second)) || !moved.isStale(now.Add(pullTime)) {
		t.Errorf("the earlier image is not served for the time of a pull: stale at %s", moved.staleAt)
	}
	if later := moved.next(moved.tags, from, now.Add(pullTime)); later.blobs[layer] || !later.staleAt.IsZero() {
		t.Error("the earlier image is still served")
	}
	if deleted := moved.next(tagged("2", two), from, now); deleted.blobs[layer] {
		t.Error("the image of a deleted tag is still served")
	}
}

func TestAManifestThatComesLateIsReadThen(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	list := TinyList("1", "linux/amd64", "linux/arm64")
	WriteFiles(dir, LayoutFiles("app:1", list)...)
	Check(os.Remove(filepath.Join(dir, layout.BlobPath(list.Children[1].Digest))))
	from := sources{layout.ViewFolder(dir)}

	partial := (&repository{tags: &tags{}}).next(tagged("1", list), from, now)
	if !partial.blobs[list.Children[0].Blobs[1].Digest] || !partial.isStale(now.Add(retryTime)) {
		t.Error("the other platform is not served, or the missing one is not looked for again")
	}
	WriteFiles(dir, LayoutFiles("app:1", list)...)
	if whole := partial.next(partial.tags, from, now); !whole.blobs[list.Children[1].Blobs[1].Digest] {
		t.Error("the platform that came late is not served")
	}
}
