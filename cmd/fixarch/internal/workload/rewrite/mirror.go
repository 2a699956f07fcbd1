package rewrite

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Mirror knows where each source's copy is.
type Mirror struct {
	config  *config.Config
	targets []config.Target
	// lock has what was published under each name. It is nil if there is no lock.
	lock map[string]pipeline.Image
}

// NewMirror makes a Mirror of a config and what pipeline.ReadLock gave. Without a lock, it takes the mirror to hold
// what the config lists.
func NewMirror(cfg *config.Config, lock []pipeline.Image, hasLock bool) (*Mirror, error) {
	if cfg.Mirror.Host == "" {
		return nil, errors.New("the mirror is a folder, which nodes cannot pull from: set `mirror` to a registry")
	}
	targets, err := cfg.Targets(nil)
	m := &Mirror{config: cfg, targets: targets}
	if !hasLock {
		return m, err
	}
	m.lock = map[string]pipeline.Image{}
	tags := map[string][]string{}
	for _, image := range lock {
		m.lock[image.Names[0].Reference] = image
		name, tag := config.SplitName(path.Base(image.Source))
		tags[name] = append(tags[name], tag)
	}
	for _, image := range cfg.Images {
		m.targets = append(m.targets, m.selected(image, tags[path.Base(image.Source.Repository)])...)
	}
	return m, err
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
	seen := map[config.Reference]bool{}
	for _, t := range m.targets {
		both := t.Source
		both.Digest = cmp.Or(both.Digest, m.copiesOf(t)[0].locked.SourceDigest)
		tagged, pinned := both, both
		tagged.Digest = ""
		pinned.Tag = ""
		for _, ref := range []config.Reference{both, pinned, tagged} {
			if ref.Host != "" && (ref.Tag != "" || ref.Digest != "") && !seen[ref] {
				seen[ref] = true
				sources = append(sources, ref)
			}
		}
	}
	return sources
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
