package spool

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// source serves any blob from open, and counts its downloads.
type source struct {
	store.Reader
	name      string
	open      func() io.Reader
	downloads atomic.Int64
}

func (s *source) Name() config.Reference { return config.Reference{Host: s.name} }

func (s *source) Blob(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
	s.downloads.Add(1)
	return io.NopCloser(s.open()), nil
}

func serving(blob fixture.Blob) *source {
	return &source{name: "good", open: func() io.Reader { return bytes.NewReader(blob.Content) }}
}

func ignore(int64, int64) {}

func readAll(ctx context.Context, lease *Lease) (string, error) {
	body, err := lease.Open(ctx)
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(body)
	return string(content), err
}

// Each test runs in a bubble, which fails it if a download is left running.

func TestReadersFollowOneDownloadAsItGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, blob := t.TempDir(), fixture.NewBlob("", []byte("headtail"))
		arriving, send := io.Pipe()
		from, s := &source{open: func() io.Reader { return arriving }}, New(dir, 100)
		first, second := s.Lease(from, blob.Descriptor, ignore), s.Lease(from, blob.Descriptor, ignore)
		defer second.Release()
		body, head := fixture.Must(first.Open(t.Context())), make([]byte, 4)
		fixture.Must(send.Write([]byte("head")))
		fixture.Must(io.ReadFull(body, head))
		first.Release()
		fixture.Must(send.Write([]byte("tail")))
		fixture.Check(send.Close())
		whole := fixture.Must(readAll(t.Context(), second))
		if string(head) != "head" || whole != "headtail" || from.downloads.Load() != 1 {
			t.Errorf("read %q and %q in %d downloads", head, whole, from.downloads.Load())
		}
		if files := fixture.Must(os.ReadDir(dir)); len(files) > 0 {
			t.Errorf("a kill would leave %v", files)
		}
	})
}

func TestABlobWaitsForRoomAndOneLargerThanTheSpoolStillPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(t.TempDir(), 8)
		small, large := fixture.NewBlob("", []byte("small")), fixture.NewBlob("", []byte("larger than the spool"))
		first, from := s.Lease(serving(small), small.Descriptor, ignore), serving(large)
		second := s.Lease(from, large.Descriptor, ignore)
		defer second.Release()
		fixture.Must(readAll(t.Context(), first))
		read := make(chan string)
		go func() { read <- fixture.Must(readAll(t.Context(), second)) }()
		synctest.Wait()
		if from.downloads.Load() != 0 {
			t.Error("the second download began with no room")
		}
		first.Release()
		if got := <-read; got != string(large.Content) {
			t.Errorf("read %q", got)
		}
	})
}

func TestAFailureNamesItsSourceAndAnotherSourceMayServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, blob, cut := New(t.TempDir(), 100), fixture.NewBlob("", []byte("content")), errors.New("cut")
		broken := &source{name: "broken", open: func() io.Reader {
			return io.MultiReader(bytes.NewReader(blob.Content[:3]), iotest.ErrReader(cut))
		}}
		first, second := s.Lease(broken, blob.Descriptor, ignore), s.Lease(serving(blob), blob.Descriptor, ignore)
		defer first.Release()
		defer second.Release()
		_, err := readAll(t.Context(), first)
		if failed, ok := errors.AsType[*SourceError](err); !ok || failed.From != broken.Name() || !errors.Is(err, cut) {
			t.Errorf("got %v", err)
		}
		got, err := readAll(t.Context(), second)
		if got != "content" || !second.FromOwnSource() || first.FromOwnSource() {
			t.Errorf("from the second source: got %q and %v", got, err)
		}
	})
}

func TestAFailureThatWrapsEOFIsNotTheEndOfTheBlob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blob, outage := fixture.NewBlob("", []byte("content")), errors.Join(errors.New("resuming"), io.EOF)
		from := &source{open: func() io.Reader {
			return io.MultiReader(bytes.NewReader(blob.Content[:3]), iotest.ErrReader(outage))
		}}
		lease := New(t.TempDir(), 100).Lease(from, blob.Descriptor, ignore)
		defer lease.Release()
		if got, err := readAll(t.Context(), lease); !errors.Is(err, outage) {
			t.Errorf("got %q and %v", got, err)
		}
	})
}

func TestACancelledRunStopsWaitingForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, a, b := New(t.TempDir(), 1), fixture.NewBlob("", []byte("a")), fixture.NewBlob("", []byte("b"))
		first, second := s.Lease(serving(a), a.Descriptor, ignore), s.Lease(serving(b), b.Descriptor, ignore)
		defer first.Release()
		defer second.Release()
		fixture.Must(readAll(t.Context(), first))
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := second.Open(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAReaderGivesWayToOthersAndThenGetsTheWholeBlob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blob := fixture.NewBlob("", []byte("content"))
		arriving, send := io.Pipe()
		from := &source{open: func() io.Reader { return arriving }}
		lease := New(t.TempDir(), 100).Lease(from, blob.Descriptor, ignore)
		defer lease.Release()
		body := fixture.Must(lease.Open(t.Context()))
		body.(store.Follower).YieldIf(func() bool { return true })
		if _, err := io.ReadAll(body); !errors.Is(err, store.ErrYielded) {
			t.Fatalf("got %v", err)
		}
		go func() {
			fixture.Must(send.Write(blob.Content))
			fixture.Check(send.Close())
		}()
		if got, err := readAll(t.Context(), lease); got != "content" || err != nil || from.downloads.Load() != 1 {
			t.Errorf("got %q and %v in %d downloads", got, err, from.downloads.Load())
		}
	})
}

func TestASilentDownloadStartsAgainFromAnotherHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, blob := New(t.TempDir(), 100), fixture.NewBlob("", []byte("content"))
		arriving, send := io.Pipe()
		defer func() { _ = send.Close() }()
		hung := s.Lease(&source{name: "hung", open: func() io.Reader { return arriving }}, blob.Descriptor, ignore)
		defer hung.Release()
		fixture.Must(hung.Open(t.Context()))
		healthy := s.Lease(serving(blob), blob.Descriptor, ignore)
		defer healthy.Release()
		var got string
		err := store.RetryDamaged(func() (err error) {
			got, err = readAll(t.Context(), healthy)
			return err
		})
		if got != "content" || err != nil || !healthy.FromOwnSource() {
			t.Errorf("got %q and %v", got, err)
		}
	})
}

func TestADownloadThatHasNotBegunChangesItsSourceOnlyIfItsHostHangs(t *testing.T) {
	for _, hangs := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s, blob := New(t.TempDir(), 1000), fixture.NewBlob("", []byte("content"))
			s.stalled = func(host string) bool { return hangs && host == "busy" }
			busy := s.Lease(&source{name: "busy", open: func() io.Reader {
				time.Sleep(time.Minute) // the bubble's clock
				return bytes.NewReader(blob.Content)
			}}, blob.Descriptor, ignore)
			defer busy.Release()
			other := s.Lease(serving(blob), blob.Descriptor, ignore)
			defer other.Release()
			if got, err := readAll(t.Context(), busy); got != "content" || other.FromOwnSource() != hangs {
				t.Errorf("with hangs=%v: got %q and %v, from the other host: %v", hangs, got, err, other.FromOwnSource())
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestAWaitForItsTurnDoesNotMakeADownloadSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blob := fixture.NewBlob("", []byte("content"))
		arriving, send := io.Pipe()
		from := &source{open: func() io.Reader {
			time.Sleep(time.Minute) // the bubble's clock
			return arriving
		}}
		lease := New(t.TempDir(), 100).Lease(from, blob.Descriptor, ignore)
		defer lease.Release()
		body := fixture.Must(lease.Open(t.Context()))
		body.(store.Follower).YieldIf(func() bool { return true })
		time.AfterFunc(time.Second/2, func() {
			fixture.Must(send.Write(blob.Content))
			fixture.Check(send.Close())
		})
		if got, err := io.ReadAll(body); string(got) != "content" || err != nil {
			t.Errorf("got %q and %v", got, err)
		}
	})
}
