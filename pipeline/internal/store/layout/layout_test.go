package layout

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// site has an image and a layer to put into folders.
type site struct {
	*testing.T
	disk  *Disk
	image fixture.Manifest
	layer fixture.Blob
}

func newSite(t *testing.T, options Options) *site {
	s := &site{T: t, disk: NewDisk(t.Context(), options), layer: fixture.NewBlob(fixture.DockerLayer, []byte("layer"))}
	t.Cleanup(s.disk.Close)
	s.image = fixture.Image{Entry: "linux/amd64", Layers: []fixture.Blob{s.layer}}.Build()
	return s
}

func equal[T comparable](s *site, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestRunsShareALayoutAndLoseNoTag(t *testing.T) {
	s := newSite(t, Options{})
	app := config.Reference{Layout: t.TempDir(), Repository: "app"}
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			writer := NewDisk(t.Context(), Options{}).Writer(app)
			equal(s, "error", writer.PutManifest(t.Context(), fmt.Sprint(i), store.NewManifest(s.image.Content, "")), nil)
		})
	}
	writers.Wait()
	equal(s, "tags", fmt.Sprint(fixture.Must(s.disk.Reader(app).Tags(t.Context()))), "[0 1 2 3 4 5 6 7]")
	equal(s, "digest", fixture.Must(store.Lookup(t.Context(), s.disk.Reader(app), "7")), s.image.Digest)
	equal(s, "a missing tag", fixture.Must(store.Lookup(t.Context(), s.disk.Reader(app), "8")), "")
}

func TestALayoutsDamagedBlobIsCorrupt(t *testing.T) {
	s := newSite(t, Options{Rehash: true})
	app := config.Reference{Layout: t.TempDir(), Repository: "app"}
	readLayer := func() error {
		_, err := store.ReadBlob(t.Context(), s.disk.Reader(app), s.layer.Descriptor)
		return err
	}
	fixture.Check(s.disk.Writer(app).PutBlob(t.Context(), s.layer.Descriptor, "", store.FromBytes(s.layer.Content)))
	fixture.Check(readLayer())
	fixture.Check(os.WriteFile(filepath.Join(app.Layout, BlobPath(s.layer.Digest)), []byte("Layer"), 0o600))
	equal(s, "corrupt", errors.Is(readLayer(), store.ErrCorrupt), true)
	equal(s, "present", fixture.Must(s.disk.Reader(app).HasBlob(t.Context(), s.layer.Descriptor)), false)
}

func TestAFullDiskIsNotTheArchivesFault(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("this system has no /dev/full")
	}
	defer full.Close()
	_, err = temporaryWriter{full}.Write([]byte("archive"))
	if !errors.As(err, new(*TemporaryFileError)) || !errors.Is(err, syscall.ENOSPC) {
		t.Error(err)
	}
}

func TestTagsThatAreReadyTogetherShareOneWriteOfTheIndex(t *testing.T) {
	s, dir := newSite(t, Options{}), t.TempDir()
	const tags = 50
	folder, m := s.disk.Writer(config.Reference{Layout: dir, Repository: "app"}), store.NewManifest(s.image.Content, "")
	fixture.Check(folder.PutManifest(s.Context(), "first", m))

	// Another process has the lock, and adds a tag and a key of its own.
	other, name := flock.New(filepath.Join(dir, ".fixarch.lock")), filepath.Join(dir, "index.json")
	fixture.Check(other.Lock())
	var group sync.WaitGroup
	for i := range tags {
		group.Go(func() { fixture.Check(folder.PutManifest(s.Context(), fmt.Sprint(i), m)) })
	}
	for l, waiting := s.disk.folder(dir), 0; waiting < tags; time.Sleep(time.Millisecond) {
		l.mu.Lock()
		if l.pending != nil {
			waiting = len(l.pending.entries)
		}
		l.mu.Unlock()
	}
	theirs := strings.NewReplacer("app:first", "app:other", `"schemaVersion"`, `"x-theirs": [1], "schemaVersion"`)
	fixture.Check(os.WriteFile(name, []byte(theirs.Replace(string(fixture.Must(os.ReadFile(name))))), 0o600))
	fixture.Check(other.Unlock())
	group.Wait()

	var index struct {
		ocispec.Index
		Theirs []int `json:"x-theirs"`
	}
	fixture.Check(json.Unmarshal(fixture.Must(os.ReadFile(name)), &index))
	equal(s, "entries", len(index.Manifests), tags+1)
	equal(s, "the other's key", len(index.Theirs), 1)
	equal(s, "the other's tag", fixture.Must(store.Lookup(s.Context(), folder, "other")), m.Digest)
	equal(s, "the tag that the other removed", fixture.Must(store.Lookup(s.Context(), folder, "first")), "")
	equal(s, "reads without parsing", fixture.Must(s.disk.folder(dir).index()), s.disk.folder(dir).written)
}

func TestOnlyDigestTagsAreLeftOutOfALayoutsImages(t *testing.T) {
	s := newSite(t, Options{})
	app := config.Reference{Layout: t.TempDir(), Repository: "app"}
	hex := s.image.Digest.Encoded()
	for _, tag := range []string{"sha256-build", "sha256-" + hex + ".sig", "sha512-" + hex + ".sig"} {
		fixture.Check(s.disk.Writer(app).PutManifest(t.Context(), tag, store.NewManifest(s.image.Content, "")))
	}
	images := fixture.Must(s.disk.Images(config.Reference{Layout: app.Layout}))
	equal(s, "images", len(images), 1)
	equal(s, "tag", images[0].Tag, "sha256-build")
}
