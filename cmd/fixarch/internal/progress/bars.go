package progress

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/fixarch/fixarch/pipeline"
)

const (
	maxBars  = 8
	barWidth = 12
)

// Bars draws the whole run and the first few images at work, and clears them at the end.
// It asks for the screen's width each time that it draws.
func Bars(w io.Writer, width func() int) Display {
	return &bars{tally: newTally(), w: w, width: width, shown: map[int]*mpb.Bar{}}
}

type bars struct {
	*tally
	w     io.Writer
	width func() int

	drawing sync.Mutex
	// screen is made once work begins, so that a password prompt before that is left alone.
	screen *mpb.Progress
	total  *mpb.Bar
	shown  map[int]*mpb.Bar
	closed bool
}

// newBar makes a bar with a fixed scale, since the work to do grows as a run goes on.
func (b *bars) newBar(caption func() string) *mpb.Bar {
	style := mpb.BarStyle().Lbound("").Filler("━").Tip("━").Padding("─").Rbound("")
	bar := b.screen.New(0, style, mpb.BarWidth(barWidth), mpb.AppendDecorators(
		decor.Any(func(decor.Statistics) string { return runewidth.Truncate(caption(), b.room(), "…") })))
	bar.SetTotal(scale, false)
	return bar
}

const scale = 1000

// room is what a bar and the spaces around it leave of a line.
func (b *bars) room() int { return max(cmp.Or(b.width(), 80)-barWidth-3, 1) }

func (b *bars) Show(e pipeline.Event) {
	now, active := b.add(e)
	b.drawing.Lock()
	defer b.drawing.Unlock()
	if b.closed || e.Kind == pipeline.Queued {
		return
	}
	if b.screen == nil {
		b.screen = mpb.New(mpb.WithOutput(b.w), mpb.WithRefreshRate(100*time.Millisecond))
		b.total = b.newBar(b.summary)
	}
	switch bar := b.shown[e.Job]; {
	case e.Kind == pipeline.Notice:
		_, _ = fmt.Fprintln(b.screen, oneLine(e.Text))
	case e.Kind == pipeline.Finished:
		delete(b.shown, e.Job)
		if bar != nil {
			bar.Abort(true)
		}
		b.total.SetCurrent(b.doneShare())
	case active && bar != nil:
		bar.SetCurrent(scale * now.received / max(now.expected, 1))
	case active && len(b.shown) < maxBars:
		b.shown[e.Job] = b.newBar(func() string { return b.caption(e.Job, b.room()) })
	}
}

func (t *tally) doneShare() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int64(scale * len(t.finished) / max(t.queued, 1))
}

// caption is an image's name and step. Names get the room of the longest, less what a short step needs.
func (t *tally) caption(job, room int) string {
	const minStepWidth = 20
	t.mu.Lock()
	defer t.mu.Unlock()
	name := oneLine(t.active[job].image)
	nameWidth := min(t.longestName, max(room-minStepWidth, room/2))
	if over := runewidth.StringWidth(name) - nameWidth; over > 0 {
		name = runewidth.TruncateLeft(name, over+1, "…")
	}
	return runewidth.FillRight(name, nameWidth) + "  " + oneLine(t.active[job].step)
}

func (b *bars) Close() {
	b.drawing.Lock()
	defer b.drawing.Unlock()
	b.closed = true
	if b.screen == nil {
		return
	}
	for _, bar := range b.shown {
		bar.Abort(true)
	}
	b.total.Abort(true)
	b.screen.Wait()
}
