package registry

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// listingOneReferrer gives a site the referrers API, behind a fault.
func (s *site) listingOneReferrer(fault rig.Hook) {
	list := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = fmt.Fprintf(w, `{"schemaVersion":2,"manifests":[{"digest":%q}]}`, s.layer.Digest)
	}
	s.SetHook(fake.On("/referrers/", fake.Chain(fault, list)))
}

func TestARefusedListOfReferrersIsAnErrorWhereOthersAreListed(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed} {
		s := newSite(t, Options{})
		s.listingOneReferrer(fake.On(s.image.Digest.String(), fake.Status(status)))
		_, err := s.reader().Referrers(t.Context(), s.image.Digest)
		if errors.Is(err, store.ErrNoReferrersAPI) || !strings.Contains(fmt.Sprint(err), "refuses those of") {
			t.Errorf("for %d: %v", status, err)
		}
	}
}

func TestAListOfReferrersThatIsRefusedOnceIsAskedForAgain(t *testing.T) {
	s := newSite(t, Options{})
	s.listingOneReferrer(fake.First(1, fake.Status(http.StatusForbidden)))
	equal(s, "referrers", len(fixture.Must(s.reader().Referrers(t.Context(), s.image.Digest))), 1)
}

func TestAManifestThatIsNotThereHasNoReferrersEvenIfTheyAreRefused(t *testing.T) {
	s := newSite(t, Options{})
	missing := digest.FromString("missing")
	s.listingOneReferrer(fake.On(missing.String(), fake.Status(http.StatusBadRequest)))
	equal(s, "referrers", len(fixture.Must(s.reader().Referrers(t.Context(), missing))), 0)
}

func TestARepositoryThatRefusesEveryListOfReferrersLacksTheAPIAndIsProbedOnce(t *testing.T) {
	const lists = 3
	for status, probes := range map[int]int{http.StatusNotFound: 0, http.StatusBadRequest: 1} {
		s := newSite(t, Options{})
		s.listingOneReferrer(fake.Status(status))
		for range lists {
			_, err := s.reader().Referrers(t.Context(), s.image.Digest)
			equal(s, "lacks the API", errors.Is(err, store.ErrNoReferrersAPI), true)
		}
		equal(s, "requests", s.count("/referrers/"), lists+probes)
	}
}
