package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/limits"
)

// registry reads one repository over the Distribution API.
type registry struct {
	host    *host
	name    config.Reference
	actions string
}

var acceptManifests = http.Header{"Accept": {strings.Join([]string{
	ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest, DockerList, DockerManifest, DockerSchema1, "*/*",
}, ", ")}}

func (r *registry) Name() config.Reference { return r.name }

func (r *registry) request(method, path string, accept ...int) *request {
	return &request{
		method: method, path: r.name.Repository + "/" + path, accept: accept,
		repository: r.name.Repository, scopes: []string{"repository:" + r.name.Repository + ":" + r.actions},
	}
}

// explain says what failed where, and what to do about it.
func (r *registry) explain(err error, doing, ref string, writing bool) error {
	if err == nil {
		return nil
	}
	place := r.name
	if isDigest(ref) {
		place.Digest = digest.Digest(ref)
	} else {
		place.Tag = ref
	}
	if next := advice(err, r.name.Host, ref, writing); next != "" {
		return fmt.Errorf("%s %s: %w; %s", doing, place, err, next)
	}
	return fmt.Errorf("%s %s: %w", doing, place, err)
}

func (r *registry) Resolve(ctx context.Context, ref string) (found digest.Digest, err error) {
	head := r.request(http.MethodHead, "manifests/"+ref, http.StatusOK)
	head.header = acceptManifests
	err = r.host.call(ctx, head, func(response *http.Response) error {
		found, _ = digest.Parse(response.Header.Get("Docker-Content-Digest"))
		return nil
	})
	// A HEAD has no body to say why it was refused, and some registries give it no digest.
	switch {
	case err == nil && isDigest(ref):
		return digest.Digest(ref), nil
	case err == nil && found.Validate() == nil:
		return found, nil
	case err == nil, Refused(err) && !errors.Is(err, ErrNotFound):
		m, err := r.Manifest(ctx, ref)
		return m.Digest, err
	}
	return "", r.explain(err, "looking up", ref, false)
}

func (r *registry) Manifest(ctx context.Context, ref string) (m Manifest, err error) {
	get := r.request(http.MethodGet, "manifests/"+ref, http.StatusOK)
	get.header = acceptManifests
	err = r.host.call(ctx, get, func(response *http.Response) error {
		raw, err := readManifest(response.Body)
		if err == nil {
			m, err = checkedManifest(raw, response.Header.Get("Content-Type"), ref)
		}
		return err
	})
	return m, r.explain(err, "reading", ref, false)
}

func readManifest(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, limits.ManifestBytes+1))
	if err != nil {
		return nil, err
	}
	return raw, limits.Check("a manifest's size in bytes", len(raw), limits.ManifestBytes)
}

func (r *registry) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	err := r.host.call(ctx, r.request(http.MethodHead, "blobs/"+blob.Digest.String(), http.StatusOK), nil)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, r.explain(err, "looking for the blob", blob.Digest.String(), false)
}

func (r *registry) Tags(ctx context.Context) ([]string, error) {
	var tags []string
	err := r.pages(ctx, "tags/list?n=1000", func(page []byte) error {
		var list struct{ Tags []string }
		if err := json.Unmarshal(page, &list); err != nil {
			return err
		}
		tags = append(tags, list.Tags...)
		return limits.Check("the number of tags in a repository", len(tags), limits.Tags)
	})
	return tags, r.explain(err, "listing the tags of", "", false)
}

func (r *registry) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	var referrers []ocispec.Descriptor
	err := r.pages(ctx, "referrers/"+subject.String(), func(page []byte) error {
		var index ocispec.Index
		if json.Unmarshal(page, &index) != nil || index.SchemaVersion != 2 {
			return ErrNoReferrersAPI
		}
		referrers = append(referrers, index.Manifests...)
		return limits.Check("the number of a digest's referrers", len(referrers), limits.ListEntries)
	})
	// Registries without the API refuse the path in many ways.
	if Refused(err) {
		return nil, ErrNoReferrersAPI
	}
	return referrers, r.explain(err, "listing the referrers of", subject.String(), false)
}

var nextLink = regexp.MustCompile(`<([^>]+)>[^,]*rel="?next"?`)

// pages follows a listing's Link headers.
func (r *registry) pages(ctx context.Context, path string, use func(page []byte) error) error {
	const mostPages, largestPage = 20_000, 128 << 20
	get := r.request(http.MethodGet, path, http.StatusOK)
	for seen := map[string]bool{}; get != nil; {
		var page []byte
		var next *request
		err := r.host.call(ctx, get, func(response *http.Response) (err error) {
			if link := nextLink.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ",")); link != nil {
				next = r.request(http.MethodGet, path, http.StatusOK)
				if next.url, err = response.Request.URL.Parse(link[1]); err != nil || seen[next.url.String()] || len(seen) > mostPages {
					return errors.New("the registry's link to the next page is broken or never ends")
				}
			}
			page, err = io.ReadAll(io.LimitReader(response.Body, largestPage))
			return err
		})
		if err == nil {
			err = use(page)
		}
		if err != nil {
			return err
		}
		if get = next; get != nil {
			seen[get.url.String()] = true
		}
	}
	return nil
}
