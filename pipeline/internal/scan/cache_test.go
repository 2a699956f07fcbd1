package scan

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
)

func TestTheCacheGivesBackWhatItWasGiven(t *testing.T) {
	dir, key, records := t.TempDir(), digest.FromString("layer"), randomRecords(15_000)
	layer := layerWith(newSpill(t), records)
	layer.Compression, layer.DiffID = "gzip", key
	layer.Faults.add(Fault{Kind: ForeignAttribute, Path: "/\xff", Detail: "\xfe", More: 2})
	NewCache(dir, nil).Put(key, layer)
	got := NewCache(dir, newSpill(t)).Get(key)
	if got == nil || !reflect.DeepEqual(recordsOf(got), records) {
		t.Fatal("the records differ")
	}
	got.chunks = layer.chunks
	if !reflect.DeepEqual(got, layer) {
		t.Errorf("got %+v, want %+v", got, layer)
	}
}

func TestADamagedCacheFileIsAMiss(t *testing.T) {
	cache, key, other := NewCache(t.TempDir(), nil), digest.FromString("layer"), digest.FromString("other")
	cache.Put(key, layerWith(nil, randomRecords(3)))
	whole := fixture.Must(os.ReadFile(cache.path(key)))
	fixture.Check(os.WriteFile(cache.path(other), whole, 0o600))
	if cache.Get(other) != nil {
		t.Error("a file under another name was believed")
	}
	for at := range whole {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		for _, damaged := range [][]byte{flipped, whole[:at]} {
			fixture.Check(os.WriteFile(cache.path(key), damaged, 0o600))
			if cache.Get(key) != nil {
				t.Fatalf("damage at byte %d was not noticed", at)
			}
		}
	}
}

func TestTheCacheKeepsItsBoundAndWhatIsInUse(t *testing.T) {
	const bound = 32 * 4096
	dir, layer, base := t.TempDir(), layerWith(nil, randomRecords(3)), digest.FromString("base")
	fixture.WriteFiles(dir, fixture.Data("scan-v1/old", make([]byte, 2*bound)), fixture.Data("notes", []byte("mine")))
	for run := range 20 {
		cache := NewCache(dir, nil)
		cache.maxBytes = bound
		if run == 0 {
			cache.Put(base, layer)
		} else if cache.Get(base) == nil {
			t.Fatalf("run %d: the layer that every run uses is gone", run)
		}
		for i := range 7 {
			key := digest.FromString(fmt.Sprint(run, " ", i))
			cache.Put(key, layer)
			if cache.Get(key) == nil {
				t.Fatalf("run %d: a new layer was not kept", run)
			}
			var size int64
			for _, file := range fixture.Must(listCache(dir)) {
				size += inBlocks(file.Size())
			}
			if size > bound {
				t.Fatalf("run %d: the cache has %d bytes", run, size)
			}
		}
		for _, file := range fixture.Must(listCache(dir)) { // a day passes
			fixture.Check(os.Chtimes(file.path, time.Time{}, file.ModTime().Add(-24*time.Hour)))
		}
	}
	fixture.Must(os.Stat(dir + "/notes"))
}
