package resolve

import (
	"context"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/platforms"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Mirror is a mirror as the stages that only read see it.
type Mirror struct {
	Address config.Mirror
	// Open gives a reader of one of its repositories.
	Open func(config.Reference) store.Reader
}

// Tag is one of an image's names on one mirror.
type Tag struct {
	// Name is "repository:tag", as the lock has it.
	Name   string
	Mirror config.Mirror
	Ref    config.Reference
	Reader store.Reader
	// Current is the digest that the tag held when it was looked up, or "".
	Current digest.Digest
	// Assumed means that the mirror refused to say, and Current is "" because the repository may not exist yet.
	Assumed bool
	// Source is set if the digest to serve may come from another source than the image has now.
	Source config.Reference
	// Locked is the lock's entry for the name. Its Digest is "" if there is none.
	Locked lock.Entry
	// Overwrite is false for a tag that never moves once it exists.
	Overwrite bool
}

// Movable reports whether the tag may be given a new digest.
func (t Tag) Movable() bool { return t.Current == "" || t.Overwrite }

// InLock reports whether the lock has the name.
func (t Tag) InLock() bool { return t.Locked.Digest != "" }

// HasForeignLayers reports whether the mirror should hold the tag's layers that have urls. A digest from an earlier
// source, and one that was imported, has them only if it had them from the start.
func (t Tag) HasForeignLayers(cfg *config.Config) bool {
	if cfg.Imported || cfg.CopiesForeignLayers() && t.Source != (config.Reference{}) {
		return t.Locked.ForeignLayers
	}
	return cfg.CopiesForeignLayers()
}

// LockedPlatforms are those that the lock says the name serves.
func (t Tag) LockedPlatforms() (served []platforms.Platform) {
	for _, p := range t.Locked.Platforms {
		if platform, err := platforms.Parse(p.Platform); err == nil && p.Digest != "" {
			served = append(served, platform)
		}
	}
	return served
}

// Tags lists a target's names on a mirror, and contacts nobody.
func (r Resolver) Tags(target config.Target, mirror Mirror) []Tag {
	tags := make([]Tag, len(target.Names))
	for i, name := range target.Names {
		ref := mirror.Address.At(name)
		tags[i] = Tag{
			Name: name, Mirror: mirror.Address, Ref: ref, Reader: mirror.Open(ref), Locked: r.Lock.Names[name],
			Overwrite: target.Image.Overwrite == nil || *target.Image.Overwrite,
		}
	}
	return tags
}

// LookUp gives the tags with their current digests.
func LookUp(ctx context.Context, tags []Tag) ([]Tag, error) {
	return sched.Map(tags, func(t Tag) (_ Tag, err error) {
		t.Current, err = store.Lookup(ctx, t.Reader, t.Ref.Tag)
		return t, err
	})
}

// LookUpToWrite is LookUp for a command that would create the repositories, and so may assume that they are missing.
func LookUpToWrite(ctx context.Context, tags []Tag) ([]Tag, error) {
	return sched.Map(tags, func(t Tag) (_ Tag, err error) {
		t.Current, t.Assumed, err = store.LookupOrAssume(ctx, t.Reader, t.Ref.Tag)
		return t, err
	})
}

// Assumptions tells of the repositories that were taken to be missing.
func Assumptions(tags []Tag) (notes []string) {
	for _, repository := range Repositories(filter.Where(tags, func(t Tag) bool { return t.Assumed })) {
		notes = append(notes, fmt.Sprintf("%s refuses to say what the image's repository holds, as some registries "+
			"do before the first push, so it is taken to be missing. If it exists, the account may not read it.",
			repository.Host))
	}
	return slices.Compact(notes)
}

// ByRepository groups one mirror's tags, in order.
func ByRepository(tags []Tag) [][]Tag {
	return filter.GroupBy(tags, func(t Tag) string { return t.Ref.Repository })
}

// Repositories has one reference for each repository that the tags are in.
func Repositories(tags []Tag) (repositories []config.Reference) {
	for _, group := range ByRepository(tags) {
		repositories = append(repositories, store.Repository(group[0].Ref))
	}
	return repositories
}

// Serving is the tag as it is signed while it holds an entry's digest, which may come from an earlier source.
func (t Tag) Serving(entry lock.Entry, source config.Reference) Tag {
	if source.Host != "" && source.Host != t.Mirror.Host {
		source.Repository, _ = config.SplitName(entry.Source)
	}
	_, source.Tag = config.SplitName(entry.Source)
	t.Source = source
	return t
}
