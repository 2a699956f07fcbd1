package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// These are for a digest of the lock that cannot be had from any mirror.
var (
	errNoCopy      = errors.New("no mirror holds it whole any more")
	errCopyUnknown = errors.New("only a replica that cannot be read may still hold it whole")
)

// copier puts digests under tags of one mirror, from the mirrors' own copies. It is told of all the tags first, so
// that it reads and signs each digest once, however many of them get it.
type copier struct {
	on      mirror
	signing *config.Signing
	sources []*copySource
	// expected has the plans' requests, without their trees.
	expected map[copyOf][]plan.Request
}

// copyOf is a digest in a repository, as the lock names that.
type copyOf struct {
	repository string
	digest     digest.Digest
}

// copySource is a mirror to copy from. Each has a batch of its own, since what one has lost another may have.
type copySource struct {
	mirror
	// finder is not the run's, which may remember the mirror from before it was signed.
	finder attach.Finder
	copies sched.Once[copyOf, assembledCopy]
	batch  apply.Batch
}

type assembledCopy struct {
	root    *image.Node
	carried attach.BySubject
}

func (r restorer) copier(on mirror) *copier {
	c := &copier{on: on, signing: r.signing, expected: map[copyOf][]plan.Request{}}
	for _, from := range r.mirrors {
		c.sources = append(c.sources, &copySource{mirror: from})
	}
	return c
}

func copyFor(tag resolve.Tag, d digest.Digest) copyOf {
	repository, _ := config.SplitName(tag.Name)
	return copyOf{repository, d}
}

func (c *copier) request(t *run.Task, tag resolve.Tag) plan.Request {
	return plan.Request{Image: resolve.Image{Target: t.Target, Tags: []resolve.Tag{tag}}, Signing: c.signing}
}

// expect must come before any put. The tag's name may then be signed by the put of another.
func (c *copier) expect(t *run.Task, tag resolve.Tag, d digest.Digest) {
	c.expected[copyFor(tag, d)] = append(c.expected[copyFor(tag, d)], c.request(t, tag))
}

// put takes a digest from the first mirror that has it whole.
func (c *copier) put(
	ctx context.Context, t *run.Task, tag resolve.Tag, d digest.Digest,
) (sum apply.Outcome, err error) {
	missing := errNoCopy
	for i, from := range c.sources {
		found, err := c.read(ctx, from, tag, d)
		switch {
		case errors.Is(err, store.ErrNotFound):
			continue
		case err != nil && from.Address != c.on.Address && i > 0: // a replica that is down stops no other
			missing = errCopyUnknown
			continue
		case err != nil:
			return sum, err
		}
		request := c.request(t, tag)
		request.Root, request.Carried = found.root, found.carried
		written, err := c.on.carryOut(ctx, t, plan.Publish(request), &from.batch)
		sum = sum.Plus(written)
		// A write may be answered with "not found" too.
		if blob, _ := errors.AsType[*spool.SourceError](err); blob == nil || !errors.Is(blob, store.ErrNotFound) {
			return sum, err
		}
	}
	return sum, fmt.Errorf("%s: %w", d, missing)
}

// read also adds all that is expected of the digest to the source's batch.
func (c *copier) read(ctx context.Context, from *copySource, tag resolve.Tag, d digest.Digest) (assembledCopy, error) {
	return from.copies.Do(ctx, copyFor(tag, d), func() (found assembledCopy, err error) {
		found.root, err = image.LoadAll(ctx, from.Open(from.Address.At(tag.Name)), d.String())
		if err == nil && from.Address != c.on.Address {
			found.carried, err = from.finder.FindAll(ctx, slices.Collect(found.root.All()))
		}
		if err != nil {
			return found, err
		}
		for _, request := range c.expected[copyFor(tag, d)] {
			request.Root, request.Carried = found.root, found.carried
			from.batch.Add(plan.Publish(request))
		}
		return found, nil
	})
}
