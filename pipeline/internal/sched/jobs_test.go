package sched

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
)

// gauge counts work in progress.
type gauge struct {
	mu             sync.Mutex
	now, max, done int
}

func (g *gauge) work(d time.Duration) {
	g.mu.Lock()
	g.now++
	g.max = max(g.max, g.now)
	g.mu.Unlock()
	time.Sleep(d)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now--
	g.done++
}

func neverStalled(string) bool { return false }

func TestWorkWithinWorkSharesOneBound(t *testing.T) {
	for _, slots := range []int{1, 2, 7} {
		for _, outer := range []int{1, 3, 20} {
			synctest.Test(t, func(t *testing.T) {
				room, random := NewRoom(int64(slots), neverStalled), rand.New(rand.NewPCG(1, 2))
				var g gauge
				var times []time.Duration
				for range 5 {
					times = append(times, time.Duration(1+random.IntN(100)))
				}
				Jobs(room, make([]int, outer), nil, func(int, int) {
					Spread(room, "source", make([]int, 4), func(int) { Spread(room, "mirror", times, g.work) })
				})
				if g.max != slots || g.done != outer*20 || len(room.held) > 0 {
					t.Errorf("%d slots, %d jobs: %d at once, %d done, %v still held", slots, outer, g.max, g.done, room.held)
				}
			})
		}
	}
}

func TestOneSlowPartKeepsOnlyOneSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room, start := NewRoom(2, neverStalled), time.Now()
		release := fixture.Must(room.Acquire(t.Context(), "", 1))
		var other sync.WaitGroup
		other.Go(func() {
			time.Sleep(time.Millisecond)
			Jobs(room, []int{0}, nil, func(int, int) {
				if waited := time.Since(start); waited != time.Second {
					t.Errorf("the next job began after %s", waited)
				}
			})
		})
		Spread(room, "", []time.Duration{time.Second, time.Hour}, time.Sleep)
		release()
		other.Wait()
	})
}

func TestAPanicInOnceLetsTheNextCallerTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var once Once[string, int]
		go func() {
			defer func() { _ = recover() }()
			_, _ = once.Do(t.Context(), "key", func() (int, error) {
				time.Sleep(time.Second)
				panic("a bug")
			})
		}()
		synctest.Wait()
		if got, err := once.Do(t.Context(), "key", func() (int, error) { return 7, nil }); got != 7 || err != nil {
			t.Errorf("got %d and %v", got, err)
		}
	})
}
