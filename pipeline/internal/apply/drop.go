package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/apply/sign"
	"github.com/fixarch/fixarch/pipeline/internal/apply/transfer"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// Dropped is what came of a plan's Drop steps.
type Dropped struct {
	Done []plan.Step
	// Notes say what the registry would not let go, and why.
	Notes []string
}

// dropping is a plan's Drop steps under way.
type dropping struct {
	Dropped
	from     store.Writer
	uploader transfer.Uploader
	// stuck has the tags that the registry cannot delete alone.
	stuck map[string]bool
	// keepsManifests is set once the registry has refused to delete one that has no tag.
	keepsManifests bool
}

// Drop does as much of a plan's Drop steps as the registry allows. The result comes even with an error.
func (d *Destination) Drop(ctx context.Context, p plan.Plan) (Dropped, error) {
	work := &dropping{
		from: d.pool.Writer(p.Repository), stuck: map[string]bool{},
		uploader: transfer.Uploader{Record: d.record, Wrote: func(int64) {}},
	}
	run := work.oneByOne
	if d.address.Layout != "" {
		run = work.together
	}
	err := run(ctx, p.Drop)
	if errors.Is(err, store.ErrNoDelete) {
		// The tag must stay whole and signed, so all the rest stays too.
		work.note("%s is left as it is, because %v. %s", p.Repository, err, deletingAdvice(p.Repository.Host))
		return work.Dropped, nil
	}
	return work.Dropped, err
}

// deletingAdvice is for a registry that refuses to delete.
func deletingAdvice(host string) string {
	const again = "and prune again so that the lock forgets them."
	if host == "ghcr.io" {
		return "GHCR deletes only on the package's page or through GitHub's API: delete the versions there, " + again
	}
	return "Delete the tags on the registry's web page or through its own API, " + again +
		" If you run Distribution yourself, set `storage.delete.enabled` there instead."
}

func (d *dropping) note(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

func (d *dropping) oneByOne(ctx context.Context, steps []plan.Step) error {
	for _, step := range steps {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		done, err := d.run(ctx, step)
		if err != nil {
			return err
		}
		if done {
			d.Done = append(d.Done, step)
		}
	}
	return nil
}

// together is for a folder, where the tags that go at one moment share a write of index.json. Its blobs stay until
// the sweep, so only the attachments need wait for the other tags.
func (d *dropping) together(ctx context.Context, steps []plan.Step) error {
	isUntag := func(step plan.Step) bool { return step.Action == plan.Untag }
	isAttachment := func(step plan.Step) bool { return digesttag.Is(step.Tag) }
	for _, untags := range filter.GroupBy(filter.Where(steps, isUntag), isAttachment) {
		err := sched.Each(untags, func(_ int, step plan.Step) error { return d.from.Delete(ctx, step.Tag) })
		if err != nil {
			return err
		}
		d.Done = append(d.Done, untags...)
	}
	return d.oneByOne(ctx, filter.Without(steps, isUntag))
}

func (d *dropping) run(ctx context.Context, step plan.Step) (done bool, err error) {
	switch step.Action {
	case plan.Untag:
		err = d.untag(ctx, step)
		if errors.Is(err, store.ErrNoDelete) && step.Shared {
			d.stuck[step.Tag] = true
			d.note("%s:%s is left: the registry cannot delete a tag alone, and its digest is still needed.",
				d.from.Name(), step.Tag)
			return false, nil
		}
	case plan.Unsign:
		if slices.ContainsFunc(step.After, func(tag string) bool { return d.stuck[tag] }) {
			return false, nil
		}
		job := sign.Job{Uploader: d.uploader, To: d.from, Subject: ocispec.Descriptor{Digest: step.Digest}}
		err = sign.Unsign(ctx, job, step.Identities)
		if store.Refused(err) {
			d.note("The signatures of %s still name what was pruned: %v.", step.Digest, err)
			return false, nil
		}
	default:
		if d.keepsManifests {
			return false, nil
		}
		err = d.from.Delete(ctx, step.Digest.String())
		if d.keepsManifests = errors.Is(err, store.ErrNoDelete); d.keepsManifests {
			d.note("Manifests without a tag are left in %s for the registry's own clean-up, because %v.",
				d.from.Name(), err)
			return false, nil
		}
	}
	return err == nil, err
}

// untag deletes by digest where a registry knows no other way, and nothing else needs the digest.
func (d *dropping) untag(ctx context.Context, step plan.Step) error {
	// Somebody may have moved the tag since it was read.
	switch current, err := store.Lookup(ctx, d.from, step.Tag); {
	case err != nil || current == "":
		return err
	case current != step.Digest:
		return &MovedError{store.Tagged(d.from.Name(), step.Tag), current}
	}
	if step.Shared {
		return d.untagAlone(ctx, step)
	}
	err := d.from.Delete(ctx, step.Tag)
	if errors.Is(err, store.ErrNoDelete) {
		return d.from.Delete(ctx, step.Digest.String())
	}
	return err
}

const (
	restoreTimeout = time.Minute
	// lookTimeout leaves most of that for the write.
	lookTimeout = restoreTimeout / 4
)

// untagAlone sees to it that the digest and its attachments outlive the tag. Some registries drop a manifest with its
// last tag, unless it was also pushed by digest. Quay drops its .sig and .att, which are then put back.
func (d *dropping) untagAlone(ctx context.Context, step plan.Step) error {
	refs := append([]string{step.Digest.String()}, step.Attached...)
	manifests, err := sched.Map(refs, func(ref string) (store.Manifest, error) { return d.from.Manifest(ctx, ref) })
	if err != nil {
		return err
	}
	if err := d.from.PutManifest(ctx, refs[0], manifests[0]); err != nil {
		return err
	}
	deleteErr := d.from.Delete(ctx, step.Tag)
	if store.Refused(deleteErr) {
		return deleteErr
	}
	// A run that is stopped must not leave the digest unsigned.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	restoreErr := sched.Each(step.Attached, func(i int, tag string) error {
		return d.putBack(ctx, tag, manifests[i+1])
	})
	if restoreErr != nil {
		return fmt.Errorf("the signatures of %s may have gone with the tag %s, so run `fixarch publish --recheck`: %w",
			step.Digest, step.Tag, restoreErr)
	}
	return deleteErr
}

// putBack also writes a tag that it cannot see, since the run may have the last copy of it.
func (d *dropping) putBack(ctx context.Context, tag string, m store.Manifest) error {
	looking, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if current, _ := store.Lookup(looking, d.from, tag); current != "" {
		return nil
	}
	return d.from.PutManifest(ctx, tag, m)
}

// Use keeps a prune out of a folder mirror, and if alone, every other run. It does nothing for a registry.
func (d *Destination) Use(ctx context.Context, alone bool) error {
	if d.address.Layout == "" {
		return nil
	}
	return d.pool.Use(ctx, d.address.Layout, alone)
}

// Sweep frees the blobs of a folder mirror that the run uses alone.
func Sweep(ctx context.Context, garbage layout.Garbage) error { return garbage.SweepLayout(ctx) }
