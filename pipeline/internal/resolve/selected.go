package resolve

import (
	"maps"
	"path"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
)

// selectedNames lists the entries that came from an image's repository. The lock
// leaves hosts out, so only their names tell two sources with one path apart.
func (r Resolver) selectedNames(entries map[string]lock.Entry, image *config.Image) (names []string) {
	own, source := r.Config.Repositories(image), r.LockedSource(image.Source)
	for name, entry := range entries {
		under, _ := config.SplitName(name)
		if r.Config.Flatten { // an archive's lock may have nested names
			under = path.Base(under)
		}
		repository, _ := config.SplitName(entry.Latest().Source)
		if repository == source && slices.Contains(own, under) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// publishedTags lists the source's tags from which a selector's entries came.
func (r Resolver) publishedTags(entries map[string]lock.Entry, image *config.Image) []string {
	return filter.Map(r.selectedNames(entries, image), func(name string) string {
		_, tag := config.SplitName(entries[name].Latest().Source)
		return tag
	})
}

// LockedTags lists the tags that a lock knows for a selector, published or not. They spare a look upstream.
func (r Resolver) LockedTags(in *lock.File, image *config.Image) (tags []string) {
	for _, name := range r.selectedNames(in.Names, image) {
		_, tag := config.SplitName(in.Names[name].Latest().Source)
		tags = append(append(tags, tag), in.Names[name].Unpublished...)
	}
	return tags
}

// ListedNames gives the config's settings by name, and contacts nobody: selectors choose among a lock's tags.
func (r Resolver) ListedNames(in *lock.File) (map[string]config.Target, error) {
	return r.targetsByName(r.SelectedIn(in))
}

// SelectedIn gives what each selector chooses among a lock's tags.
func (r Resolver) SelectedIn(in *lock.File) map[*config.Image][]string {
	selected := map[*config.Image][]string{}
	for i := range r.Config.Images {
		if image := &r.Config.Images[i]; image.Tags.IsSelector() {
			selected[image] = image.Tags.Select(filter.SortedSet(r.LockedTags(in, image)))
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
	unpublished := map[*config.Image][]string{}
	for _, attempt := range attempts {
		image := attempt.Target.Image
		if !image.Tags.IsSelector() {
			continue
		}
		tags, seen := unpublished[image]
		if !seen && partial {
			tags = r.LockedTags(r.Lock, image)
		}
		if attempt.Failed {
			tags = append(tags, attempt.Target.Source.Tag)
		}
		unpublished[image] = tags
	}
	all, updated := maps.Clone(r.Lock.Names), maps.Clone(fresh)
	maps.Copy(all, fresh)
	for image, tags := range unpublished {
		names := r.selectedNames(all, image)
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
