package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/selector"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// selection is what one selector chose.
type selection struct {
	tags []string
	// deleted are the tags that it had chosen, that the mirror has, and that upstream has no more.
	deleted []string
	// upstreamHas counts the repository's tags, if they were listed.
	upstreamHas int
	err         error
}

func (s selection) notes(source config.Reference) (notes []string) {
	if len(s.tags) > 0 {
		notes = append(notes, fmt.Sprintf("The selector for %s chose %s.", source, strings.Join(s.tags, ", ")))
	}
	if len(s.deleted) > 0 {
		notes = append(notes, fmt.Sprintf("Upstream has deleted %s from %s, which the selector had chosen. "+
			"The mirror keeps its copy until higher tags replace it, or the entry excludes it.",
			someOf(s.deleted), source))
	}
	return notes
}

func (r Resolver) selectAll(
	ctx context.Context, selectors []*config.Image, from catalogues, s Selection,
) map[*config.Image]selection {
	found, known := make([]selection, len(selectors)), r.originsOf(r.Lock.Names)
	_ = sched.Each(selectors, func(i int, image *config.Image) error {
		if image.IsMember() {
			found[i] = r.selectInMember(ctx, image, from[keyOf(image)], known)
		} else {
			found[i] = r.selectTags(ctx, image, s, known)
		}
		return nil
	})
	chosen := map[*config.Image]selection{}
	for i, image := range selectors {
		chosen[image] = found[i]
	}
	return chosen
}

func (r Resolver) selectTags(ctx context.Context, image *config.Image, s Selection, known origins) selection {
	if r.Planned != nil {
		if chosen := r.Planned.Tags(image); len(chosen) > 0 {
			return selection{tags: chosen}
		}
		return selection{err: fault.Refuse("the plan has no tag for the selector; plan again, and review that")}
	}
	if s.FromLock {
		if chosen := image.Tags.Select(known.lockedTags(image)); len(chosen) > 0 {
			return selection{tags: chosen}
		}
	}
	if r.Locked {
		return selection{err: fmt.Errorf("%s has no tag for the selector on line %d: publish once without --locked",
			s.LockFile, image.Line)}
	}
	tags, err := r.Readers.Source(image.Source).Tags(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return selection{err: noSuchSource(err)}
	}
	if err != nil {
		return selection{err: err}
	}
	chosen := r.selectAmong(tags, image, known)
	if chosen.err == nil && len(chosen.tags) == 0 {
		chosen.err = fault.Refuse(
			"the selector matches none of the repository's %d tags: widen semver or match, or narrow exclude",
			chosen.upstreamHas)
	}
	return chosen
}

// selectAmong chooses from upstream's tags.
func (r Resolver) selectAmong(tags []string, image *config.Image, known origins) selection {
	if image.Source.Host == r.Config.Mirror.Host {
		tags = filter.Without(tags, func(tag string) bool {
			return originalTag.MatchString(tag) || historyTag.MatchString(tag)
		})
	}
	found := selection{upstreamHas: len(tags)}
	sorted := slices.Sorted(slices.Values(tags))
	found.deleted = filter.Without(image.Tags.Select(known.publishedTags(image)), func(tag string) bool {
		_, exists := slices.BinarySearch(sorted, tag)
		return exists
	})
	chosen, err := selector.Selector(image.Tags).Choose(tags)
	if err != nil {
		found.err = fault.Refuse("%w", err)
		return found
	}
	found.tags = chosen
	return found
}
