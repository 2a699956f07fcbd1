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

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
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

// Choose applies the namespaces, the shard, the tag selectors and the patterns. Its errors are the user's to correct.
// Like AddMembers, it comes before any target is made.
func (r Resolver) Choose(ctx context.Context, s Selection) (choice Choice, err error) {
	catalogues := r.readCatalogues(ctx, s)
	groups := Groups(r.Config)
	selectors := filter.Where(r.entries(), func(image *config.Image) bool {
		return image.Tags.IsSelector() && !image.IsNamespace() && s.Shard.holds(groups[image])
	})
	chosen := r.selectAll(ctx, selectors, catalogues, s)
	only := newPatterns(s.Only)
	choice.Selected = map[*config.Image][]string{}
	var failures []Unresolved
	for _, image := range selectors {
		found := chosen[image]
		choice.Selected[image] = found.tags
		choice.Notes = append(choice.Notes, found.notes(r.paths().Ref(image.Source))...)
		if found.err != nil {
			failures = append(failures, Unresolved{config.Target{Image: image, Source: image.Source}, found.err})
		}
	}
	choice.Unresolved = filter.Where(failures, func(u Unresolved) bool {
		return only.mayMatch(u.Target.Source, r.Config.Repositories(u.Target.Image))
	})
	targets, err := r.Config.Targets(choice.Selected)
	if err != nil {
		return choice, err
	}
	for _, target := range targets {
		if only.match(target) && s.Shard.holds(groups[target.Image]) {
			choice.Targets = append(choice.Targets, target)
		}
	}
	unused := slices.Index(only.used, false)
	notes, failed := r.checkNamespaces(catalogues, selectors, chosen, s)
	choice.Notes = append(choice.Notes, notes...)
	r.forgetMembers(failed, choice.Selected)
	if failures = append(failures, failed...); len(failures) > 0 && r.Locked {
		return choice, failures[0].Err
	}
	// Nobody knows what a namespace that failed has, so any pattern may be for it. So may one be for another shard.
	choice.Unresolved = append(choice.Unresolved, failed...)
	if unused >= 0 && s.Shard.Count == 0 && len(failed) == 0 {
		return choice, fmt.Errorf("--only %q matches no source or name in %s: write it like etcd or 'coredns:v1.8.*'",
			s.Only[unused], r.Config.File)
	}
	return choice, nil
}

type patterns struct {
	compiled []*regexp.Regexp
	// untagged has each pattern without its tag.
	untagged []*regexp.Regexp
	used     []bool
}

func newPatterns(texts []string) *patterns {
	p := &patterns{used: make([]bool, len(texts))}
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	compile := func(text string) *regexp.Regexp {
		return regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(text, "?"))) + "$")
	}
	for _, text := range texts {
		repository, _ := config.SplitName(text)
		p.compiled, p.untagged = append(p.compiled, compile(text)), append(p.untagged, compile(repository))
	}
	return p
}

// mayMatch is match for a selector whose tags are not known. repositories are its own under the mirror.
func (p *patterns) mayMatch(source config.Reference, repositories []string) bool {
	target, anyTag := config.Target{Source: source, Names: repositories}, patterns{compiled: p.untagged, used: p.used}
	asTyped := p.match(target) // a port may look like a tag
	return anyTag.match(target) || asTyped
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
