package attach

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// signatures has what Lacks has lately read of digests. Every tag of a digest asks about the same .sig, which
// grows with the number of those tags.
type signatures struct {
	sets    sched.Recent[store.Place, *image.Node]
	bundles sched.Recent[store.Place, []ocispec.Descriptor]
	// lost are the blobs of a .sig that are gone or damaged.
	lost sched.Recent[store.Place, []digest.Digest]
	// claims have the identity that each layer of a .sig names, whoever signed it.
	claims sched.Recent[store.Place, []claim]
}

// ForgetSignatures is for whoever may have changed a digest's signatures.
func (f *Finder) ForgetSignatures(from store.Reader, subject digest.Digest) {
	key := store.In(from, subject)
	f.signatures.sets.Forget(key)
	f.signatures.bundles.Forget(key)
	f.signatures.lost.Forget(key)
	f.signatures.claims.Forget(key)
}

// A parsed manifest takes about this many times the memory of its text.
const parsedWeight = 4

// signatureSet gives nil for a .sig that is missing or cannot be understood.
func (f *Finder) signatureSet(ctx context.Context, from store.Reader, subject digest.Digest) (*image.Node, error) {
	return f.signatures.sets.Do(ctx, store.In(from, subject), func() (*image.Node, int, error) {
		set, err := Open(ctx, from, digesttag.Of(subject, Signatures))
		if errors.As(err, new(*image.FormatError)) {
			return nil, 0, nil
		}
		if set == nil || err != nil {
			return nil, 0, err
		}
		return set, parsedWeight * len(set.Raw), nil
	})
}

func (f *Finder) bundleLayers(
	ctx context.Context, from store.Reader, subject digest.Digest,
) ([]ocispec.Descriptor, error) {
	const layerBytes = 512
	return f.signatures.bundles.Do(ctx, store.In(from, subject), func() ([]ocispec.Descriptor, int, error) {
		bundles, err := f.Bundles(ctx, from, subject)
		return BundleLayers(bundles), layerBytes * len(bundles), err
	})
}

func (f *Finder) lostBlobs(
	ctx context.Context, from store.Reader, subject digest.Digest, set *image.Node,
) ([]digest.Digest, error) {
	const atOnce, digestBytes = 16, 100
	return f.signatures.lost.Do(ctx, store.In(from, subject), func() (lost []digest.Digest, _ int, _ error) {
		// Signatures by several keys share a blob.
		blobs := filter.GroupBy(set.Blobs(), func(blob ocispec.Descriptor) string {
			return fmt.Sprint(blob.Digest, " ", blob.Size)
		})
		intact := make([]bool, len(blobs))
		err := sched.EachUpTo(atOnce, blobs, func(i int, same []ocispec.Descriptor) (err error) {
			intact[i], err = f.blobs.isIntact(ctx, from, same[0])
			return err
		})
		for i, same := range blobs {
			if !intact[i] {
				lost = append(lost, same[0].Digest)
			}
		}
		return lost, digestBytes * len(lost), err
	})
}

type claim struct {
	identity string
	layer    *ocispec.Descriptor
}

// likeliestFirst yields the layers of a digest's .sig, and first those that name a right identity. Each of the digest's
// many tags then has one signature to check.
func (f *Finder) likeliestFirst(
	ctx context.Context, from store.Reader, subject digest.Digest, rightName func(identity string) bool,
) (iter.Seq[ocispec.Descriptor], error) {
	claims, err := f.signatures.claims.Do(ctx, store.In(from, subject), func() (claims []claim, _ int, _ error) {
		set, err := Open(ctx, from, digesttag.Of(subject, Signatures))
		if set == nil || err != nil {
			return nil, 0, err
		}
		for i, layer := range set.Layers {
			if rightName != nil { // otherwise any layer will do, and none is read ahead
				if layer, _, err = withData(ctx, from, layer); err != nil {
					return nil, 0, err
				}
			}
			identity, _ := nameIn(layer.Data, subject)
			claims = append(claims, claim{identity, &set.Layers[i]})
		}
		return claims, parsedWeight * len(set.Raw), nil
	})
	return func(yield func(ocispec.Descriptor) bool) {
		for _, right := range []bool{true, false} {
			for _, c := range claims {
				if right == (rightName == nil || rightName(c.identity)) && !yield(*c.layer) {
					return
				}
			}
		}
	}, err
}
