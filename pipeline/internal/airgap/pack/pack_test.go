package pack_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

// mirror holds a manifest list as app:list, and a single image as app:single.
type mirror struct {
	*fake.Registry
	t    *testing.T
	pool *pool.Pool
	list Manifest
}

func newMirror(t *testing.T) mirror {
	m := mirror{Registry: fake.NewRegistry(t), t: t, pool: Must(pool.New(t.Context(), registry.Options{}, layout.Options{}))}
	t.Cleanup(m.pool.Close)
	m.list = m.Push("app:list", TinyList("1", "linux/amd64", "linux/arm64"))
	m.Push("app:single", m.list.Children[1])
	return m
}

// pack goes through a spool with room for one blob, so reading ahead must not block the blob whose turn it is.
func (m mirror) pack(platform string, tags ...string) ([]byte, error) {
	archive := pack.New(platform)
	for _, tag := range tags {
		root := Must(
			image.LoadAll(m.t.Context(), m.pool.Reader(config.Reference{Host: m.Host, Repository: "app"}), tag),
		)
		Check(root.ReadConfig(m.t.Context()))
		archive.Add("app:"+tag, root, func(int64, int64) {})
	}
	var out bytes.Buffer
	err := archive.Write(m.t.Context(), &out, spool.New(m.t.TempDir(), 1))
	return out.Bytes(), err
}

func check(archive []byte) error {
	_, err := pack.Check(io.NewSectionReader(bytes.NewReader(archive), 0, int64(len(archive))))
	return err
}

func TestAnArchiveDependsOnItsContentAloneAndReadsBack(t *testing.T) {
	m := newMirror(t)
	archive := Must(m.pack("", "list", "single"))
	if !bytes.Equal(archive, Must(m.pack("", "single", "list"))) {
		t.Error("the order of adding changed the bytes")
	}
	file := filepath.Join(t.TempDir(), "mirror.tar")
	Check(os.WriteFile(file, archive, 0o600))
	from := m.pool.Reader(config.Reference{Archive: file, Repository: "app"})
	root := Must(image.LoadAll(t.Context(), from, "list"))
	for i, child := range m.list.Children {
		layer := Must(store.ReadBlob(t.Context(), from, root.Children[i].Layers[0]))
		if !bytes.Equal(layer, child.Blobs[1].Content) {
			t.Errorf("the layer of child %d differs", i)
		}
	}
}

func TestAChangedOrCutArchiveIsRefused(t *testing.T) {
	archive := Must(newMirror(t).pack("", "list"))
	Check(check(archive))
	for at := 0; at < len(archive); at += 37 {
		changed := slices.Clone(archive)
		changed[at] ^= 1
		if check(changed) == nil || check(archive[:at]) == nil {
			t.Fatalf("a change or a cut at byte %d went unnoticed", at)
		}
	}
}

func TestAMissingBlobLeavesNoChecksumTrailer(t *testing.T) {
	m := newMirror(t)
	m.Delete("app/blobs/" + m.list.Children[0].Blobs[1].Digest.String())
	if partial, err := m.pack("", "list"); !errors.Is(err, store.ErrNotFound) || check(partial) == nil {
		t.Errorf("got %v", err)
	}
}

func TestEachKindOfArchiveHasItsOwnFiles(t *testing.T) {
	m := newMirror(t)
	for _, c := range []struct{ platform, tag, want string }{
		{"", "list", "images.lock index.json oci-layout fixarch.json"},
		{"linux/arm64", "single", "index.json manifest.json oci-layout fixarch.json"},
		{"linux/amd64, linux/arm64", "list", "index.json oci-layout fixarch.json"},
	} {
		var names []string
		members := tar.NewReader(bytes.NewReader(Must(m.pack(c.platform, c.tag))))
		for header, err := members.Next(); err == nil; header, err = members.Next() {
			if !strings.HasPrefix(header.Name, "blobs/") {
				names = append(names, header.Name)
			}
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%q: got %s, want %s", c.platform, got, c.want)
		}
	}
}
