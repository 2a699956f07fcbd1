// Package store is the one reader and one writer of a repository, and the readers that wrap another. Its folders
// implement them: registry over the network, layout on disk, and pool for either.
package store

import (
	"cmp"
	"context"
	"io"
	"strings"
	"unique"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
)

// Reader reads one repository. A ref is a tag or a digest.
type Reader interface {
	// Name is the repository, with no tag or digest.
	Name() config.Reference
	// Resolve finds a manifest's digest without fetching it, where that can be done.
	Resolve(ctx context.Context, ref string) (digest.Digest, error)
	Manifest(ctx context.Context, ref string) (Manifest, error)
	// Blob checks the content as it is read, and withholds the end of a corrupt blob.
	Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error)
	HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error)
	Tags(ctx context.Context) ([]string, error)
	// TagsAtOnce is Tags in one request at most. isWhole is false if that may not have given them all.
	TagsAtOnce(ctx context.Context) (tags []string, isWhole bool)
	Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error)
}

// Readers opens repositories for the stages that must not write.
type Readers interface {
	// Source reads a repository through its host's pull-from endpoints, if it has any.
	Source(ref config.Reference) Reader
	// Reader reads a repository where it is.
	Reader(ref config.Reference) Reader
}

// Writer also writes one repository.
type Writer interface {
	Reader
	// PutBlob stores a blob. If the named sibling repository, which may be this one, holds it, it may be
	// mounted from there; otherwise open is called, once for each attempt.
	PutBlob(ctx context.Context, blob ocispec.Descriptor, sibling string, open Opener) error
	PutManifest(ctx context.Context, ref string, m Manifest) error
	// Delete removes a tag or a manifest. It fails with ErrNoDelete if the registry has no such way.
	Delete(ctx context.Context, ref string) error
}

// IsDigest tells a ref that is a digest from a tag.
func IsDigest(ref string) bool { return strings.Contains(ref, ":") }

// Ref is the digest of a reference, else its tag.
func Ref(r config.Reference) string { return cmp.Or(r.Digest.String(), r.Tag) }

// Repository is a reference without its tag and digest.
func Repository(ref config.Reference) config.Reference {
	ref.Tag, ref.Digest = "", ""
	return ref
}

// Tagged is a tag in a reference's repository.
func Tagged(ref config.Reference, tag string) config.Reference {
	ref.Tag, ref.Digest = tag, ""
	return ref
}

// Place is a digest in a repository. One is kept for every blob of a run, so it is small.
type Place struct {
	repository unique.Handle[config.Reference]
	digest     digest.Digest
}

// In makes a Place.
func In(repository Reader, d digest.Digest) Place { return At(repository.Name(), d) }

// At is In for a repository that has not been opened.
func At(repository config.Reference, d digest.Digest) Place { return Place{unique.Make(repository), d} }
