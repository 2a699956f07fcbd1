package resolve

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
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Selection says which of a config's images a run is about.
type Selection struct {
	// Only has patterns for a source or a name, in which * is any text.
	Only  []string
	Shard Shard
	// FromLock takes a selector's tags from the lock, where it has any.
	FromLock bool
	// LockFile is for messages.
	LockFile string
}

// Choice is a run's images.
type Choice struct {
	Targets []config.Target
	// Unresolved are the selectors whose tags are not known.
	Unresolved []Unresolved
	// Selected has the tags that each of the other selectors chose.
	Selected map[*config.Image][]string
	Notes    []string
}

// Unresolved is a selector that failed. Its target has no tag and no names.
type Unresolved struct {
	Target config.Target
	Err    error
}

// Choose applies the shard, the tag selectors and the patterns. Its errors are the user's to correct.
func (r Resolver) Choose(ctx context.Context, s Selection) (choice Choice, err error) {
	groups := Groups(r.Config)
	var selectors []*config.Image
	for i := range r.Config.Images {
		if image := &r.Config.Images[i]; image.Tags.IsSelector() && s.Shard.holds(groups[image]) {
			selectors = append(selectors, image)
		}
	}
	failures := make([]error, len(selectors))
	tags := make([][]string, len(selectors))
	err = sched.Each(selectors, func(i int, image *config.Image) error {
		tags[i], failures[i] = r.selectTags(ctx, image, s)
		return failures[i]
	})
	if err != nil && r.Locked {
		return choice, err
	}
	only := newPatterns(s.Only)
	choice.Selected = map[*config.Image][]string{}
	for i, image := range selectors {
		choice.Selected[image] = tags[i]
		if failures[i] == nil {
			choice.Notes = append(choice.Notes,
				fmt.Sprintf("The selector for %s chose %s.", r.paths().Ref(image.Source), strings.Join(tags[i], ", ")))
		} else if target := (config.Target{Image: image, Source: image.Source}); only.match(target) {
			choice.Unresolved = append(choice.Unresolved, Unresolved{target, failures[i]})
		}
	}
	targets, err := r.Config.Targets(choice.Selected)
	if err != nil {
		return choice, err
	}
	for _, target := range targets {
		if only.match(target) && s.Shard.holds(groups[target.Image]) {
			choice.Targets = append(choice.Targets, target)
		}
	}
	// Another shard's selector may be what a pattern is for.
	if at := slices.Index(only.used, false); at >= 0 && s.Shard.Count == 0 {
		return choice, fmt.Errorf("--only %q matches no source or name in %s: write it like etcd or 'coredns:v1.8.*'",
			s.Only[at], r.Config.File)
	}
	return choice, nil
}

func (r Resolver) selectTags(ctx context.Context, image *config.Image, s Selection) ([]string, error) {
	if r.Planned != nil {
		if chosen := r.Planned(image); len(chosen) > 0 {
			return chosen, nil
		}
		return nil, fault.Refuse("the plan has no tag for the selector; plan again, and review that")
	}
	if s.FromLock {
		if chosen := image.Tags.Select(r.LockedTags(r.Lock, image)); len(chosen) > 0 {
			return chosen, nil
		}
	}
	if r.Locked {
		return nil, fmt.Errorf("%s has no tag for the selector on line %d: publish once without --locked",
			s.LockFile, image.Line)
	}
	tags, err := r.Readers.Source(image.Source).Tags(ctx)
	if err != nil {
		return nil, err
	}
	if image.Source.Host == r.Config.Mirror.Host {
		tags = slices.DeleteFunc(tags, func(tag string) bool {
			return originalTag.MatchString(tag) || historyTag.MatchString(tag)
		})
	}
	chosen := image.Tags.Select(tags)
	if len(chosen) == 0 {
		return nil, fault.Refuse(
			"the selector matches none of the repository's %d tags: widen semver or match, or narrow exclude",
			len(tags))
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
		quoted := regexp.QuoteMeta(strings.ToValidUTF8(text, "?"))
		p.compiled = append(p.compiled, regexp.MustCompile("^"+wildcards.Replace(quoted)+"$"))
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
			p.used[i] = true
			matched = true
		}
	}
	return matched
}

// Groups puts images that share a repository on the mirror in one repository group, which
// is named for its first repository. Two groups never write the same tag.
func Groups(cfg *config.Config) map[*config.Image]string {
	parent := map[string]string{}
	root := func(repository string) string {
		for parent[repository] != "" {
			repository = parent[repository]
		}
		return repository
	}
	groups := map[*config.Image]string{}
	for i := range cfg.Images {
		repositories := cfg.Repositories(&cfg.Images[i])
		groups[&cfg.Images[i]] = repositories[0]
		for _, other := range repositories {
			if a, b := root(repositories[0]), root(other); a != b {
				parent[max(a, b)] = min(a, b)
			}
		}
	}
	for image, repository := range groups {
		groups[image] = root(repository)
	}
	return groups
}

// Shard is part Index, from 0, of Count parts. Its zero value is the whole.
type Shard struct{ Index, Count int }

// holds depends on the group's name alone, so adding an image moves no other.
func (s Shard) holds(group string) bool {
	sum := sha256.Sum256([]byte(group))
	return s.Count == 0 || int(binary.BigEndian.Uint32(sum[:])>>1)%s.Count == s.Index
}
