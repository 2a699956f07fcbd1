package progress

import (
	"io"
	"testing"

	"github.com/fixarch/fixarch/pipeline"
)

func TestACaptionUsesTheRoomThatThereIs(t *testing.T) {
	const long = "ghcr.example/open-telemetry/opentelemetry-collector-contrib:0.118.0"
	tally := newTally()
	for job, image := range []string{long, "app:1"} {
		tally.add(pipeline.Event{Kind: pipeline.Queued, Job: job, Image: image})
		tally.add(pipeline.Event{Kind: pipeline.Step, Job: job, Image: image, Text: "signing"})
	}
	for room, want := range map[int]string{
		185: long + "  signing",
		65:  "…etry/opentelemetry-collector-contrib:0.118.0  signing",
	} {
		if got := tally.caption(0, room); got != want {
			t.Errorf("in %d columns: got %q, want %q", room, got, want)
		}
		if short := tally.caption(1, room); len(short) != len([]rune(want)) {
			t.Errorf("in %d columns the steps do not line up: %q", room, short)
		}
	}
}

func TestALineNamesTheImageThatHasNotAnsweredYet(t *testing.T) {
	tally := newTally()
	tally.add(pipeline.Event{Kind: pipeline.Queued, Job: 0, Image: "quick:1"})
	tally.add(pipeline.Event{Kind: pipeline.Queued, Job: 1, Image: "silent:1"})
	tally.add(pipeline.Event{Kind: pipeline.Finished, Job: 0})
	if got, want := tally.summary()+tally.oldest(), "1 of 2 images done; waiting for silent:1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// With --locked the images are queued before the key's password is asked for.
func TestNothingIsDrawnUntilWorkBegins(t *testing.T) {
	display := Bars(io.Discard, func() int { return 80 }).(*bars)
	defer display.Close()
	for _, kind := range []pipeline.EventKind{pipeline.Queued, pipeline.Step} {
		display.Show(pipeline.Event{Kind: kind, Image: "app:1"})
		if draws := display.screen != nil; draws != (kind == pipeline.Step) {
			t.Errorf("after %v, drawing is %t", kind, draws)
		}
	}
}
