package store

import (
	"errors"
	"io"
)

// ErrYielded ends the reading of a download that has fallen silent, so that others can have what the reader holds.
// The content may be opened again, and then comes without such a pause.
var ErrYielded = errors.New("the download fell silent")

// Follower is content that is read while it is downloaded.
type Follower interface {
	// YieldIf makes Read fail with ErrYielded if it waits for a silent download while needed is true.
	YieldIf(needed func() bool)
}

// YieldIf does nothing to content that never keeps its reader waiting.
func YieldIf(body io.Reader, needed func() bool) {
	if follower, ok := body.(Follower); ok {
		follower.YieldIf(needed)
	}
}

// RetryYielded repeats a write that gave way.
func RetryYielded(write func() error) error {
	for {
		if err := write(); !errors.Is(err, ErrYielded) {
			return err
		}
	}
}
