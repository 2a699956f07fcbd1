package sign

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// maxRounds bounds the tries at a tag that other publishers keep rewriting.
const maxRounds = 8

// tagWrite is a change to one of a digest's tags, and its place among the other writes.
type tagWrite struct {
	suffix string
	after  sched.Pending
	// written, if set, is called when only the look afterwards is left.
	written func()
}

// rewrite changes a tag that others may be changing too. Registries have no
// conditional write, so it looks again just before writing, and afterwards.
// next gives nil when the tag needs nothing more.
func (s *subjectWork) rewrite(
	ctx context.Context, write tagWrite, next func(current *image.Node) (*store.Manifest, error),
) error {
	tag := digesttag.Of(s.Subject.Digest, write.suffix)
	look := func() (digest.Digest, error) { return store.Lookup(ctx, s.To, tag) }
	for round := range maxRounds {
		var current *image.Node
		var err error
		// The look before writing shows if a new digest has the tag after all.
		if round > 0 || !s.isNew {
			current, err = attach.Open(ctx, s.To, tag)
		}
		if err != nil {
			return err
		}
		var seen digest.Digest
		if current != nil {
			seen = current.Digest
		}
		last := lastLook{after: write.after, look: look}
		var looking sync.WaitGroup
		// The blobs that next uploads take as many round trips as an index and its children.
		if s.isNew && !s.Arrival.HasEnded() {
			looking.Go(last.takeEarly)
		}
		wanted, err := next(current)
		looking.Wait()
		if err != nil || wanted == nil || wanted.Digest == seen {
			return err
		}
		latest, err := last.result()
		if err != nil {
			return err
		}
		if latest != seen {
			continue
		}
		if done, err := s.replace(ctx, write, seen, *wanted); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("the tag %s of %s does not keep what is written to it: "+
		"check for another publisher, and run again", tag, s.To.Name())
}

// replace writes a tag that held what was seen. It is not done if somebody else has written it meanwhile.
func (s *subjectWork) replace(
	ctx context.Context, write tagWrite, seen digest.Digest, wanted store.Manifest,
) (done bool, err error) {
	tag := digesttag.Of(s.Subject.Digest, write.suffix)
	err = s.Uploader.Manifest(ctx, s.To, tag, wanted)
	if write.written != nil {
		write.written()
	}
	now, lookErr := store.Lookup(ctx, s.To, tag)
	if errors.Is(lookErr, store.ErrWithheld) {
		return true, err
	}
	// An immutable tag refuses the second of two publishers, whose signature may be there all the same.
	if err != nil && (now == seen || now == "") {
		return false, err
	}
	return now == wanted.Digest, lookErr
}

// lastLook is the look at a tag just before it is written. It goes beside the last round trip of the work that the
// write waits for, which saves one.
type lastLook struct {
	after sched.Pending
	look  func() (digest.Digest, error)

	found digest.Digest
	err   error
	// freshUntil is zero unless there has been an early look.
	freshUntil time.Time
}

// takeEarly looks once the work is near its end. It does not if the work has ended, or if it has looked already.
func (l *lastLook) takeEarly() {
	if !l.freshUntil.IsZero() || l.after.WaitNearEnd() != nil || l.after.HasEnded() {
		return
	}
	asked := time.Now()
	l.found, l.err = l.look()
	// Half of the look's own time is half a round trip, unless it was queued or tried again. So that has a bound.
	const maxAge = 25 * time.Millisecond
	l.freshUntil = time.Now().Add(min(time.Since(asked)/2, maxAge))
}

// result returns once the work has ended. It looks again if that was much later than the early look, since another
// publisher may have written meanwhile.
func (l *lastLook) result() (digest.Digest, error) {
	l.takeEarly()
	if err := l.after.Wait(); err != nil {
		return "", err
	}
	if time.Now().After(l.freshUntil) {
		return l.look()
	}
	return l.found, l.err
}
