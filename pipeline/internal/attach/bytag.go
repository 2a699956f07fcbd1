package attach

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

type subjectIn struct {
	repository config.Reference
	subject    digest.Digest
}

// digestTags gives what a subject's tags hold, by suffix, and leaves out those that do not exist.
//
// It asks for them by name. A tag list would take fewer requests, but registry.k8s.io leaves signatures out of it,
// and on Quay it can run to thousands of pages. A HEAD costs none of Docker Hub's pulls.
func (f *Finder) digestTags(
	ctx context.Context, from store.Reader, subject digest.Digest,
) (map[string]digest.Digest, error) {
	return f.tagged.Do(ctx, subjectIn{from.Name(), subject}, func() (bySuffix map[string]digest.Digest, err error) {
		suffixes := []string{Signatures, Attestations, SBOMs, ""}
		found, err := sched.Map(suffixes, func(suffix string) (digest.Digest, error) {
			if suffix == "" {
				if api, err := f.HasReferrersAPI(ctx, from, subject); api || err != nil {
					return "", err
				}
			}
			return f.resolve(ctx, from, digesttag.Of(subject, suffix))
		})
		for i, d := range found {
			if d == "" {
				continue
			}
			if bySuffix == nil {
				bySuffix = map[string]digest.Digest{} // most subjects have none, and a run keeps them all
			}
			bySuffix[suffixes[i]] = d
		}
		return bySuffix, err
	})
}

// resolve gives "" for a tag that does not exist.
func (f *Finder) resolve(ctx context.Context, from store.Reader, tag string) (digest.Digest, error) {
	// On disk the list is whole, and costs nothing.
	if from.Name().Host == "" && f.listLacks(ctx, from, tag) {
		return "", nil
	}
	found, err := from.Resolve(ctx, tag)
	switch {
	case err == nil:
		return found, nil
	case errors.Is(err, store.ErrNotFound):
		return "", nil
	case store.Refused(err) && (f.listLacks(ctx, from, tag) || store.Absent(ctx, from, tag, err)):
		return "", nil // some registries refuse to talk about what is missing
	}
	return "", err
}

// listLacks reports whether a repository's tags can be listed, and a digest tag is not among them.
func (f *Finder) listLacks(ctx context.Context, from store.Reader, tag string) bool {
	listed, err := f.listings.Do(ctx, from.Name(), func() (map[string]bool, error) {
		tags, err := from.Tags(ctx)
		listed := map[string]bool{}
		for _, tag := range tags {
			if digesttag.Is(tag) {
				listed[tag] = true
			}
		}
		return listed, err
	})
	return err == nil && !listed[tag]
}
