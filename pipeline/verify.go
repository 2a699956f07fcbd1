package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// VerifyOptions change how Verify works.
type VerifyOptions struct {
	// Run starts every platform that has a command to start.
	Run bool
}

// Verify checks the mirror and its replicas as a node would see it: every name, platform, blob
// and signature. It needs only the public key, and with a lock, no upstream.
func Verify(ctx context.Context, cfg *config.Config, options Options, how VerifyOptions) (*Report, error) {
	r, err := newRun(cfg, options, distrust{folders: true, cache: true})
	if err != nil {
		return nil, err
	}
	defer r.close()
	if cfg.Signing == nil {
		r.notes = append(r.notes, "Signatures are not checked, because the config has no signing section.")
	}
	if len(r.lock.Names) == 0 {
		r.notes = append(r.notes, "The tags' digests are not checked, because there is no lock.")
	}
	verifiers, err := r.loadVerifiers(ctx)
	if err != nil {
		return nil, err
	}
	tasks, err := r.chooseMirrored(ctx)
	if err != nil {
		return nil, err
	}
	v := verification{resolver: r.resolver(), mirrors: r.readOnlyMirrors()}
	var memory store.Memory
	for i, mirror := range v.mirrors {
		v.mirrors[i].Open = func(ref config.Reference) store.Reader { return memory.Reader(mirror.Open(ref)) }
		// Each mirror's own copy of a layer is read.
		fetcher := r.newFetcher(false)
		v.contents = append(v.contents,
			check.Content{Fetcher: fetcher, Readers: r.pool, Signatures: r.signatures(verifiers, true)})
	}
	if how.Run {
		v.contents[0].Builder = r.builder()
	}
	r.each(ctx, tasks, v.verify)
	return r.report(ctx, "verify")
}

type verification struct {
	resolver resolve.Resolver
	// mirrors has the first mirror and its replicas, and contents a check for each.
	mirrors  []resolve.Mirror
	contents []check.Content
}

func (v verification) verify(ctx context.Context, t *task) (outcome, error) {
	var sum stage.Summary
	var failures []error
	for i, mirror := range v.mirrors {
		found, err := v.verifyOn(ctx, t, mirror, v.contents[i].Of(t.target, t))
		if i > 0 { // a replica adds only what is wrong with it alone
			found = stage.Summary{
				RunNotes: found.RunNotes,
				Findings: filter.Where(found.Findings, func(f finding.Finding) bool {
					return !slices.Contains(sum.Findings, f)
				}),
			}
		}
		sum, failures = stage.Join(sum, found), append(failures, err)
	}
	return outcome{summary: sum}, cmp.Or(errors.Join(failures...), fault.IfAny(sum.Findings))
}

func (v verification) verifyOn(
	ctx context.Context, t *task, mirror resolve.Mirror, content check.Content,
) (stage.Summary, error) {
	tags, ofTags, err := checkTags(ctx, v.resolver, t.target, mirror)
	if err != nil {
		return ofTags, err
	}
	ofContent, err := content.Check(ctx, tags)
	if err != nil {
		return stage.Join(ofTags, ofContent), err
	}
	ofHistory, err := content.History(ctx, tags)
	return stage.Join(ofTags, ofContent, ofHistory), err
}

// chooseMirrored is choose for commands that are about the mirror, and call each image by its name there.
func (r *run) chooseMirrored(ctx context.Context) ([]*task, error) {
	tasks, err := r.choose(ctx, r.resolver(), true)
	for _, t := range tasks {
		t.title = t.names[0].Reference
	}
	return tasks, err
}

// checkTags looks a target's tags up, and finds those that are missing or not where the lock says.
func checkTags(
	ctx context.Context, resolver resolve.Resolver, target config.Target, mirror resolve.Mirror,
) ([]resolve.Tag, stage.Summary, error) {
	tags, err := resolve.LookUp(ctx, resolver.Tags(target, mirror))
	if err != nil {
		return nil, stage.Summary{}, err
	}
	for i, tag := range tags {
		if tag.Locked.RolledBack() || tag.InLock() && !tag.Overwrite {
			tags[i] = tag.Serving(tag.Locked, target.Source)
		}
	}
	return tags, check.Tags(tags, resolver.Entry(target, nil), len(resolver.Lock.Names) > 0), nil
}
