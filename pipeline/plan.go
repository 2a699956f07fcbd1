package pipeline

import (
	"context"
	"errors"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// Plan reports what Publish would do. It writes nothing, and needs neither a builder nor a private key.
func Plan(ctx context.Context, cfg *config.Config, options Options, how PublishOptions) (*Report, error) {
	r, err := newRun(cfg, options, setting{PublishOptions: how})
	if err != nil {
		return nil, err
	}
	defer r.close()
	jobs, err := r.prepare(ctx, func(ctx context.Context) error {
		r.loadVerifiersIfAny(ctx, "The plan leaves signatures out")
		return nil
	})
	if err != nil {
		return nil, err
	}
	r.finish(ctx, jobs, (*job).plan)
	return r.report(ctx, "plan")
}

func (j *job) plan(ctx context.Context) error {
	if err := j.resolve(ctx); err != nil {
		return err
	}
	if err := j.endIfCurrent(ctx); err != nil || j.over {
		return err
	}
	d, err := j.decide(ctx)
	if err != nil {
		return err
	}
	if _, err := j.findAttachments(ctx, d); err != nil {
		return err
	}
	if d.root != nil {
		d.leaves = d.root.Leaves()
	} else {
		j.note("The digest and the size of the rebuilt platforms are known only once they are built.")
	}
	names := j.namesIn(Created, Moved)
	if j.changed.Store(len(names) > 0); j.Recheck {
		names = j.namesIn(Created, Moved, Unchanged)
	}
	if err := j.countBytes(ctx, d.leaves, names); err != nil {
		return err
	}
	if unchanged := j.namesIn(Unchanged); len(unchanged) > 0 {
		if err := j.planSignatures(ctx, d.root, unchanged); err != nil {
			return err
		}
	}
	for i, n := range j.names {
		j.result.Names[i] = j.state(n)
	}
	j.markMended()
	return nil
}

// countBytes counts each blob once in the run, and not at all if it can be mounted.
func (j *job) countBytes(ctx context.Context, leaves []*image.Node, names []*name) error {
	var blobs []ocispec.Descriptor
	for _, leaf := range leaves {
		blobs = append(blobs, leaf.Blobs()...)
	}
	if len(names) == 0 {
		return nil
	}
	return together.Each(blobs, func(_ int, blob ocispec.Descriptor) error {
		for _, group := range byRepository(slices.Concat(names, j.names)) {
			// A repository that does not exist yet may refuse the question.
			if has, err := j.mover.Has(ctx, group[0].reader, blob); has || err != nil && !errors.Is(err, store.ErrDenied) {
				return err
			}
		}
		if _, counted := j.planned.LoadOrStore(blob.Digest, true); !counted {
			j.mover.Wrote(blob.Size)
		}
		return nil
	})
}

func (j *job) planSignatures(ctx context.Context, root *image.Node, names []*name) error {
	for n := range root.All() {
		signed, err := j.signedFor(ctx, names, n.Digest)
		if err != nil {
			return err
		}
		if !signed {
			j.changed.Store(true)
			j.note("Signatures that are missing would be added.")
			break
		}
	}
	return nil
}
