// Package resolve is the first stage. It chooses a run's images from images.yaml,
// and finds which digests their sources have and what the mirror's tags hold.
// It reads manifests and tags, and writes nothing.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

// Resolver resolves the images of one config.
type Resolver struct {
	Config  *config.Config
	Lock    *lock.File
	Readers store.Readers
	// Catalogue lists a host's repositories under a prefix.
	Catalogue func(ctx context.Context, host, prefix string) ([]string, error)
	// Prefer reads a source through a mirror, as store.Prefer does.
	Prefer func(mirror, source store.Reader) store.Reader
	// WithURLs also reads the layers that a source has at their urls. It is nil unless those are copied.
	WithURLs func(store.Reader) store.Reader
	// Locked takes the sources' digests from the lock, and not from upstream.
	Locked bool
	// Planned, if set, is a plan that was reviewed, and Pinned has its digests of the source.
	Planned Planned
	Pinned  *lock.Entry
}

// Planned is what a plan has chosen.
type Planned interface {
	Tags(selector *config.Image) []string
	Repositories(namespace *config.Image) []string
}

func (r Resolver) paths() portable.Paths { return portable.Paths{ConfigFile: r.Config.File} }

// Image is one source image, with its names on the mirror.
type Image struct {
	config.Target
	// Parts is empty if the source has nothing to add to a rebuild.
	Parts []Part
	Tags  []Tag
	// Entry is what the lock should say that the image is made from.
	Entry lock.Entry

	prefer func(mirror, source store.Reader) store.Reader
	// ahead, if set, has what ReadAhead has loaded, for the first call of LoadSource.
	ahead <-chan loaded
}

// Part is a reference that an image is made from: its source, or one of its platform-tags.
type Part struct {
	// Platform is zero for a whole source.
	Platform platforms.Platform
	Ref      config.Reference
	From     store.Reader
	// Digest is "" if it does not exist.
	Digest digest.Digest
	// InPlace is the name on the mirror that the part is, if it is repaired in place.
	InPlace string
}

func (p Part) isWhole() bool { return p.Platform == platforms.Platform{} }

// Present lists the parts that exist.
func (i Image) Present() []Part {
	return filter.Where(i.Parts, func(p Part) bool { return p.Digest != "" })
}

// Tag finds a tag by its name.
func (i Image) Tag(name string) Tag {
	return i.Tags[slices.IndexFunc(i.Tags, func(t Tag) bool { return t.Name == name })]
}

// Image finds the digests of the source and of the tags, side by side. tags are the target's names on the first
// mirror, and lookUp gives them with their digests. Both are nil where the mirror plays no part.
func (r Resolver) Image(
	ctx context.Context, target config.Target, tags []Tag, lookUp func() ([]Tag, error),
) (Image, error) {
	resolved := Image{Target: target, prefer: r.Prefer}
	parts, err := r.listParts(target, tags)
	if err != nil {
		return resolved, err
	}
	absent := make([]error, len(parts))
	err = sched.All(
		func() error {
			return sched.Each(parts, func(i int, p Part) (err error) {
				parts[i].Digest, err = r.partDigest(ctx, p, tags)
				// Registries refuse to say whether a repository exists, and a rebuild needs none.
				denied := errors.Is(err, store.ErrDenied) && target.Image.Strategy == config.Rebuild
				if denied || errors.Is(err, store.ErrNotFound) {
					absent[i] = err
					err = nil
				}
				if p.Ref.Archive != "" {
					return ExplainMissingFile(err)
				}
				return err
			})
		},
		func() (err error) {
			if lookUp != nil {
				resolved.Tags, err = lookUp()
			}
			return err
		},
	)
	if err != nil {
		return resolved, err
	}
	for i, p := range parts {
		if p.InPlace == "" || r.Locked || p.Ref.Digest != "" {
			continue
		}
		if parts[i].Digest, err = original(ctx, target, p, resolved.Tag(p.InPlace)); err != nil {
			return resolved, err
		}
		absent[i] = fmt.Errorf("%s: %w", p.Ref, store.ErrNotFound)
	}
	resolved.Parts = parts
	resolved.Entry = r.Entry(target, resolved.Present())
	if len(parts) > 0 && len(resolved.Present()) == 0 && target.Image.Strategy != config.Rebuild {
		return resolved, noSuchSource(cmp.Or(append(absent, store.ErrNotFound)...))
	}
	return resolved, nil
}

func (r Resolver) listParts(target config.Target, tags []Tag) ([]Part, error) {
	nameOf := func(ref config.Reference) string {
		if at := slices.IndexFunc(tags, func(t Tag) bool { return t.Ref == ref }); at >= 0 {
			return tags[at].Name
		}
		return ""
	}
	policy := diagnose.PolicyOf(target)
	wanted := target.Image.Platforms
	allRebuilt := len(wanted.Required) > 0 && !wanted.Others &&
		len(filter.Where(wanted.Required, policy.Replaces)) == len(wanted.Required)
	if allRebuilt && nameOf(target.Source) == "" && !r.Config.KeepsOriginals(target.Image) {
		return nil, nil
	}
	var parts []Part
	if len(target.Image.PlatformTags) == 0 {
		parts = []Part{{Ref: target.Source}}
	}
	for _, tag := range target.Image.PlatformTags {
		ref, err := tag.Source(target.Source)
		if err != nil {
			return nil, fault.Refusal{Reason: err}
		}
		if policy.Wants(tag.Platform) {
			parts = append(parts, Part{Platform: tag.Platform, Ref: r.paths().Absolute(ref)})
		}
	}
	for i := range parts {
		p := &parts[i]
		tagged := p.Ref
		tagged.Digest = ""
		p.InPlace = nameOf(tagged)
		p.From = r.Readers.Source(p.Ref)
		if p.InPlace != "" {
			p.From = r.Readers.Reader(p.Ref)
		}
		if r.WithURLs != nil {
			p.From = r.WithURLs(p.From)
		}
	}
	return parts, nil
}

// partDigest gives "" for a part that is repaired in place: that depends on what its tag holds.
func (r Resolver) partDigest(ctx context.Context, p Part, tags []Tag) (digest.Digest, error) {
	switch {
	case r.Locked:
		return p.digestIn(tags[0].Locked.Latest()), nil
	case p.Ref.Digest != "" || p.InPlace != "":
		return p.Ref.Digest, nil
	case r.Pinned != nil:
		return p.digestIn(*r.Pinned), nil
	}
	return p.From.Resolve(ctx, p.Ref.Tag)
}

func (p Part) digestIn(entry lock.Entry) digest.Digest {
	return cmp.Or(entry.Parts[p.Platform.String()], entry.SourceDigest)
}

// noSuchSource is a failure like a registry's, with its exit code, but one that does not pass by itself.
func noSuchSource(err error) error { return doesNotExist(err, "name and tag") }

func doesNotExist(err error, suspect string) error {
	return fmt.Errorf("%w; the source does not exist, so running again will not help: check its %s", err, suspect)
}

// ExplainMissingFile adds the next step if the error is that a source on disk is not there.
func ExplainMissingFile(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrNotFound) {
		return doesNotExist(err, "path")
	}
	return err
}
