package airgap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Whole is an archive of which every byte has been checked.
type Whole struct {
	// BuildsOn names the export that an update was made against, and Needs has the layers that it leaves to that one.
	BuildsOn string
	Needs    []digest.Digest
}

// CheckWhole checks all that an import would, with no mirror: the checksum, each name against the lock and the
// signers, and each blob against its digest. Its errors are the user's to correct.
func CheckWhole(ctx context.Context, file string, archives Archives, signers []attach.Verifier) (Whole, error) {
	archive := config.Reference{Archive: file}
	packed, base, err := readArchive(archive, archives)
	if err != nil {
		return Whole{}, err
	}
	refs, err := namesIn(archive, packed, archives)
	if err != nil {
		return Whole{}, err
	}
	checker := Checker{Finder: &attach.Finder{}, Signers: signers}
	blobs := map[digest.Digest]ocispec.Descriptor{}
	for _, ref := range refs {
		p := Packed{Name: nameOf(ref), From: archives.Reader(ref), Entry: packed.Names[nameOf(ref)]}
		needed, err := checker.vouchedBlobs(ctx, p)
		if err != nil {
			return Whole{}, fmt.Errorf("the archive %s is refused: %s: %w", file, p.Name, err)
		}
		for _, blob := range needed {
			blobs[blob.Digest] = ocispec.Descriptor{Digest: blob.Digest, Size: blob.Size}
		}
	}
	whole, err := checkBlobs(ctx, archives.Reader(archive), blobs, base)
	if err != nil {
		return Whole{}, fmt.Errorf("the archive %s is refused: %w", file, err)
	}
	return whole, nil
}

// vouchedBlobs lists the blobs of an image, its original and their attachments, if the lock and the signers vouch for it.
func (c Checker) vouchedBlobs(ctx context.Context, p Packed) ([]ocispec.Descriptor, error) {
	root, err := image.LoadAll(ctx, p.From, p.tag())
	if err != nil {
		return nil, err
	}
	summary, err := c.vouch(ctx, p, root)
	if len(summary.Findings) > 0 {
		return nil, errors.New(summary.Findings[0].Message)
	}
	if err != nil {
		return nil, err
	}
	nodes, err := withAttachments(ctx, c.Finder, root.WithForeignLayers(p.Entry.ForeignLayers))
	if err != nil {
		return nil, err
	}
	original, err := p.Original(ctx)
	if original == nil {
		return image.BlobsOf(nodes), err
	}
	ofOriginal, err := withAttachments(ctx, c.Finder, original)
	return image.BlobsOf(slices.Concat(nodes, ofOriginal)), err
}

// checkBlobs reads the blobs in the archive's own order, but for those that an update leaves out.
func checkBlobs(
	ctx context.Context, from store.Reader, blobs map[digest.Digest]ocispec.Descriptor, base *pack.Base,
) (whole Whole, err error) {
	if base == nil {
		base = &pack.Base{}
	}
	whole.BuildsOn = base.Name
	var held []ocispec.Descriptor
	for _, d := range slices.Sorted(maps.Keys(blobs)) {
		if base.Layers[d] != nil {
			whole.Needs = append(whole.Needs, d)
		} else {
			held = append(held, blobs[d])
		}
	}
	return whole, sched.EachUpTo(runtime.GOMAXPROCS(0), held, func(_ int, blob ocispec.Descriptor) error {
		content, err := from.Blob(ctx, blob)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(io.Discard, content)
		return err
	})
}
