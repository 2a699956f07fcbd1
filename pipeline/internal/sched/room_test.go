package sched

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// enter asks for room, and reports whether it has been given so far.
func enter(t *testing.T, room *Room, host string, weight int64) (isIn func() bool) {
	var in atomic.Bool
	go func() {
		_, err := room.Acquire(t.Context(), host, weight)
		in.Store(err == nil)
	}()
	synctest.Wait()
	return func() bool {
		time.Sleep(time.Second) // the bubble's clock
		return in.Load()
	}
}

func TestAStalledHostKeepsOnlyItsOwnWorkWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stalled atomic.Bool
		room := NewRoom(2, func(host string) bool { return host == "hung" && stalled.Load() })
		enter(t, room, "hung", 5)
		own, first, second := enter(t, room, "hung", 1), enter(t, room, "healthy", 2), enter(t, room, "healthy", 1)
		if first() {
			t.Error("a host that is only busy was passed")
		}
		stalled.Store(true)
		if !first() || second() || own() {
			t.Errorf("in: the healthy host %v and %v, the hung one %v", first(), second(), own())
		}
	})
}

func TestTheHostThatHoldsLeastIsServedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := NewRoom(2, func(string) bool { return false })
		release, _ := room.Acquire(t.Context(), "busy", 1)
		enter(t, room, "busy", 1)
		busy, other := enter(t, room, "busy", 1), enter(t, room, "other", 1)
		release()
		if busy() || !other() {
			t.Errorf("in: the busy host %v, the other %v", busy(), other())
		}
	})
}

func TestRecentForgetsItsOldestValues(t *testing.T) {
	var recent Recent[int, int]
	var computed int
	for _, key := range []int{1, 2, 1, 3, 2, 1} {
		_, _ = recent.Do(t.Context(), key, func() (int, int, error) {
			computed++
			return key, recentBytes / 3, nil
		})
	}
	if computed != 4 {
		t.Errorf("%d values were computed, want 1, 2, 3 and then 1 again", computed)
	}
}
