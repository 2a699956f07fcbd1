package sign

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// maxRounds bounds the tries at a tag that other publishers keep rewriting.
const maxRounds = 8

// turn is a write's place among others.
type turn struct {
	after Wait
	// written, if set, is called after each write, before the look that confirms it.
	written func()
}

// rewrite changes a tag that others may be changing too. Registries have no
// conditional write, so it looks again just before writing, and afterwards.
// next gives nil when the tag needs nothing more.
func (s *subjectWork) rewrite(
	ctx context.Context, suffix string, turn turn, next func(current *image.Node) (*store.Manifest, error),
) error {
	ctx, stopLooking := context.WithCancel(ctx)
	defer stopLooking()
	tag := digesttag.Of(s.Subject.Digest, suffix)
	for round := range maxRounds {
		var current *image.Node
		var early <-chan look
		var err error
		// The look before writing shows if a new digest has the tag after all.
		if round == 0 && s.isNew {
			early = s.lookEarly(ctx, tag, turn.after)
		} else if current, err = attach.Open(ctx, s.To, tag); err != nil {
			return err
		}
		var seen digest.Digest
		if current != nil {
			seen = current.Digest
		}
		wanted, err := next(current)
		if err != nil || wanted == nil || wanted.Digest == seen {
			return err
		}
		if err := turn.after.done(); err != nil {
			return err
		}
		latest, err := s.holdsNow(ctx, tag, early)
		if err != nil {
			return err
		}
		if latest != seen {
			continue
		}
		if done, err := s.replace(ctx, tag, seen, *wanted, turn); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("the tag %s of %s does not keep what is written to it: "+
		"check for another publisher, and run again", tag, s.To.Name())
}

// replace writes a tag that holds what was seen. It is not done if somebody else has written it meanwhile.
func (s *subjectWork) replace(
	ctx context.Context, tag string, seen digest.Digest, wanted store.Manifest, turn turn,
) (done bool, err error) {
	err = s.Uploader.Manifest(ctx, s.To, tag, wanted)
	if turn.written != nil {
		turn.written()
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

// look is what a tag held.
type look struct {
	held            digest.Digest
	asked, answered time.Time
}

// isFresh allows a look half the time that it took. Another publisher's write after it would be lost, and the longer
// the gap, the likelier that publisher is to have confirmed its write already.
func (l look) isFresh(now time.Time) bool { return now.Sub(l.answered) <= l.answered.Sub(l.asked)/2 }

// lookEarly looks at a tag during the last round trip of what its write waits for. It gives nil if that cannot be
// told, and a channel that is closed empty if the look fails.
func (s *subjectWork) lookEarly(ctx context.Context, tag string, after Wait) <-chan look {
	if after.Nearly == nil {
		return nil
	}
	result := make(chan look, 1)
	go func() {
		defer close(result)
		if after.Nearly() != nil {
			return
		}
		asked := time.Now()
		if held, err := store.Lookup(ctx, s.To, tag); err == nil {
			result <- look{held, asked, time.Now()}
		}
	}()
	return result
}

// holdsNow takes the early look if that is still fresh, and otherwise looks itself.
func (s *subjectWork) holdsNow(ctx context.Context, tag string, early <-chan look) (digest.Digest, error) {
	if early != nil {
		if l, ok := <-early; ok && l.isFresh(time.Now()) {
			return l.held, nil
		}
	}
	return store.Lookup(ctx, s.To, tag)
}
