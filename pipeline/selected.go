package pipeline

import (
	"maps"
	"path"
	"slices"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/lock"
)

// This file keeps a selector's choice in the lock, for commands that do not ask upstream.

// selectedNames lists the entries that came from an image's repository. The lock
// leaves hosts out, so only their names tell two sources with one path apart.
func (r *run) selectedNames(entries map[string]lock.Entry, image *config.Image) (names []string) {
	own := r.config.Repositories(image)
	for name, entry := range entries {
		under, _ := config.SplitName(name)
		if r.config.Flatten { // an archive's lock may have nested names
			under = path.Base(under)
		}
		if repository, _ := config.SplitName(entry.Source); repository == r.lockedSource(image.Source) && slices.Contains(own, under) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (r *run) lockedTags(in *lock.File, image *config.Image) (tags []string) {
	for _, name := range r.selectedNames(in.Names, image) {
		_, tag := config.SplitName(in.Names[name].Source)
		tags = append(append(tags, tag), in.Names[name].Unpublished...)
	}
	return tags
}

// recordUnpublished notes the chosen tags that have no entry, so that they are missed later.
func (r *run) recordUnpublished() {
	entries := maps.Clone(r.lock.Names)
	maps.Copy(entries, r.entries)
	unpublished := map[*config.Image][]string{}
	for _, j := range where(r.jobs, func(j *job) bool { return j.Image.Tags.IsSelector() && len(j.names) > 0 }) {
		tags, seen := unpublished[j.Image]
		if !seen && len(r.Only) > 0 { // the run has not seen them all
			tags = r.lockedTags(r.lock, j.Image)
		}
		if j.result.Status == Faulty || j.result.Status == Failed {
			tags = append(tags, j.Source.Tag)
		}
		unpublished[j.Image] = tags
	}
	for image, tags := range unpublished {
		names := r.selectedNames(entries, image)
		for _, name := range names {
			_, published := config.SplitName(entries[name].Source)
			tags = slices.DeleteFunc(tags, func(tag string) bool { return tag == published })
		}
		for _, name := range names {
			entry := entries[name]
			entry.Unpublished, tags = slices.Compact(slices.Sorted(slices.Values(tags))), nil
			r.entries[name] = entry
		}
	}
}
