package prune

import (
	"context"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Successors knows, for one mirror, whether what takes the place of a stale name has arrived there. Those are the
// names that images.yaml asks for from the same source repository, or in the same repository.
type Successors struct {
	mirror resolve.Mirror
	// entries are the lock's, and stale has those of the names that are pruned.
	entries map[string]lock.Entry
	stale   map[string]resolve.Stale
	// families has the names that are asked for: by source, by source repository, and by repository.
	families map[family][]string
	lacking  sched.Once[family, string]
	tags     sched.Once[string, digest.Digest]
}

// family is some names that follow one another. Just one field is set.
type family struct{ source, sourceRepository, repository string }

func familiesOf(name, source string) [3]family {
	repository, _ := config.SplitName(name)
	sourceRepository, _ := config.SplitName(source)
	return [3]family{{source: source}, {sourceRepository: sourceRepository}, {repository: repository}}
}

// SuccessorsOn contacts nobody.
func (r Request) SuccessorsOn(mirror resolve.Mirror) *Successors {
	s := &Successors{
		mirror: mirror, entries: r.Entries, stale: map[string]resolve.Stale{}, families: map[family][]string{},
	}
	for _, stale := range r.Stale {
		s.stale[stale.Name] = stale
	}
	for _, name := range slices.Sorted(maps.Keys(r.Sources)) {
		for _, f := range familiesOf(name, r.Sources[name]) {
			s.families[f] = append(s.families[f], name)
		}
	}
	return s
}

// awaited gives, for each of a repository's stale names, a successor that the mirror lacks. tags are the repository's.
func (s *Successors) awaited(
	ctx context.Context, wanted plan.Wanted, tags map[string]digest.Digest,
) (map[string]string, error) {
	isThere := func(name string) (bool, error) {
		ref := s.mirror.Address.At(name)
		current, err := s.tags.Do(ctx, name, func() (digest.Digest, error) {
			if store.Repository(ref) == wanted.Repository {
				return tags[ref.Tag], nil
			}
			return store.Lookup(ctx, s.mirror.Open(ref), ref.Tag)
		})
		entry := s.entries[name]
		if stale, found := s.stale[name]; found {
			entry = stale.Entry
		}
		isCurrent := func(step lock.Entry) bool { return step.Digest == current }
		return current != "" && slices.ContainsFunc(entry.Timeline(), isCurrent), err
	}
	awaited := map[string]string{}
	for _, tag := range wanted.Drop {
		if _, asked := awaited[tag.Name]; asked {
			continue
		}
		lacking, err := s.lacks(ctx, s.stale[tag.Name], isThere)
		if err != nil {
			return nil, err
		}
		awaited[tag.Name] = lacking
	}
	return awaited, nil
}

// lacks gives a successor that must come first, or "". The successor of an expired digest is its own name.
func (s *Successors) lacks(
	ctx context.Context, stale resolve.Stale, isThere func(name string) (bool, error),
) (string, error) {
	if !stale.Dropped {
		if there, err := isThere(stale.Name); !there {
			return stale.Name, err
		}
		return "", nil
	}
	for _, f := range familiesOf(stale.Name, stale.Entry.Latest().Source) {
		lacking, err := s.lacking.Do(ctx, f, func() (string, error) { return s.lackedOf(s.families[f], isThere) })
		if lacking != "" || err != nil {
			return lacking, err
		}
	}
	return "", nil
}

// lackedOf wants all of a family that have been published anywhere, and at least one. So a name that always fails
// does not hold up the pruning of its siblings for ever.
func (s *Successors) lackedOf(names []string, isThere func(name string) (bool, error)) (string, error) {
	published := filter.Where(names, func(name string) bool { return s.entries[name].Digest != "" })
	if len(published) == 0 && len(names) > 0 {
		return names[0], nil
	}
	for _, name := range published {
		if there, err := isThere(name); !there {
			return name, err
		}
	}
	return "", nil
}
