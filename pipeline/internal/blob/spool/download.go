package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

type download struct {
	from   config.Reference
	cancel context.CancelFunc
	// begun is closed when the source has answered, and ended when err is set. Both are closed by a failure.
	begun, ended chan struct{}
	begin        func()
	file         *safefile.Scratch

	mu      sync.Mutex
	grown   sync.Cond
	written int64
	err     error // io.EOF once it is whole
	// looksInVain counts those since the source last answered or made progress, at progressAt.
	looksInVain int
	progressAt  int64
	// yielded says that a reader has left because the download was silent.
	yielded bool
}

// A download is silent once it has been looked at more than so many times, and has brought fewer bytes than
// minProgress.
const looksUntilSilent, minProgress = 4, 256

func (l *Lease) start(ctx context.Context) *download {
	d := &download{from: l.from.Name(), begun: make(chan struct{}), ended: make(chan struct{})}
	d.grown.L = &d.mu
	d.begin = sync.OnceFunc(func() { close(d.begun) })
	own, cancel := context.WithCancel(ctx)
	d.cancel = cancel
	go l.hold(own, d)
	go d.watch(l.spool.patience, func() { l.spool.changeSource(ctx, l.key, d) })
	return d
}

// hold downloads the blob and keeps it until the last lease ends.
func (l *Lease) hold(ctx context.Context, d *download) {
	s := l.spool
	l.progress(l.blob.Size, 0)
	release, err := s.room.Acquire(ctx, d.from.Host, max(l.blob.Size, s.minWeight))
	if err != nil {
		d.fail(err)
		return
	}
	defer release()
	err = l.fill(ctx, d)
	if d.file != nil {
		defer d.file.Discard()
	}
	if err != nil {
		d.fail(err) // readers hear of it before their file is closed
		return
	}
	d.advance(0, io.EOF)
	<-ctx.Done()
}

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

func (l *Lease) fill(ctx context.Context, d *download) error {
	body, err := l.from.Blob(ctx, l.blob)
	if err != nil {
		return err
	}
	defer body.Close()
	if d.file, err = safefile.NewScratch(l.spool.dir); err != nil {
		return fmt.Errorf("making a temporary file: %w; point --cache-dir at a folder that can be written", err)
	}
	d.mu.Lock()
	d.looksInVain = 0 // it has only waited for a slot
	d.mu.Unlock()
	d.begin()
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	// After a short read the next one stops at a multiple of the buffer's size. Linux keeps aligned writes in larger
	// pages, which are quicker to fill, read and free.
	for offset := 0; ctx.Err() == nil; {
		n, err := body.Read(buffer[offset:])
		if _, err := d.file.Write(buffer[offset:][:n]); err != nil {
			return fmt.Errorf("%w; free some space, or point --cache-dir at a larger disk", err)
		}
		offset = (offset + n) % len(buffer)
		d.advance(n, nil)
		l.progress(0, int64(n))
		if err == io.EOF { // an EOF inside another error is a broken connection
			return nil
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// watch looks at the download until it ends, and calls whileSilent now and then.
func (d *download) watch(patience time.Duration, whileSilent func()) {
	ticker := time.NewTicker(patience / looksUntilSilent)
	defer ticker.Stop()
	for {
		select {
		case <-d.ended:
			return
		case <-ticker.C:
		}
		d.mu.Lock()
		d.looksInVain++
		silent := d.isSilent()
		d.grown.Broadcast()
		d.mu.Unlock()
		if silent {
			whileSilent()
		}
	}
}

func (d *download) hasBegun() bool {
	select {
	case <-d.begun:
		return true
	default:
		return false
	}
}

func (d *download) isSilent() bool { return d.looksInVain > looksUntilSilent }

// advance does nothing once the download has ended, and reports whether it had not.
func (d *download) advance(n int, end error) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return false
	}
	d.written += int64(n)
	d.err = end
	if d.written-d.progressAt >= minProgress {
		d.progressAt, d.looksInVain = d.written, 0
	}
	d.grown.Broadcast()
	if end != nil {
		close(d.ended)
		d.begin()
	}
	return true
}

func (d *download) fail(err error) bool { return d.advance(0, &SourceError{From: d.from, Err: err}) }

// failure is nil while the download runs, and once it is whole.
func (d *download) failure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if isFailure(d.err) {
		return d.err
	}
	return nil
}

// readable is closed when a new reader may start. Once one has yielded, the next waits for the whole blob.
func (d *download) readable() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.yielded {
		return d.ended
	}
	return d.begun
}

// worthAnotherTry: what one repository could not serve, another may, and what was damaged on its way may come whole.
func (d *download) worthAnotherTry(from config.Reference) bool {
	err := d.failure()
	return err != nil && (d.from != from || errors.Is(err, store.ErrDamaged))
}

func isFailure(err error) bool { return errors.As(err, new(*SourceError)) }

// follower reads a download from its start, and waits at its current end.
type follower struct {
	download *download
	offset   int64
	// needed, if set, says whether others wait for what the reader holds.
	needed func() bool
}

func (f *follower) YieldIf(needed func() bool) { f.needed = needed }

func (f *follower) From(offset int64) io.ReadCloser {
	return &follower{download: f.download, offset: offset}
}

func (f *follower) Close() error { return nil }

func (f *follower) Read(p []byte) (int, error) {
	available, err := f.wait()
	if err != nil {
		return 0, err
	}
	n, err := f.download.file.ReadAt(p[:min(int64(len(p)), available)], f.offset)
	f.offset += int64(n)
	if err != nil && f.download.failure() != nil {
		return 0, f.download.failure()
	}
	return n, err
}

func (f *follower) wait() (available int64, err error) {
	d := f.download
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.written <= f.offset && d.err == nil {
		if d.isSilent() && f.needed != nil && f.needed() {
			d.yielded = true
			return 0, store.ErrYielded
		}
		d.grown.Wait()
	}
	if d.written <= f.offset || isFailure(d.err) {
		return 0, d.err
	}
	return d.written - f.offset, nil
}
