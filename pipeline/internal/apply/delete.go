package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Delete does as much of a deletion as the registry allows. gone has the images' tags that were deleted, and notes
// say what is left, and why. Both come even with an error.
func (d *Destination) Delete(
	ctx context.Context, deletion plan.Deletion,
) (gone map[string]bool, notes []string, err error) {
	from := d.pool.Writer(deletion.Repository)
	gone = map[string]bool{}
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	for _, tag := range deletion.Tags {
		switch err := untag(ctx, from, tag); {
		case errors.Is(err, store.ErrNoDelete) && tag.Shared:
			note("%s:%s is left: the registry cannot delete a tag alone, and its digest is still needed.",
				deletion.Repository, tag.Tag)
		case errors.Is(err, store.ErrNoDelete):
			// The tag must stay whole and signed, so all the rest stays too.
			note("%s is left as it is, because %v. Turn deleting on, or use the registry's own tools.",
				deletion.Repository, err)
			return gone, notes, nil
		case err != nil:
			return gone, notes, err
		default:
			gone[tag.Tag] = true
		}
	}
	for _, tag := range deletion.Attachments {
		if err := untag(ctx, from, tag); err != nil && !errors.Is(err, store.ErrNoDelete) {
			return gone, notes, err
		}
	}
	for _, manifest := range deletion.Manifests {
		switch err := remove(ctx, from, manifest.String()); {
		case errors.Is(err, store.ErrNoDelete):
			note("Manifests without a tag are left in %s for the registry's own clean-up, because %v.",
				deletion.Repository, err)
			return gone, notes, nil
		case err != nil:
			return gone, notes, err
		}
	}
	return gone, notes, nil
}

// untag deletes by digest where a registry knows no other way, and nothing else needs the digest.
func untag(ctx context.Context, from store.Writer, tag plan.Untag) error {
	// Somebody may have moved the tag since it was read.
	switch current, err := store.Lookup(ctx, from, tag.Tag); {
	case err != nil || current == "":
		return err
	case current != tag.Digest:
		return fmt.Errorf("%s:%s has moved to %s meanwhile: prune again when nothing else is writing there",
			from.Name(), tag.Tag, current)
	}
	if tag.Shared {
		// Some registries drop a manifest with its last tag, unless it was also pushed by digest.
		m, err := from.Manifest(ctx, tag.Digest.String())
		if err != nil {
			return err
		}
		if err := from.PutManifest(ctx, tag.Digest.String(), m); err != nil {
			return err
		}
	}
	err := remove(ctx, from, tag.Tag)
	if errors.Is(err, store.ErrNoDelete) && !tag.Shared {
		err = remove(ctx, from, tag.Digest.String())
	}
	return err
}

func remove(ctx context.Context, from store.Writer, ref string) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return from.Delete(ctx, ref)
}

// Use keeps a prune out of a folder mirror, and if alone, every other run. It does nothing for a registry.
func (d *Destination) Use(ctx context.Context, alone bool) error {
	if d.address.Layout == "" {
		return nil
	}
	return d.pool.Use(ctx, d.address.Layout, alone)
}

// Sweep frees the blobs of a folder mirror that the run uses alone. A registry has its own garbage collector.
func (d *Destination) Sweep(ctx context.Context, spared []digest.Digest) (freed int64, err error) {
	if d.address.Layout == "" {
		return 0, nil
	}
	return d.pool.SweepLayout(ctx, d.address.Layout, spared)
}
