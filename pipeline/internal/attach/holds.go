package attach

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// MarkLost marks the attachments whose blobs are gone, since registries keep those.
func MarkLost(ctx context.Context, found BySubject) error {
	var blobs foundBlobs
	return sched.Each(slices.Collect(maps.Values(found)), func(_ int, all []Attachment) error {
		return sched.Each(all, func(i int, a Attachment) error {
			whole, err := blobs.hasAll(ctx, a.Node.From, image.BlobsOf(a.Node.Leaves()))
			all[i].Lost = !whole
			return err
		})
	})
}

// HasLayer reports whether the layers of a .sig or .att have a signature.
func HasLayer(layers []ocispec.Descriptor, wanted ocispec.Descriptor) bool {
	return slices.ContainsFunc(layers, func(layer ocispec.Descriptor) bool {
		return layer.Digest == wanted.Digest && maps.Equal(layer.Annotations, wanted.Annotations)
	})
}

// HoldsCarried reports whether a repository has all of an attachment that was found elsewhere. What is withheld
// counts as whole, since nothing can be added to it.
func (f *Finder) HoldsCarried(ctx context.Context, from store.Reader, a Attachment) (bool, error) {
	held, err := f.holdsCarried(ctx, from, a)
	if errors.Is(err, store.ErrWithheld) {
		return true, nil
	}
	return held, err
}

func (f *Finder) holdsCarried(ctx context.Context, from store.Reader, a Attachment) (bool, error) {
	switch a.Suffix {
	case Signatures:
		set, err := f.signatureSet(ctx, from, a.Subject)
		if !hasLayers(set, a.Node) {
			return false, err
		}
		lost, err := f.lostBlobs(ctx, from, a.Subject, set)
		return len(lost) == 0, err
	case Attestations:
		set, err := Open(ctx, from, a.Tag())
		if err != nil || !hasLayers(set, a.Node) {
			return false, err
		}
		return f.blobs.hasAll(ctx, from, set.Blobs())
	case SBOMs:
		// An SBOM that the mirror has already is left alone.
		if current, err := store.Lookup(ctx, from, a.Tag()); current != a.Node.Digest {
			return current != "", err
		}
	default:
		if listed, err := f.lists(ctx, from, a); !listed {
			return false, err
		}
	}
	return f.blobs.hasAll(ctx, from, image.BlobsOf(a.Node.Leaves()))
}

// hasLayers takes nil for a set that does not exist.
func hasLayers(set, wanted *image.Node) bool {
	lacks := func(layer ocispec.Descriptor) bool { return !HasLayer(set.Layers, layer) }
	return set != nil && !slices.ContainsFunc(wanted.Layers, lacks)
}

// lists reports whether a referrer is there, and can be found.
func (f *Finder) lists(ctx context.Context, from store.Reader, a Attachment) (bool, error) {
	ref := a.Node.Digest.String()
	_, err := from.Resolve(ctx, ref)
	switch {
	case store.HasStatus(err, http.StatusPreconditionFailed): // a policy hides it, so only the list can tell
	case err != nil && store.Absent(ctx, from, ref, err):
		return false, nil
	case err != nil:
		return false, err
	default:
		if api, err := f.HasReferrersAPI(ctx, from, a.Subject); api || err != nil {
			return api, err
		}
	}
	entries, err := f.referrers(ctx, from, a.Subject, true)
	return slices.ContainsFunc(entries, func(e ocispec.Descriptor) bool { return e.Digest == a.Node.Digest }), err
}

// HoldsRepair reports whether every verifier's signer has attested a repair, in each format that the digest has.
func (f *Finder) HoldsRepair(
	ctx context.Context, from store.Reader, subject digest.Digest, predicate json.RawMessage, r Requirement,
) (bool, error) {
	var sets [][]ocispec.Descriptor
	if r.Sig {
		switch set, err := Open(ctx, from, digesttag.Of(subject, Attestations)); {
		case errors.Is(err, store.ErrWithheld): // nothing can be added to it
		case set == nil || err != nil:
			return false, err
		default:
			if whole, err := f.blobs.hasAll(ctx, from, set.Blobs()); !whole {
				return false, err
			}
			sets = append(sets, set.Layers)
		}
	}
	bundles, err := f.bundleLayers(ctx, from, subject)
	if err != nil {
		return false, err
	}
	if r.Bundle || len(bundles) > 0 {
		sets = append(sets, bundles)
	}
	statement := RepairStatement(from.Name().Repository, subject, predicate)
	for _, layers := range sets {
		for _, verifier := range r.Verifiers {
			if found, err := HoldsStatement(ctx, from, layers, verifier, subject, statement); !found {
				return false, err
			}
		}
	}
	return true, nil
}
