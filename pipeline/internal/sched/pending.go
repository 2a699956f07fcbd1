package sched

import (
	"cmp"
	"slices"
	"sync"
)

// Pending is work that is under way, and that other work must come after. Several are joined as slices are, and nil
// is no work.
type Pending []*started

type started struct {
	// nearEnd is closed before ended is, unless the work ends without having said so.
	nearEnd, ended chan struct{}
	err            error
}

// Start runs work beside the caller, who must wait for it. The work may call nearEnd before its last round trip.
func Start(work func(nearEnd func()) error) Pending {
	s := &started{nearEnd: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		s.err = work(sync.OnceFunc(func() { close(s.nearEnd) }))
	}()
	return Pending{s}
}

// Wait returns once all of the work has ended, with the earliest part's error.
func (p Pending) Wait() (err error) {
	for _, s := range p {
		<-s.ended
		err = cmp.Or(err, s.err)
	}
	return err
}

// WaitNearEnd returns once each part is near its end, or past it. Only Wait is sure to tell of a failure.
func (p Pending) WaitNearEnd() error {
	for _, s := range p {
		select {
		case <-s.nearEnd:
		case <-s.ended:
		}
		if s.hasEnded() && s.err != nil {
			return s.err
		}
	}
	return nil
}

// HasEnded reports whether Wait would return at once.
func (p Pending) HasEnded() bool {
	return !slices.ContainsFunc(p, func(s *started) bool { return !s.hasEnded() })
}

func (s *started) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}
