package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// This file chooses a run's images: by shard, by tag selector and by pattern.

// families maps each image to the first repository, by name, of all those that
// it shares with other images. Two families never write the same tag.
func families(cfg *config.Config) map[*config.Image]string {
	parent := map[string]string{}
	root := func(repository string) string {
		for parent[repository] != "" {
			repository = parent[repository]
		}
		return repository
	}
	family := map[*config.Image]string{}
	for i := range cfg.Images {
		repositories := cfg.Repositories(&cfg.Images[i])
		family[&cfg.Images[i]] = repositories[0]
		for _, other := range repositories {
			if a, b := root(repositories[0]), root(other); a != b {
				parent[max(a, b)] = min(a, b)
			}
		}
	}
	for image, repository := range family {
		family[image] = root(repository)
	}
	return family
}

// holds depends on the family's name alone, so adding an image moves no other.
func (s Shard) holds(family string) bool {
	sum := sha256.Sum256([]byte(family))
	return s.Count == 0 || int(binary.BigEndian.Uint32(sum[:])>>1)%s.Count == s.Index
}

// choose makes the run's jobs. fromLock takes a selector's tags from the lock where it has any.
func (r *run) choose(ctx context.Context, fromLock bool) ([]*job, error) {
	family := families(r.config)
	var selectors []*config.Image
	for i := range r.config.Images {
		if image := &r.config.Images[i]; image.Tags.IsSelector() && r.Shard.holds(family[image]) {
			selectors = append(selectors, image)
		}
	}
	tags, failures := make([][]string, len(selectors)), make([]error, len(selectors))
	_ = together.Each(selectors, func(i int, image *config.Image) error {
		tags[i], failures[i] = r.selectTags(ctx, image, fromLock)
		return nil
	})
	selected := map[*config.Image][]string{}
	for i, image := range selectors {
		if selected[image] = tags[i]; r.Locked && failures[i] != nil {
			return nil, failures[i]
		}
	}
	targets, err := r.config.Targets(selected)
	if err != nil {
		return nil, err
	}
	only := newPatterns(r.Only)
	for i, image := range selectors {
		if target := (config.Target{Image: image, Source: image.Source}); failures[i] != nil && only.match(target) {
			r.newJob(target).end(failures[i])
		} else if failures[i] == nil {
			r.notes = append(r.notes, fmt.Sprintf("The selector for %s chose %s.", r.portable(image.Source), strings.Join(tags[i], ", ")))
		}
	}
	var jobs []*job
	for _, target := range targets {
		if only.match(target) && r.Shard.holds(family[target.Image]) {
			jobs = append(jobs, r.newJob(target))
		}
	}
	// Another shard's selector may be what a pattern is for.
	if at := slices.Index(only.used, false); at >= 0 && r.Shard.Count == 0 {
		return nil, usage("--only %q matches no source or name in %s: write it like etcd or 'coredns:v1.8.*'", r.Only[at], r.config.File)
	}
	return jobs, nil
}

func (r *run) selectTags(ctx context.Context, image *config.Image, fromLock bool) (chosen []string, err error) {
	var tags []string
	if fromLock {
		tags = r.lockedTags(r.lock, image)
	}
	switch chosen = image.Tags.Select(tags); {
	case len(chosen) > 0:
		return chosen, nil
	case r.Locked:
		return nil, usage("%s has no tag for the selector on line %d: publish once without --locked", r.Lock, image.Line)
	}
	if tags, err = r.pool.Source(image.Source).Tags(ctx); err != nil {
		return nil, err
	}
	if image.Source.Host == r.config.Mirror.Host {
		tags = slices.DeleteFunc(tags, keptOriginal.MatchString)
	}
	if chosen = image.Tags.Select(tags); len(chosen) == 0 {
		return nil, refuse("the selector matches none of the repository's %d tags: widen semver or match, or narrow exclude", len(tags))
	}
	return chosen, nil
}

type patterns struct {
	compiled []*regexp.Regexp
	used     []bool
}

func newPatterns(texts []string) *patterns {
	p := &patterns{used: make([]bool, len(texts))}
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	for _, text := range texts {
		p.compiled = append(p.compiled, regexp.MustCompile("^"+wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(text, "?")))+"$"))
	}
	return p
}

// match tries each way in which a person would name the image.
func (p *patterns) match(t config.Target) bool {
	var spellings []string
	for _, full := range append([]string{t.Source.String(), t.Source.Repository + ":" + t.Source.Tag}, t.Names...) {
		repository, _ := config.SplitName(full)
		spellings = append(spellings, full, repository, path.Base(full), path.Base(repository))
	}
	matched := len(p.compiled) == 0
	for i, pattern := range p.compiled {
		if slices.ContainsFunc(spellings, pattern.MatchString) {
			p.used[i], matched = true, true
		}
	}
	return matched
}
