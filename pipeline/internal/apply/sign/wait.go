package sign

import "cmp"

// Wait is work that must end before a write. The zero value is work that has ended.
type Wait struct {
	// Nearly returns once the work is down to its last round trip, or has ended. Done returns once it has ended.
	Nearly, Done func() error
}

func (w Wait) isPending() bool { return w.Done != nil }

func (w Wait) nearly() error {
	if w.Nearly == nil {
		return nil
	}
	return w.Nearly()
}

func (w Wait) done() error {
	if w.Done == nil {
		return nil
	}
	return w.Done()
}

// and waits for both. Unless one of them can say when it is nearly done, neither can the result.
func (w Wait) and(other Wait) Wait {
	both := Wait{Done: func() error { return cmp.Or(w.done(), other.done()) }}
	if w.Nearly != nil || other.Nearly != nil {
		both.Nearly = func() error { return cmp.Or(w.nearly(), other.nearly()) }
	}
	return both
}
