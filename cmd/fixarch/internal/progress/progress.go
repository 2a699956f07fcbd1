// Package progress shows a run's events: as bars on a terminal, or as periodic lines in a log.
package progress

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

// Display takes events from many goroutines until it is closed.
type Display interface {
	Show(pipeline.Event)
	Close()
}

// tally is what the events so far add up to.
type tally struct {
	mu                  sync.Mutex
	queued, longestName int
	finished            map[int]bool
	expected, received  int64
	active              map[int]activity
	// unfinished also has the names of the images that have not taken a step yet.
	unfinished map[int]string
}

// activity is one image's part of the tally.
type activity struct {
	image, step        string
	expected, received int64
}

func newTally() *tally {
	return &tally{finished: map[int]bool{}, active: map[int]activity{}, unfinished: map[int]string{}}
}

func oneLine(prose string) string { return text.GuardLines(text.Flat(prose)) }

// add gives the event's image as it now stands, and whether it is at work.
func (t *tally) add(e pipeline.Event) (now activity, active bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e.Kind {
	case pipeline.Queued:
		t.queued++
		t.unfinished[e.Job] = e.Image
		t.longestName = max(t.longestName, runewidth.StringWidth(oneLine(e.Image)))
	case pipeline.Finished:
		t.finished[e.Job] = true
		delete(t.active, e.Job)
		delete(t.unfinished, e.Job)
	case pipeline.Step, pipeline.Downloaded:
		t.expected += e.Expected
		t.received += e.Received
		now = t.active[e.Job]
		active = !t.finished[e.Job]
		if active {
			now.image = e.Image
			now.expected += e.Expected
			now.received += e.Received
			if e.Kind == pipeline.Step {
				now.step = e.Text
			}
			t.active[e.Job] = now
		}
	case pipeline.Notice:
	}
	return now, active
}

func (t *tally) summary() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	done := fmt.Sprintf("%d of %d images done", len(t.finished), t.queued)
	if t.expected == 0 {
		return done
	}
	return fmt.Sprintf("%s, %s of %s read", done, text.Size(t.received), text.Size(t.expected))
}

// Lines writes one line at each interval, so a short run writes none.
func Lines(w io.Writer) Display {
	const interval = 5 * time.Second
	l := &lines{tally: newTally(), w: w, stop: make(chan struct{})}
	l.ticking.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				l.print(l.summary() + l.oldest())
			case <-l.stop:
				return
			}
		}
	})
	return l
}

type lines struct {
	*tally
	w       io.Writer
	stop    chan struct{}
	ticking sync.WaitGroup
}

func (l *lines) Show(e pipeline.Event) {
	l.add(e)
	if e.Kind == pipeline.Notice {
		l.print(e.Text)
	}
}

// oldest names what the run is most likely waiting for.
func (t *tally) oldest() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case len(t.active) > 0:
		a := t.active[slices.Min(slices.Collect(maps.Keys(t.active)))]
		return "; " + a.image + ": " + a.step
	case len(t.unfinished) > 0:
		return "; waiting for " + t.unfinished[slices.Min(slices.Collect(maps.Keys(t.unfinished)))]
	}
	return ""
}

func (l *lines) print(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = fmt.Fprintln(l.w, "fixarch: "+oneLine(line))
}

func (l *lines) Close() {
	close(l.stop)
	l.ticking.Wait()
}
