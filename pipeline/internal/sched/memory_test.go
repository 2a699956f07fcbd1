package sched

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestTheBudgetFollowsTheLimitAndTheCores(t *testing.T) {
	for _, c := range []struct {
		limit int64
		cores int
		want  int64
	}{
		{math.MaxInt64, 1, 128 << 20},
		{math.MaxInt64, 2, 128 << 20},
		{math.MaxInt64, 10, 256 << 20},
		{150 << 20, 64, 50 << 20},
		{0, 2, 8 << 20},
	} {
		if got := sizeFor(c.limit, c.cores); got != c.want {
			t.Errorf("%d bytes and %d cores: got %d, want %d", c.limit, c.cores, got, c.want)
		}
	}
}

// grows reports whether a lease has got its bytes once nothing more can happen.
func grows(ctx context.Context, lease *Lease, bytes int64) func() bool {
	var grown atomic.Bool
	go func() { grown.Store(lease.Grow(ctx, bytes) == nil) }()
	return func() bool {
		synctest.Wait()
		return grown.Load()
	}
}

func TestOneLeaseAtATimeOverdraws(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(10)
		first, second, third := pool.Lease(nil), pool.Lease(nil), pool.Lease(nil)
		if !grows(t.Context(), first, 6)() || !grows(t.Context(), second, 100)() {
			t.Fatal("one that fits and one that does not should both go on")
		}
		thirdHasGrown := grows(t.Context(), third, 5)
		if thirdHasGrown() {
			t.Fatal("two leases overdraw")
		}
		first.ShrinkTo(5)
		if !thirdHasGrown() {
			t.Error("memory came back and was not lent again")
		}
	})
}

func TestADownloadThatHangsCannotKeepOthersWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, ended := NewPool(10), make(chan struct{})
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		hung := pool.Lease(make(chan struct{}))
		if !grows(ctx, hung, 10)() || grows(ctx, hung, 1)() {
			t.Fatal("the hung one should get all of the pool, and no more")
		}
		healthyHasGrown := grows(ctx, pool.Lease(ended), 5)
		if healthyHasGrown() {
			t.Fatal("it overdrew while its own download could still hang")
		}
		close(ended)
		if !healthyHasGrown() {
			t.Error("it waits for the hung one")
		}
	})
}

func TestLeasesThatGrowAtRandomAllEndWithinTheBound(t *testing.T) {
	const capacity, step, steps = 100, 20, 10
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(capacity)
		var inUse atomic.Int64
		var all sync.WaitGroup
		for seed := range uint64(50) {
			all.Go(func() {
				random, lease, own := rand.New(rand.NewPCG(seed, 0)), pool.Lease(nil), int64(0)
				for range steps {
					more := 1 + random.Int64N(step)
					if lease.Grow(t.Context(), more) != nil || inUse.Add(more) > capacity+step*steps {
						t.Errorf("%d bytes are in use", inUse.Load())
					}
					less := random.Int64N(own + more)
					own += more - less
					inUse.Add(-less)
					lease.ShrinkTo(own)
				}
				inUse.Add(-own)
				lease.Release()
			})
		}
		all.Wait()
		if pool.free != capacity || len(pool.overdrafts[""]) != 0 {
			t.Errorf("%d bytes are free, and %d leases overdraw", pool.free, len(pool.overdrafts[""]))
		}
	})
}

func TestAFileSystemThatCannotFitIsBuiltAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, finish := NewBudget(400), make(chan struct{})
		var running atomic.Int64
		start := func(ctx context.Context, bytes int64) (err *error) {
			err = new(error)
			go func() {
				*err = budget.Merging(ctx, bytes, func() {
					running.Add(bytes)
					<-finish
					running.Add(-bytes)
				})
			}()
			synctest.Wait()
			return err
		}
		for _, bytes := range []int64{40, 50, 1000, 1} {
			start(t.Context(), bytes)
		}
		ctx, stop := context.WithCancel(t.Context())
		stopped := start(ctx, 2)
		stop()
		for _, want := range [][2]int64{{90, 2}, {1000, 1}, {1, 1}} {
			synctest.Wait()
			if got := running.Load(); got != want[0] {
				t.Errorf("%d bytes are in use, want %d", got, want[0])
			}
			for range want[1] {
				finish <- struct{}{}
			}
		}
		if !errors.Is(*stopped, context.Canceled) {
			t.Errorf("one that was stopped while it waited: %v", *stopped)
		}
	})
}
