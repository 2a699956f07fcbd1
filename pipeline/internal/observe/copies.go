package observe

import (
	"context"
	"errors"
	"net/http"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Elsewhere is where a digest may be had that a mirror lacks, and that the source has not given in this run.
type Elsewhere struct {
	// Mirrors gives the other mirrors that answer, and whether those are all. Unless it is patient, it does not wait
	// for one that hangs.
	Mirrors func(patient bool) (others []resolve.Mirror, all bool)
	// Upstream may complete what the mirrors have lost, and may be nil. Only a recheck fetches whole histories from it.
	Upstream store.Reader
}

// copyIn is a digest in a repository, as read for the mirror itself or for another.
type copyIn struct {
	store.Place
	own, foreignLayers bool
}

// findCopy takes a digest from the first place that has it whole: the repository itself, another mirror, or upstream.
func (l *look) findCopy(ctx context.Context, h plan.Holding, tagged bool, how want) error {
	if _, found := l.Contents[h.Digest]; found {
		return nil
	}
	content, ownErr := l.ownCopy(ctx, h)
	// A registry that blocks unsigned images hides an unfinished copy, which another mirror's can complete.
	if ownErr != nil && (tagged || !store.HasStatus(ownErr, http.StatusPreconditionFailed)) {
		return ownErr
	}
	if content.Root != nil {
		return l.useOwnCopy(ctx, h, content, tagged, how)
	}
	content, sure := l.othersCopy(ctx, h, how.needed)
	if content.Root == nil && ownErr != nil {
		return ownErr
	}
	if content.Root == nil && l.Elsewhere.Upstream != nil && (tagged || how.needed || l.Depth == Thorough) {
		content.Root = l.pieceTogether(ctx, h)
		l.MayLackAttachments[h.Digest] = !sure && !tagged
	}
	l.Damaged[h.Digest] = content.Root == nil
	l.unsure = l.unsure || !sure || l.denied && content.Root == nil
	if content.Root != nil {
		l.Contents[h.Digest] = content
	}
	return context.Cause(ctx)
}

func (l *look) ownCopy(ctx context.Context, h plan.Holding) (plan.Content, error) {
	content, err := l.copyFrom(ctx, l.from, h, true)
	if errors.Is(err, store.ErrDenied) && len(l.Tags) == 0 {
		l.denied = true // the repository may not exist yet
		return content, nil
	}
	return content, err
}

// othersCopy is not sure if it has found none, and a mirror that could not be read may have one.
func (l *look) othersCopy(ctx context.Context, h plan.Holding, patient bool) (_ plan.Content, sure bool) {
	for _, waits := range []bool{false, true} {
		others, all := l.Elsewhere.Mirrors(waits)
		for _, from := range finishedFirst(ctx, others, h) {
			content, err := l.copyFrom(ctx, from, h, false)
			if content.Root != nil {
				return content, true
			}
			all = all && err == nil
		}
		if all || !patient {
			return plan.Content{}, all
		}
	}
	return plan.Content{}, false
}

// pieceTogether takes each part of a digest from wherever it is. It gives nil if one is nowhere, or if that is not
// known, since the mirror is then no worse off.
func (l *look) pieceTogether(ctx context.Context, h plan.Holding) *image.Node {
	from := l.Gaps.Unfilled(l.Elsewhere.Upstream) // a source may lie on a mirror
	others, _ := l.Elsewhere.Mirrors(false)
	for _, other := range others {
		from = store.Prefer(l.Gaps.Unfilled(other.Open(other.Address.At(h.Name))), from)
	}
	from = store.Prefer(l.Gaps.Unfilled(l.from), from)
	root, err := image.LoadAll(ctx, from, h.Digest.String())
	if err != nil {
		return nil
	}
	root = root.WithForeignLayers(h.ForeignLayers)
	has := func(blob ocispec.Descriptor) (bool, error) { return from.HasBlob(ctx, blob) }
	if whole, _ := all(image.BlobsOf(root.Leaves()), has); !whole {
		return nil
	}
	return root
}

// copyFrom gives no Root if the repository does not have the digest whole. Another mirror's copy comes with all that is
// attached to it there.
func (m *Mirror) copyFrom(ctx context.Context, from store.Reader, h plan.Holding, own bool) (plan.Content, error) {
	key := copyIn{store.In(from, h.Digest), own, h.ForeignLayers}
	content, err := m.copies.Do(ctx, key, func() (c plan.Content, bytes int, err error) {
		if c.Root, err = m.loadWhole(ctx, from, h); c.Root == nil {
			return c, 0, err
		}
		nodes := slices.Collect(c.Root.All())
		if !own {
			found, err := m.copyFinder.FindAll(ctx, nodes)
			if err != nil {
				return c, 0, err
			}
			if err := attach.MarkLost(ctx, found); err != nil {
				return c, 0, err
			}
			c.Carried, _ = plan.Carry(found, nodes)
		}
		return c, weightOf(c), nil
	})
	if err != nil {
		return plan.Content{}, err
	}
	return content, nil
}

// weightOf is roughly the memory that content takes.
func weightOf(c plan.Content) (bytes int) {
	const parsed = 4
	for n := range c.Root.All() {
		bytes += len(n.Raw)
		for _, a := range c.Carried[n.Digest] {
			bytes += len(a.Node.Raw)
		}
	}
	return parsed * bytes
}

// loadWhole gives nil if a manifest or a blob is gone, or was before the run.
func (m *Mirror) loadWhole(ctx context.Context, from store.Reader, h plan.Holding) (*image.Node, error) {
	root, err := image.LoadAll(ctx, from, h.Digest.String())
	if isBroken(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	root = root.WithForeignLayers(h.ForeignLayers)
	blobs := image.BlobsOf(root.Leaves())
	whole, err := all(blobs, func(blob ocispec.Descriptor) (bool, error) {
		if had, err := m.Fetcher.Has(ctx, from, blob); had || err != nil {
			return had, err
		}
		// A refusal is no loss.
		gone, err := store.BlobIsGone(ctx, from, blob)
		return !gone, err
	})
	if !whole || err != nil {
		return nil, err
	}
	manifests := filter.Map(slices.Collect(root.All()), (*image.Node).Descriptor)
	wasMissing := func(part ocispec.Descriptor) bool { return m.Gaps.Has(from, part) }
	if slices.ContainsFunc(slices.Concat(manifests, blobs), wasMissing) {
		return nil, nil
	}
	return root, nil
}
