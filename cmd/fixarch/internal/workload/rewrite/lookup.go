package rewrite

import (
	"cmp"
	"errors"
	"path"
	"slices"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

var (
	errNotListed    = errors.New("images.yaml does not list it")
	errNotPublished = errors.New("the lock does not say that it was published")
	errNoLock       = errors.New("only the lock knows its digest on the mirror, and there is no lock")
	errOtherDigest  = errors.New("nothing on the mirror was made from this digest")
	errNotOurs      = errors.New("it names the mirror already, and the lock does not have it")
)

// Lookup gives the reference on the mirror. With an error it gives back the one that was asked for.
func (m *Mirror) Lookup(asked config.Reference, pin bool) (config.Reference, error) {
	copies := m.candidates(workload.WithDefaultTag(asked))
	to, err := m.byTag(asked, copies, pin)
	if asked.Digest != "" {
		to, err = m.byDigest(asked, copies)
	}
	// A source may lie inside the mirror too.
	isSource := slices.ContainsFunc(copies, func(c mirrored) bool { return c.isFor(asked) })
	if _, inside := m.config.Mirror.NameOf(asked); err != nil && inside && !isSource {
		err = errNotOurs
	}
	return to, err
}

// isFor reports whether the copy was made from the repository that is asked for.
func (c mirrored) isFor(asked config.Reference) bool {
	source := c.target.Source
	sameHost := source.Host == asked.Host || kubernetes.IsRegistry(source.Host) && kubernetes.IsRegistry(asked.Host)
	return sameHost && source.Repository == asked.Repository
}

// candidates lists the copies of a repository, with the most fitting first.
func (m *Mirror) candidates(asked config.Reference) (copies []mirrored) {
	targets := slices.Clip(m.targets)
	for _, image := range m.config.Images {
		if m.lock == nil && image.Tags.Latest == 0 {
			targets = append(targets, m.selected(image, []string{asked.Tag})...)
		}
	}
	usual := m.config.Mirror.At(m.config.Repositories(&config.Image{Source: asked})[0]).Repository
	for _, t := range targets {
		for _, c := range m.copiesOf(t) {
			named := c.at.Host == asked.Host && c.at.Repository == asked.Repository
			// Kubernetes' images may come from another host, as with `init --upstream`, and keep their usual names.
			standsIn := kubernetes.IsRegistry(asked.Host) && c.at.Repository == usual &&
				path.Base(t.Source.Repository) == path.Base(asked.Repository)
			if named && c.at.Tag == asked.Tag || !c.isFor(asked) {
				c.target.Source.Tag = c.at.Tag
			}
			if c.isFor(asked) || named || standsIn {
				copies = append(copies, c)
			}
		}
	}
	slices.SortStableFunc(copies, func(a, b mirrored) int { return cmp.Compare(b.fit(asked), a.fit(asked)) })
	return copies
}

// fit ranks a copy. A repaired image comes before the unchanged copy of the same digest.
func (c mirrored) fit(asked config.Reference) (rank int) {
	for _, holds := range []bool{
		c.at.Host == asked.Host && c.at.Repository == asked.Repository && c.at.Tag == asked.Tag,
		asked.Tag != "" && c.target.Source.Tag == asked.Tag,
		!c.target.Image.Verbatim(),
		c.isFor(asked),
		c.at.Tag == asked.Tag,
	} {
		rank *= 2
		if holds {
			rank++
		}
	}
	return rank
}

func (m *Mirror) byTag(asked config.Reference, copies []mirrored, pin bool) (config.Reference, error) {
	tag := workload.WithDefaultTag(asked).Tag
	failure := errNotListed
	for _, c := range copies {
		// A tag that `overwrite: false` holds at another digest is on the mirror, and not in the lock.
		mayBeHeld := c.target.Image.Overwrite != nil && !*c.target.Image.Overwrite
		switch {
		case c.target.Source.Tag != tag:
		case pin && m.lock == nil:
			failure = errNoLock
		case c.isLocked() || !pin && (m.lock == nil || mayBeHeld):
			if pin {
				c.at.Digest = c.locked.Digest
			} else if asked.Tag == "" && c.at.Tag == tag {
				c.at.Tag = ""
			}
			return c.at, nil
		default:
			failure = errNotPublished
		}
	}
	return asked, failure
}

func (m *Mirror) byDigest(asked config.Reference, copies []mirrored) (config.Reference, error) {
	failure := errOtherDigest
	for _, c := range copies {
		c.at.Digest = c.published(asked.Digest)
		if c.at.Digest == "" {
			if c.target.Source.Digest == asked.Digest || !c.isLocked() && c.target.Source.Tag == asked.Tag {
				failure = errNotPublished
			}
			continue
		}
		// Beside a digest, a tag is only for people to read.
		if asked.Tag == "" || c.target.Source.Tag != asked.Tag {
			c.at.Tag = asked.Tag
		}
		return c.at, nil
	}
	switch {
	case len(copies) == 0:
		return asked, errNotListed
	case m.lock == nil:
		return asked, errNoLock
	}
	return asked, failure
}
