package prune

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// KeepList is what pods still ask for. It errs towards yes: a pod may name an image as upstream does, as a mirror
// does, or by a digest.
type KeepList struct {
	// tags have the last part of the repository, and the tag.
	tags    map[string]bool
	digests map[digest.Digest]bool
}

// NewKeepList takes references with a tag, a digest or both.
func NewKeepList(refs []config.Reference) KeepList {
	k := KeepList{map[string]bool{}, map[digest.Digest]bool{}}
	for _, ref := range refs {
		if ref.Digest != "" {
			k.digests[ref.Digest] = true
		} else {
			ref.Tag = cmp.Or(ref.Tag, "latest")
		}
		k.tags[path.Base(ref.Repository)+":"+ref.Tag] = true
	}
	return k
}

// Digests lists those that it has.
func (k KeepList) Digests() []digest.Digest { return slices.Collect(maps.Keys(k.digests)) }

func (k KeepList) hasTag(repository, tag string) bool { return k.tags[repository+":"+tag] }

// names reports whether it has a name, its source, or any digest that it has had.
func (k KeepList) names(stale resolve.Stale) bool {
	return slices.ContainsFunc(stale.Entry.Timeline(), func(entry lock.Entry) bool {
		isKept := func(p lock.Platform) bool { return k.digests[p.Digest] }
		return k.tags[path.Base(stale.Name)] || k.tags[path.Base(entry.Source)] ||
			k.digests[entry.Digest] || k.digests[entry.SourceDigest] || slices.ContainsFunc(entry.Platforms, isKept)
	})
}
