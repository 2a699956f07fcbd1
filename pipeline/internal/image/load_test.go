package image_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

func repositoryWith(t *testing.T, m Manifest) (*fake.Registry, store.Reader) {
	registry, pool := fake.NewRegistry(t), Must(pool.New(t.Context(), registry.Options{}, layout.Options{}))
	t.Cleanup(pool.Close)
	registry.Push("app:1", m)
	return registry, pool.Reader(config.Reference{Host: registry.Host, Repository: "app"})
}

func kindsOf(root *image.Node) (kinds []image.Kind) {
	for n := range root.All() {
		kinds = append(kinds, n.Kind)
	}
	return kinds
}

func TestLoadReadsIndexesAndLeavesTheirImagesForLater(t *testing.T) {
	arm64 := TinyImage("linux/arm64", "1").Build()
	chart := Artifact(ocispec.Manifest{}, NewBlob("application/vnd.cncf.helm.config.v1+json", []byte("{}")))
	_, from := repositoryWith(t, List(List(arm64), arm64.Attestation(), chart))
	root := Must(image.Load(t.Context(), from, "1"))
	lazy := []image.Kind{image.Unread, image.Index, image.Unread, image.Unread, image.Index}
	if got := kindsOf(root); !slices.Equal(got, lazy) {
		t.Errorf("after Load: got %v", got)
	}
	Check(root.ReadAll(t.Context()))
	whole := []image.Kind{image.Image, image.Index, image.Artifact, image.Artifact, image.Index}
	if got := kindsOf(root); !slices.Equal(got, whole) {
		t.Errorf("after ReadAll: got %v", got)
	}
	leaves := root.Leaves()
	Check(leaves[0].ReadConfig(t.Context()))
	if leaves[0].Config.Architecture != "arm64" || leaves[1].Attests() != arm64.Digest {
		t.Errorf("got the config %+v, and an attestation about %s", leaves[0].Config, leaves[1].Attests())
	}
}

func TestAMissingChildFailsOnlyWhoeverReadsIt(t *testing.T) {
	inner := TinyList("1", "linux/arm64")
	registry, from := repositoryWith(t, List(inner, TinyImage("linux/amd64", "1").Build()))
	registry.Delete("app/manifests/" + inner.Digest.String())
	root := Must(image.Load(t.Context(), from, "1"))
	Check(root.Children[1].Read(t.Context()))
	if err := root.Children[0].Read(t.Context()); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

// manifests spares a registry the thousands of requests that pushing these would take.
type manifests struct {
	store.Reader
	raw map[string][]byte
}

func (m manifests) Manifest(_ context.Context, ref string) (store.Manifest, error) {
	return store.NewManifest(m.raw[ref], ""), nil
}

func TestEachLimitAdmitsItsOwnValueAndNoMore(t *testing.T) {
	child := TinyImage("linux/amd64", "1")
	nested := func(depth int) Manifest {
		m := child.Build()
		for range depth {
			m = List(m)
		}
		return m
	}
	for what, c := range map[string]struct {
		limit int
		with  func(n int) Manifest
	}{
		"nesting": {limits.IndexDepth, nested},
		"entries": {limits.IndexEntries, func(n int) Manifest {
			return List(slices.Repeat([]Manifest{child.Build()}, n)...)
		}},
		"layers": {limits.Layers, func(n int) Manifest {
			return Image{Layers: slices.Repeat(child.Layers, n)}.Build()
		}},
	} {
		for _, n := range []int{c.limit, c.limit + 1} {
			top, from := c.with(n), manifests{raw: map[string][]byte{}}
			top.Walk(func(m Manifest) { from.raw[m.Digest.String()] = m.Content })
			_, err := image.Load(t.Context(), from, top.Digest.String())
			if over := errors.As(err, new(*limits.Error)); over != (n > c.limit) || err != nil && !over {
				t.Errorf("%s of %d: got %v", what, n, err)
			}
		}
	}
}

func TestAManifestThatClientsWouldMisreadIsRefused(t *testing.T) {
	blob := `{"digest":"sha256:` + strings.Repeat("0", 64) + `","size":1}`
	const typed = `{"schemaVersion":2,"mediaType":"` + ocispec.MediaTypeImageManifest + `",`
	for raw, want := range map[string]string{
		`{"schemaVersion":1}`: "schema 1",
		typed + `"layers":7}`: "not valid",
		typed + `"config":` + blob + `,"manifests":[` + blob + `]}`:         "and an image",
		typed + `"config":{"digest":"sha256:../../etc/passwd"}}`:            "invalid digest",
		typed + `"config":` + strings.Replace(blob, ":1}", ":-1}", 1) + `}`: "size -1",
		`{"schemaVersion":2,"mediaType":"text/plain"}`:                      "unknown media type",
	} {
		err := new(image.Node).Parse(store.NewManifest([]byte(raw), ""))
		if !errors.As(err, new(*image.FormatError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", raw, err, want)
		}
	}
}

func TestForeignLayersAreNotAskedOfARegistry(t *testing.T) {
	own, foreign := Layer(Data("a", nil)), NewBlob(store.DockerForeignLayer, []byte("base"))
	m, n := Image{Entry: "windows/amd64", Layers: []Blob{foreign, own}}.Build(), &image.Node{}
	Check(n.Parse(store.NewManifest(m.Content, "")))
	if blobs := n.Blobs(); len(blobs) != 2 || blobs[0].Digest != own.Digest || image.IsFileSystem(n.Layers[0]) {
		t.Errorf("got %v", blobs)
	}
}
