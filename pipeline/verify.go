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
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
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
	r, err := begin(ctx, cfg, options, true)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if cfg.Signing == nil {
		r.Note("Signatures are not checked, because images.yaml has no signing section.")
	}
	if len(r.Lock.Names) == 0 {
		r.Note("The tags' digests are not checked, because there is no lock.")
	}
	verifiers, err := r.LoadVerifiers(ctx)
	if err != nil {
		return nil, err
	}
	tasks, err := r.ChooseMirrored(ctx)
	if err != nil {
		return nil, err
	}
	v := &verification{resolver: r.Resolver(), mirrors: r.ReadOnlyMirrors()}
	var memory store.Memory
	for i, mirror := range v.mirrors {
		v.mirrors[i].Open = func(ref config.Reference) store.Reader { return memory.Reader(mirror.Open(ref)) }
		// Each mirror's own copy of a layer is read.
		fetcher := r.FreshFetcher()
		v.contents = append(v.contents, check.Content{
			Config: cfg, Fetcher: fetcher, Readers: r.Pool, Signatures: r.Signatures(verifiers, true),
		})
	}
	if how.Run {
		v.contents[0].Builder = r.Builder()
	}
	r.Each(ctx, tasks, v.verify)
	for _, reporter := range r.reporters {
		if repairs, _ := v.repairs.Peek(reporter.task); repairs != nil {
			reporter.image.Repaired, reporter.image.Repairs = true, repairs
		}
	}
	return r.report(ctx, "verify")
}

type verification struct {
	resolver resolve.Resolver
	// mirrors has the first mirror and its replicas, and contents a check for each.
	mirrors  []resolve.Mirror
	contents []check.Content
	// repairs has nil for an image that is not repaired.
	repairs sched.Once[*run.Task, map[string]Action]
}

func (v *verification) verify(ctx context.Context, t *run.Task) (run.Outcome, error) {
	var sum stage.Summary
	var failures []error
	for i, mirror := range v.mirrors {
		content := v.contents[i]
		content.Target, content.Progress = t.Target, t
		content.Mirrors = slices.Delete(slices.Clone(v.mirrors), i, i+1)
		found, err := v.verifyOn(ctx, t, mirror, content)
		if i > 0 { // a replica adds only what is wrong with it alone
			found = stage.Summary{
				RunNotes: found.RunNotes,
				Findings: filter.Where(found.Findings, func(f finding.Finding) bool {
					return !slices.Contains(sum.Findings, f)
				}),
			}
		}
		sum = stage.Join(sum, found)
		failures = append(failures, err)
	}
	return run.Outcome{Summary: sum}, cmp.Or(errors.Join(failures...), fault.IfAny(sum.Findings))
}

func (v *verification) verifyOn(
	ctx context.Context, t *run.Task, mirror resolve.Mirror, content check.Content,
) (stage.Summary, error) {
	tags, ofTags, err := checkTags(ctx, v.resolver, t.Target, mirror)
	if err != nil {
		return ofTags, err
	}
	ofContent, err := content.Check(ctx, tags)
	if err != nil {
		return stage.Join(ofTags, ofContent), err
	}
	if mirror.Address == v.mirrors[0].Address {
		repairs, err := content.Signatures.Repairs(ctx, tags)
		if err != nil {
			return stage.Join(ofTags, ofContent), err
		}
		v.repairs.Get(t, func() map[string]Action { return repairs })
	}
	ofHistory, err := content.History(ctx, tags)
	if err != nil {
		return stage.Join(ofTags, ofContent, ofHistory), err
	}
	ofOriginals, err := content.Originals(ctx, tags)
	return stage.Join(ofTags, ofContent, ofHistory, ofOriginals), err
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
	wanted := resolver.Entry(target, nil)
	if resolver.Config.Imported { // the settings that made the image have stayed outside
		wanted.Settings = tags[0].Locked.Settings
	}
	return tags, check.Tags(tags, wanted, len(resolver.Lock.Names) > 0), nil
}
