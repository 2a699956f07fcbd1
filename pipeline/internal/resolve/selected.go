package resolve

import (
	"maps"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
)

// ListedNames gives the config's settings by name, and contacts nobody: selectors choose among a lock's tags.
func (r Resolver) ListedNames(in *lock.File) (map[string]config.Target, error) {
	return r.targetsByName(r.SelectedIn(in))
}

// SelectedIn gives what each selector chooses among a lock's tags.
func (r Resolver) SelectedIn(in *lock.File) map[*config.Image][]string {
	selected, known := map[*config.Image][]string{}, r.originsOf(in.Names)
	for i := range r.Config.Images {
		if image := &r.Config.Images[i]; image.Tags.IsSelector() {
			selected[image] = image.Tags.Select(filter.SortedSet(known.lockedTags(image)))
			if image.IsMember() && selected[image] == nil {
				selected[image] = []string{} // as in selectInMember
			}
		}
	}
	return selected
}

func (r Resolver) targetsByName(selected map[*config.Image][]string) (map[string]config.Target, error) {
	targets, err := r.Config.Targets(selected)
	byName := map[string]config.Target{}
	for _, target := range targets {
		for _, name := range target.Names {
			byName[name] = target
		}
	}
	return byName, err
}

// Attempt is how a target's publication ended.
type Attempt struct {
	Target config.Target
	Failed bool
}

// WithUnpublished adds to a run's new lock entries the tags that selectors chose and that
// have no entry, so that they are missed later. A partial run has not seen every tag.
func (r Resolver) WithUnpublished(fresh map[string]lock.Entry, attempts []Attempt, partial bool) map[string]lock.Entry {
	unpublished, before := map[*config.Image][]string{}, r.originsOf(r.Lock.Names)
	for _, attempt := range attempts {
		image := attempt.Target.Image
		if !image.Tags.IsSelector() {
			continue
		}
		tags, seen := unpublished[image]
		if !seen && partial {
			tags = before.lockedTags(image)
		}
		if attempt.Failed {
			tags = append(tags, attempt.Target.Source.Tag)
		}
		unpublished[image] = tags
	}
	all, updated := maps.Clone(r.Lock.Names), maps.Clone(fresh)
	maps.Copy(all, fresh)
	after := r.originsOf(all)
	for image, tags := range unpublished {
		names := after.names(image)
		for _, name := range names {
			_, published := config.SplitName(all[name].Latest().Source)
			tags = slices.DeleteFunc(tags, func(tag string) bool { return tag == published })
		}
		// The first entry has them all.
		for _, name := range names {
			entry := all[name]
			entry.Unpublished = filter.SortedSet(tags)
			tags = nil
			updated[name] = entry
		}
	}
	return updated
}
