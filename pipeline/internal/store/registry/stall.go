package registry

import (
	"sync/atomic"
	"time"
)

// Patience is how long a host may be silent before what it holds is given to others.
func (c *Client) Patience() time.Duration { return min(time.Second, c.options.StallTimeout/4) }

// Stalled reports whether a source's host is being waited for, and has sent next to nothing for a while.
func (c *Client) Stalled(name string) bool {
	names := []string{name}
	for _, endpoint := range c.Settings(name).PullFrom {
		names = append(names, endpoint.Host)
	}
	for _, name := range names {
		if h := c.hosts.Peek(name); h != nil && h.pulse.silence() > c.Patience() {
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
