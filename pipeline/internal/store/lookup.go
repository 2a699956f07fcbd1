package store

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
)

// Lookup finds what a mirror holds under a tag or digest, or "" for nothing. It fails for a tag that cannot be
// known, so its "" makes a tag safe to write.
func Lookup(ctx context.Context, mirror Reader, ref string) (digest.Digest, error) {
	found, err := mirror.Resolve(ctx, ref)
	if Absent(ctx, mirror, ref, err) {
		return "", nil
	}
	return found, err
}

// LookupOrAssume is Lookup for a repository that may not have been made yet, which Quay and others refuse to talk
// about. If neither the tag nor the tag list may be read, it assumes that the tag is not there, and says so.
// Whoever must not overwrite the tag calls Lookup before writing it, when the repository exists.
func LookupOrAssume(ctx context.Context, mirror Reader, tag string) (found digest.Digest, assumed bool, err error) {
	found, err = mirror.Resolve(ctx, tag)
	switch presenceOf(ctx, mirror, tag, err) {
	case absent:
		return "", false, nil
	case hidden:
		// A writer hears of a bad login from its first write, with the advice that fits.
		if r, ok := mirror.(pushReader); ok && r.PrecedesWrites() || !AsError(err).LoginRefused {
			return "", true, nil
		}
	}
	return found, false, err
}

// pushReader is a Reader that knows whether the run is going to write its repository.
type pushReader interface{ PrecedesWrites() bool }

// BlobIsGone is for whoever would give something up because of a missing blob. HasBlob may take a refusal for
// "no", which at worst costs an upload; here a refusal is an error.
func BlobIsGone(ctx context.Context, from Reader, blob ocispec.Descriptor) (bool, error) {
	body, err := from.Blob(ctx, blob)
	if errors.Is(err, ErrNotFound) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return false, body.Close()
}

// neverStored is the digest of no manifest.
var neverStored = digest.FromString("not a manifest")

// ManifestIsGone is for whoever would give something up because reading a digest has failed. A refusal counts only in a
// repository that serves other manifests, and also refuses one that it cannot have.
func ManifestIsGone(ctx context.Context, from Reader, err error) bool {
	if !errors.Is(err, ErrDenied) {
		return errors.Is(err, ErrNotFound)
	}
	if _, err := from.Resolve(ctx, neverStored.String()); !errors.Is(err, ErrDenied) {
		return false
	}
	prover, canProve := from.(manifestServer)
	return !canProve || prover.ServesManifests(ctx)
}

// Absent reports whether an error from reading ref shows that it is not there. Some registries refuse to talk
// about a missing manifest, so a refused tag counts if the tag list can be read and lacks it. A refused digest
// always counts: Harbor hides a manifest until it is signed, and pushing a digest again does no harm.
func Absent(ctx context.Context, mirror Reader, ref string, err error) bool {
	if IsDigest(ref) && (errors.Is(err, ErrDenied) || HasStatus(err, http.StatusPreconditionFailed)) {
		return true
	}
	switch presenceOf(ctx, mirror, ref, err) {
	case absent:
		return true
	case hidden:
		// A repository's first tag is a signature's, and until then its tag list is missing too.
		prover, ok := mirror.(manifestServer)
		return ok && digesttag.Is(ref) && prover.ServesManifests(ctx)
	}
	return false
}

// manifestServer is a Reader that can show that it is allowed to read its repository.
type manifestServer interface{ ServesManifests(context.Context) bool }

type presence int

const (
	mayExist presence = iota
	absent
	// hidden means that the whole repository may not be read.
	hidden
)

// presenceOf judges the error from reading a tag.
func presenceOf(ctx context.Context, mirror Reader, tag string, err error) presence {
	if errors.Is(err, ErrNotFound) {
		return absent
	}
	if !errors.Is(err, ErrDenied) || AsError(err) == nil {
		return mayExist
	}
	tags, err := mirror.Tags(ctx)
	switch {
	case errors.Is(err, ErrDenied):
		return hidden
	case err == nil && !slices.Contains(tags, tag), IsUnknownRepository(err):
		return absent
	}
	return mayExist
}

// IsUnknownRepository tells a registry's own word from the 404 of a proxy that serves no tag lists.
func IsUnknownRepository(err error) bool {
	e := AsError(err)
	return e != nil && e.Status == http.StatusNotFound && e.Code != "" && e.Code != "UNSUPPORTED"
}
