package pool

import (
	"errors"
	"net/http"
	"testing"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

func TestPullFromSaysNotFoundOnlyIfEveryEndpointDoes(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	up, down := fake.NewRegistry(t), fake.NewRegistry(t)
	image := up.Push("app:1", fixture.TinyImage("linux/amd64", "1").Build())
	down.SetHook(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusForbidden) })
	stores := fixture.Must(New(t.Context(), registry.Options{Registries: []config.Registry{
		{Host: "upstream.invalid", PullFrom: []config.Mirror{{Host: down.Host}, {Host: up.Host}}},
	}}, layout.Options{}))
	defer stores.Close()
	source := stores.Source(config.Reference{Host: "upstream.invalid", Repository: "app"})
	if got := fixture.Must(source.Resolve(t.Context(), "1")); got != image.Digest {
		t.Errorf("got %s, want %s", got, image.Digest)
	}
	if _, err := source.Resolve(t.Context(), "2"); errors.Is(err, store.ErrNotFound) {
		t.Errorf("while one is down: %v", err)
	}
	// Only an endpoint that has an image can say that it has no signature.
	other := fixture.TinyImage("linux/amd64", "2").Build()
	for tag, absent := range map[string]bool{
		digesttag.Of(image.Digest, ".sig"): true, digesttag.Of(other.Digest, ".sig"): false,
	} {
		_, lookUp := source.Resolve(t.Context(), tag)
		_, read := source.Manifest(t.Context(), tag)
		if errors.Is(lookUp, store.ErrNotFound) != absent || errors.Is(read, store.ErrNotFound) != absent {
			t.Errorf("%s, while one is down: %v, and %v", tag, lookUp, read)
		}
	}
	down.SetHook(nil)
	if _, err := source.Resolve(t.Context(), "2"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("got %v, want not found", err)
	}
}

func TestNoReaderCanWrite(t *testing.T) {
	stores := fixture.Must(New(t.Context(), registry.Options{}, layout.Options{}))
	defer stores.Close()
	for _, ref := range []config.Reference{{Host: "mirror.invalid", Repository: "app"}, {Layout: t.TempDir()}} {
		for _, reader := range []store.Reader{stores.Source(ref), stores.Reader(ref), stores.ReaderToPush(ref)} {
			if _, writes := reader.(store.Writer); writes {
				t.Errorf("a %T of %s can write", reader, ref)
			}
		}
	}
}
