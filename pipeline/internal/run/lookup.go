package run

import (
	"context"
	"sync"
	"time"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// lookUp is an image's tags on one mirror. They are asked for once, when somebody first wants them.
type lookUp struct {
	mirror  resolve.Mirror
	stalled func(host string) bool
	start   func()

	done chan struct{}
	tags []resolve.Tag
	err  error
}

func (r *Run) newLookUp(ctx context.Context, target config.Target, mirror resolve.Mirror) *lookUp {
	l := &lookUp{mirror: mirror, stalled: r.Pool.Stalled, done: make(chan struct{})}
	tags := r.Resolver().Tags(target, mirror)
	l.start = sync.OnceFunc(func() {
		go func() {
			defer close(l.done)
			l.tags, l.err = resolve.LookUpToWrite(ctx, tags)
		}()
	})
	return l
}

func (l *lookUp) wait() ([]resolve.Tag, error) {
	l.start()
	<-l.done
	return l.tags, l.err
}

// answers reports whether the mirror has given the tags. It does not wait for one that hangs.
func (l *lookUp) answers() bool {
	l.start()
	const every = 50 * time.Millisecond
	for {
		select {
		case <-l.done:
			return l.err == nil
		case <-time.After(every):
		}
		if l.stalled(l.mirror.Address.Host) {
			return false
		}
	}
}

// answering gives the mirrors that answer, and whether those are all. If it is patient, it waits for those that hang.
func answering(lookUps []*lookUp, patient bool) (mirrors []resolve.Mirror, all bool) {
	for _, l := range lookUps {
		if patient {
			_, _ = l.wait() // answers tells how it went
		}
		if l.answers() {
			mirrors = append(mirrors, l.mirror)
		}
	}
	return mirrors, len(mirrors) == len(lookUps)
}
