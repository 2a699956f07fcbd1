package pipeline

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Upstream is what has become of a name's source.
type Upstream struct {
	// State is same, moved or deleted. It is empty if the tag could not be asked about.
	State string `json:"state,omitempty"`
	// Digest is what a tag that has moved holds now.
	Digest digest.Digest `json:"digest,omitempty"`
	// Newer has the highest tags of the same form that the lock lacks, highest first. MoreNewer counts the rest.
	Newer     []string `json:"newer,omitempty"`
	MoreNewer int      `json:"more-newer,omitempty"`
	Error     string   `json:"error,omitempty"`
}

// maxNewer is how many newer tags a name lists.
const maxNewer = 50

// upstreams asks once for each source's digests, and once for each repository's tags.
type upstreams struct {
	resolver resolve.Resolver
	// mirrored has the sources that the lock has.
	mirrored map[string]bool
	entries  sched.Once[sourceKey, lock.Entry]
	forms    sched.Once[config.Reference, resolve.Forms]
}

type sourceKey struct {
	settings *config.Image
	source   config.Reference
}

// askUpstream fills in each name that has a tag to ask about. names has one for each of listed.
func (r *command) askUpstream(ctx context.Context, listed []resolve.Listed, names []*LockedName) {
	u := upstreams{resolver: r.Resolver(), mirrored: map[string]bool{}}
	for _, entry := range r.Lock.Names {
		u.mirrored[entry.Latest().Source] = true
	}
	asked := map[*run.Task]*LockedName{}
	for i, l := range listed {
		source, entry := l.Target.Source, r.Lock.Names[l.Name].Latest()
		hasSource := entry.SourceDigest != "" || len(entry.Parts) > 0
		if l.Target.Image != nil && source.Tag != "" && source.Archive != "-" && hasSource &&
			u.resolver.LockedSource(source) == entry.Source {
			l.Target.Source.Digest = "" // a pin does not say what its tag holds
			asked[r.NewTask(l.Target)] = names[i]
		}
	}
	r.Each(ctx, r.Tasks, func(ctx context.Context, t *run.Task) (run.Outcome, error) {
		found, err := u.ask(ctx, t.Target, r.Lock.Names[asked[t].Name])
		if err != nil {
			found.Error = err.Error()
		}
		asked[t].Upstream = &found
		return run.Outcome{}, err
	})
}

func (u *upstreams) ask(ctx context.Context, target config.Target, locked lock.Entry) (found Upstream, _ error) {
	now, err := u.entries.Do(ctx, sourceKey{target.Image, target.Source}, func() (lock.Entry, error) {
		source, err := u.resolver.Image(ctx, target, nil, nil)
		return source.Entry, err
	})
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && now.SourceDigest == "" && len(now.Parts) == 0:
		found.State = "deleted"
	case err != nil:
		return found, err
	// A tag that is repaired in place holds the repair.
	case now.SameSource(locked.Latest()), locked.InPlace && now.SourceDigest == locked.Digest:
		found.State = "same"
	default:
		found.State, found.Digest = "moved", now.SourceDigest
	}
	releases := u.resolver.ReleasesOf(target)
	repository := store.Repository(releases.Ref)
	forms, err := u.forms.Do(ctx, repository, func() (resolve.Forms, error) {
		tags, err := u.resolver.Readers.Source(repository).Tags(ctx)
		if errors.Is(err, store.ErrNotFound) {
			return resolve.Forms{}, nil
		}
		return resolve.FormsOf(tags), err
	})
	newer := filter.Without(releases.Newer(forms), func(tag string) bool {
		return u.mirrored[u.resolver.LockedSource(store.Tagged(store.Repository(target.Source), tag))]
	})
	found.Newer = append(found.Newer, newer[:min(len(newer), maxNewer)]...)
	found.MoreNewer = len(newer) - len(found.Newer)
	return found, err
}
