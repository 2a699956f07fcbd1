package registry

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func (r *repository) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	referrers, link, err := r.referrersPage(ctx, subject, nil)
	// Registries without the API refuse the path in many ways.
	if store.Refused(err) || errors.Is(err, errWebPage) || errors.Is(err, store.ErrNoReferrersAPI) {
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
		referrers, err = append(referrers, more...), laterPageError(err)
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
