package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Referrers does not let a refusal pass for a missing API, or for an empty list, where the repository has the API.
func (r *repository) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	referrers, err := r.listReferrers(ctx, subject)
	if !isRefusedList(err) {
		return referrers, err
	}
	if hasAPI, probeErr := r.hasReferrersAPI(ctx); !hasAPI {
		return nil, cmp.Or(probeErr, err)
	}
	// Some refuse to list the referrers of a manifest that they lack.
	if found, err := store.Lookup(ctx, r, subject.String()); found == "" || err != nil {
		return nil, err
	}
	// The manifest may only just have arrived.
	if referrers, err = r.listReferrers(ctx, subject); !isRefusedList(err) {
		return referrers, err
	}
	return nil, fmt.Errorf("%s lists the referrers of other digests, and refuses those of %s: %w",
		r.name, subject, store.AsError(err))
}

// isRefusedList is false for a 404, which is how the specification has a registry say that it lacks the API.
func isRefusedList(err error) bool {
	isMissing := store.HasStatus(err, http.StatusNotFound)
	return errors.Is(err, store.ErrNoReferrersAPI) && store.Refused(err) && !isMissing
}

// hasReferrersAPI asks once about a digest that is no manifest's, unless the repository has given a list already.
func (r *repository) hasReferrersAPI(ctx context.Context) (bool, error) {
	return r.host.listsReferrers.Do(ctx, r.name.Repository, func() (bool, error) {
		_, err := r.listReferrers(ctx, ocispec.DescriptorEmptyJSON.Digest)
		if errors.Is(err, store.ErrNoReferrersAPI) {
			return false, nil
		}
		return err == nil, err
	})
}

func (r *repository) listReferrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	referrers, link, err := r.referrersPage(ctx, subject, nil)
	// Registries without the API refuse the path in many ways.
	if store.Refused(err) {
		return nil, fmt.Errorf("%w: %w", store.ErrNoReferrersAPI, err)
	}
	if errors.Is(err, errWebPage) || errors.Is(err, store.ErrNoReferrersAPI) {
		return nil, store.ErrNoReferrersAPI
	}
	for seen := map[string]bool{}; err == nil && link != nil; {
		if seen[link.String()] || len(seen) > limits.IndexEntries {
			err = errEndlessPages
			break
		}
		seen[link.String()] = true
		var more []ocispec.Descriptor
		more, link, err = r.referrersPage(ctx, subject, link)
		referrers = append(referrers, more...)
		err = laterPageError(err)
		if errors.Is(err, store.ErrNoReferrersAPI) {
			err = errEndlessPages
		}
		if len(referrers) > limits.IndexEntries {
			break
		}
	}
	if err == nil {
		err = limits.Check("the number of a digest's referrers", len(referrers), limits.IndexEntries)
	}
	if err == nil {
		r.host.listsReferrers.Set(r.name.Repository, true)
	}
	for _, referrer := range referrers {
		r.host.referrers.Store(referrer.Digest.String(), true)
	}
	return referrers, r.explain(err, "listing the referrers of", subject.String(), false)
}

// referrersPage reads the first page if link is nil. next is nil after the last.
func (r *repository) referrersPage(
	ctx context.Context, subject digest.Digest, link *url.URL,
) (referrers []ocispec.Descriptor, next *url.URL, err error) {
	get := r.request(http.MethodGet, "referrers/"+subject.String(), http.StatusOK)
	get.url = link
	err = r.host.call(ctx, get, func(response *http.Response) error {
		raw, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes))
		if err != nil {
			return err
		}
		var index ocispec.Index
		err = json.Unmarshal(raw, &index)
		if err != nil && response.Header.Get("Content-Type") == ocispec.MediaTypeImageIndex {
			return &store.Error{Message: "the answer is not a whole list of referrers", Transient: true}
		}
		if err != nil || index.SchemaVersion != 2 {
			return store.ErrNoReferrersAPI
		}
		var more bool
		referrers = index.Manifests
		next, more = nextLink(response)
		if more && next == nil {
			return errEndlessPages
		}
		return nil
	})
	return referrers, next, err
}
