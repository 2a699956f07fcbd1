package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

var errStalled = errors.New("the transfer stalled")

// watchdog cancels a request when its peer is silent, or nearly so, for too long. Time
// spent waiting for our own side of a transfer does not count.
type watchdog struct {
	ctx     context.Context //nolint:containedctx // it is the request's own
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
	pulse   *pulse
}

func (h *host) newWatchdog(ctx context.Context) *watchdog {
	timeout := h.client.options.StallTimeout
	w := &watchdog{timeout: timeout, pulse: &h.pulse}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(timeout, func() { w.cancel(fmt.Errorf("%w for %s", errStalled, timeout)) })
	return w
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// body watches a response, and ends the request when it is closed.
func (w *watchdog) body(body io.ReadCloser) io.ReadCloser {
	w.timer.Stop()
	w.pulse.beat()
	return &closeHook{&watchedDownload{ReadCloser: body, watch: w}, w.stop}
}

const minBytesPerSecond = 256

// minProgress is how much must arrive within each timeout. A body that only trickles would never end.
func minProgress(timeout time.Duration) int64 {
	return max(1, int64(timeout.Seconds()*minBytesPerSecond))
}

type watchedDownload struct {
	io.ReadCloser
	watch *watchdog
	// waited and received count from when the body last made progress.
	waited   time.Duration
	received int64
}

func (d *watchedDownload) Read(p []byte) (int, error) {
	start := time.Now()
	d.watch.timer.Reset(d.watch.timeout - d.waited)
	n, err := d.ReadCloser.Read(p)
	d.watch.timer.Stop()
	d.waited, d.received = d.waited+time.Since(start), d.received+int64(n)
	if n >= minBytesPerSecond {
		d.watch.pulse.beat()
	}
	if d.received >= minProgress(d.watch.timeout) {
		d.waited, d.received = 0, 0
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = networkError(d.watch.ctx, err)
	}
	return n, err
}

// watchedUpload is the body of a request.
type watchedUpload struct {
	io.ReadCloser
	watch *watchdog
	size  int64
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	u.watch.timer.Stop()
	u.watch.pulse.beat()
	n, err := u.ReadCloser.Read(p)
	wait := u.watch.timeout
	if errors.Is(err, io.EOF) {
		wait += commitTime(u.size)
	} else if err != nil {
		u.watch.cancel(permanent{err})
	}
	u.watch.timer.Reset(wait)
	return n, err
}

// commitTime is for a registry to hash and move a whole blob before it answers.
func commitTime(size int64) time.Duration {
	const slowestBytesPerSecond = 10 << 20
	return time.Duration(size/slowestBytesPerSecond) * time.Second
}

// Patience is how long a host may be silent before what it holds is given to others.
func (c *Client) Patience() time.Duration { return min(time.Second, c.options.StallTimeout/4) }

// Stalled reports whether a source's host is being waited for, and has sent next to nothing for a while.
func (c *Client) Stalled(name string) bool {
	names := []string{name}
	for _, endpoint := range c.Settings(name).PullFrom {
		names = append(names, endpoint.Host)
	}
	for _, name := range names {
		if h, known := c.hosts.Peek(name); known && h.pulse.silence() > c.Patience() {
			return true
		}
	}
	return false
}

// pulse tells for how long a host has been waited for in vain.
type pulse struct {
	waiters atomic.Int64
	lastAt  atomic.Pointer[time.Time]
}

func (p *pulse) beat() { p.lastAt.Store(new(time.Now())) }

func (p *pulse) wait() (done func()) {
	if p.waiters.Load() == 0 {
		p.beat()
	}
	p.waiters.Add(1)
	return func() { p.waiters.Add(-1) }
}

func (p *pulse) silence() time.Duration {
	if p.waiters.Load() == 0 {
		return 0
	}
	return time.Since(*p.lastAt.Load())
}
