package sched

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// timed is work that is near its end after one time, if at all, and ends after another. The clock is a bubble's.
func timed(near, end time.Duration, err error) Pending {
	return Start(func(nearEnd func()) error {
		if near > 0 {
			time.AfterFunc(near, nearEnd)
		}
		time.Sleep(end)
		return err
	})
}

func TestPendingWorkIsNearItsEndOnceEveryPartIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		work := slices.Concat(timed(time.Second, 5*time.Second, nil), nil, timed(0, 2*time.Second, nil))
		if err := work.WaitNearEnd(); err != nil || time.Since(start) != 2*time.Second || work.HasEnded() {
			t.Errorf("near its end after %v: %v, and has ended: %v", time.Since(start), err, work.HasEnded())
		}
		if err := work.Wait(); err != nil || time.Since(start) != 5*time.Second || !work.HasEnded() {
			t.Errorf("ended after %v: %v, and has ended: %v", time.Since(start), err, work.HasEnded())
		}
	})
}

func TestPendingWorkIsWaitedForAfterAFailureAndGivesTheEarliestPartsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		slow, quick := errors.New("slow"), errors.New("quick")
		work := slices.Concat(
			timed(time.Second, 3*time.Second, slow), timed(0, 2*time.Second, quick), timed(0, 4*time.Second, nil),
		)
		if err := work.WaitNearEnd(); !errors.Is(err, quick) {
			t.Errorf("near its end: %v", err)
		}
		if err := work.Wait(); !errors.Is(err, slow) || time.Since(start) != 4*time.Second {
			t.Errorf("ended after %v: %v", time.Since(start), err)
		}
	})
}
