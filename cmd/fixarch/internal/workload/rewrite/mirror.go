package rewrite

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// Mirror knows where each source's copy is.
type Mirror struct {
	config  *config.Config
	targets []config.Target
	// lock has what was published under each name. It is nil if there is no lock.
	lock  map[string]pipeline.Image
	index index
}

// NewMirror makes a Mirror of a config and what pipeline.ReadLock gave. Without a lock, it takes the mirror to hold
// what the config lists.
func NewMirror(cfg *config.Config, lock []pipeline.Image, hasLock bool) (*Mirror, error) {
	targets, err := cfg.Targets(nil)
	m := &Mirror{config: cfg, targets: targets}
	if hasLock {
		m.readLock(lock)
	}
	m.index = m.newIndex()
	return m, err
}

// readLock notes what was published, and adds the targets that selectors chose.
func (m *Mirror) readLock(lock []pipeline.Image) {
	m.lock = map[string]pipeline.Image{}
	tags, sources := map[string][]string{}, map[string]string{}
	for _, image := range lock {
		m.lock[image.Names[0].Reference] = image
		sources[image.Names[0].Reference] = image.Source
		name, tag := config.SplitName(path.Base(image.Source))
		tags[name] = append(tags[name], tag)
	}
	for name, repeated := range tags {
		tags[name] = filter.Distinct(repeated)
	}
	inLock := func(entry *config.Image) []string { return namespace.InLock(m.config, entry, sources) }
	var ofMembers []config.Target
	for _, image := range namespace.Expand(m.config, inLock) {
		targets := m.selected(image, tags[path.Base(image.Source.Repository)])
		if image.IsMember() {
			ofMembers = append(ofMembers, targets...)
		} else {
			m.targets = append(m.targets, targets...)
		}
	}
	// The lock has no hosts, so a namespace may have found what another host's entry published.
	hosts := map[string]string{}
	for _, t := range m.targets {
		for _, name := range t.Names {
			hosts[name] = t.Source.Host
		}
	}
	m.targets = append(m.targets, filter.Where(ofMembers, func(t config.Target) bool {
		return cmp.Or(hosts[t.Names[0]], t.Source.Host) == t.Source.Host
	})...)
}

// selected gives the targets that an image's selector makes of some tags.
func (m *Mirror) selected(image config.Image, tags []string) []config.Target {
	if !image.Tags.IsSelector() {
		return nil
	}
	// What `latest` once chose is still on the mirror.
	selector := image.Tags
	selector.Latest = 0
	alone := *m.config
	alone.Images = []config.Image{image}
	chosen := map[*config.Image][]string{&alone.Images[0]: selector.Select(tags)}
	targets, _ := alone.Targets(chosen) // publish reports names that clash
	return targets
}

// Sources lists the ways in which a workload may name each source: by its tag, by its digest, or by both.
func (m *Mirror) Sources() (sources []config.Reference) {
	for _, t := range m.targets {
		both := t.Source
		both.Digest = cmp.Or(both.Digest, m.copiesOf(t)[0].locked.SourceDigest)
		tagged, pinned := both, both
		tagged.Digest = ""
		pinned.Tag = ""
		for _, ref := range []config.Reference{both, pinned, tagged} {
			if ref.Host != "" && (ref.Tag != "" || ref.Digest != "") {
				sources = append(sources, ref)
			}
		}
	}
	return filter.Distinct(sources)
}

// mirrored is one name of one target.
type mirrored struct {
	target config.Target
	at     config.Reference
	locked pipeline.Image
}

func (c mirrored) isLocked() bool { return c.locked.Digest != "" }

// published gives the digest on the mirror for one of the source's, or for one that is there already.
func (c mirrored) published(pinned digest.Digest) digest.Digest {
	if pinned == c.locked.SourceDigest || pinned == c.locked.Digest {
		return c.locked.Digest
	}
	for _, p := range c.locked.Platforms {
		if p.Digest != "" && (pinned == p.SourceDigest || pinned == p.Digest) {
			return p.Digest
		}
	}
	return ""
}

func (m *Mirror) copiesOf(t config.Target) (copies []mirrored) {
	for _, name := range t.Names {
		c := mirrored{target: t, at: m.config.Mirror.At(name)}
		// After an edit of images.yaml, the lock may still have the name from another source.
		source := strings.TrimSuffix("/"+t.Source.Repository+":"+t.Source.Tag, ":")
		if entry := m.lock[name]; t.Source.Host == "" || strings.HasSuffix(source, "/"+entry.Source) {
			c.locked = entry
		}
		copies = append(copies, c)
	}
	return copies
}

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
	return repositoryOf(c.target.Source) == repositoryOf(asked)
}

// candidates lists the copies that may serve a reference, with the most fitting first.
func (m *Mirror) candidates(asked config.Reference) (copies []mirrored) {
	usual := m.config.Mirror.At(m.config.Repositories(&config.Image{Source: asked})[0])
	for _, t := range m.targetsFor(asked, usual) {
		for _, c := range m.copiesOf(t) {
			named := c.at.Host == asked.Host && c.at.Repository == asked.Repository
			// Kubernetes' images may come from another host, as with `init --upstream`, and keep their usual names.
			standsIn := kubernetes.IsRegistry(asked.Host) && c.at.Repository == usual.Repository &&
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
