package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// confirmMissing asks a registry again for the listed tags and the manifests that seemed missing. One wrong 404, from a
// gateway or from storage that lags, would let go of what is needed under them.
func confirmMissing(
	ctx context.Context, from store.Reader, observed plan.Observed, listed []string, stale []digest.Digest,
) error {
	unanswered := filter.Where(listed, func(tag string) bool { return observed.Tags[tag] == "" })
	isGone := func(d digest.Digest) bool { return observed.Graph[d].Gone }
	gone := filter.Where(slices.Sorted(maps.Keys(observed.Graph)), isGone)
	if from.Name().Host == "" || len(unanswered)+len(gone) == 0 {
		return nil
	}
	// The second answers would be worth nothing while a fault lasts.
	if _, err := from.Tags(ctx); err != nil {
		return err
	}
	found, err := lookUpAll(ctx, from, unanswered)
	if err != nil {
		return err
	}
	for i, tag := range unanswered {
		if found[i] != "" {
			return contradiction(from, tag)
		}
	}
	again := image.Graph{}
	if err := again.ReadGuessed(ctx, from, gone); err != nil {
		return err
	}
	for _, d := range gone {
		if !again[d].Gone {
			return contradiction(from, d.String())
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(observed.Tags)) {
		if d := observed.Tags[tag]; isGone(d) && !slices.Contains(stale, d) {
			return fmt.Errorf("%s has no manifest, so it is not known what it needs; "+
				"if the next run says the same, push that tag again or delete it", store.Tagged(from.Name(), tag))
		}
	}
	return nil
}

func contradiction(from store.Reader, ref string) error {
	return fmt.Errorf("%s first said that %s is missing, and then showed it; run again, and check any proxy in between",
		from.Name(), ref)
}
