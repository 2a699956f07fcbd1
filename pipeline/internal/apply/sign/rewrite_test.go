package sign

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

const roundTrip = 40 * time.Millisecond

// movingTag holds another digest at each look.
type movingTag struct {
	store.Writer
	looks int
}

func (m *movingTag) Resolve(context.Context, string) (digest.Digest, error) {
	time.Sleep(roundTrip)
	m.looks++
	return []digest.Digest{"early", "late"}[m.looks-1], nil
}

func TestAnEarlyLookStandsOnlyIfTheWriteFollowsAtOnce(t *testing.T) {
	for wait, want := range map[time.Duration]digest.Digest{
		0: "early", roundTrip: "early", roundTrip * 3 / 2: "early", roundTrip*3/2 + 1: "late", time.Minute: "late",
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &subjectWork{Job: Job{To: &movingTag{}}}
			early := s.lookEarly(t.Context(), "tag", Wait{Nearly: func() error { return nil }})
			time.Sleep(wait)
			if got, err := s.holdsNow(t.Context(), "tag", early); got != want || err != nil {
				t.Errorf("after a wait of %s: got %q and %v, want %q", wait, got, err, want)
			}
		})
	}
}
