package pipeline

import (
	"context"
	"os"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// Listing is what a lock says is on the mirror. Its JSON form is described in docs/reports.md.
type Listing struct {
	Version int           `json:"version"`
	Command string        `json:"command"`
	Mirror  string        `json:"mirror,omitempty"`
	Names   []*LockedName `json:"names"`
	// Outdated means that upstream was asked.
	Outdated bool `json:"-"`
}

// ListOptions change how List works.
type ListOptions struct {
	// Outdated asks upstream what has become of each name's source.
	Outdated bool
}

// List gives the names of the options' lock. It contacts nobody unless it is asked what is outdated. cfg adds the
// addresses, which a lock lacks, and may otherwise be nil.
func List(ctx context.Context, cfg *config.Config, options Options, how ListOptions) (*Listing, error) {
	hasConfig := cfg != nil
	switch {
	case how.Outdated && !hasConfig:
		return nil, run.Usage("--outdated needs images.yaml, since a lock does not have the sources' hosts")
	case how.Outdated && cfg.Imported:
		return nil, run.Usage("%s says that archives fill this mirror: run --outdated outside", cfg.File)
	case options.Lock == "":
		return nil, run.Usage("there is no lock to list: name it with --lock")
	case !hasConfig:
		cfg = &config.Config{}
	}
	if _, err := os.Stat(options.Lock); err != nil {
		return nil, run.Usage("there is no lock to list: %w; publish first, or name the lock with --lock", err)
	}
	r, err := begin(ctx, cfg, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	resolver := r.Resolver()
	listed, err := resolver.Listed(r.Selection(true))
	if err != nil {
		return nil, &UsageError{Err: err}
	}
	listing := &Listing{Version: reportVersion, Command: "list", Names: []*LockedName{}, Outdated: how.Outdated}
	if hasConfig {
		listing.Mirror = r.Paths.Mirror(cfg.Mirror).String()
	}
	for _, l := range listed {
		name := lockedName(l.Name, r.Lock.Names[l.Name])
		name.Dropped = hasConfig && l.Target.Image == nil
		if source := l.Target.Source; l.Target.Image != nil && resolver.LockedSource(source) == name.Source {
			source.Digest = ""
			name.Source = r.Paths.Ref(source).String()
		}
		listing.Names = append(listing.Names, name)
	}
	if how.Outdated {
		r.askUpstream(ctx, listed, listing.Names)
	}
	return listing, context.Cause(ctx)
}
