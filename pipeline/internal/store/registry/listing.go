package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

const (
	// tagsPerPage is the most that ECR and Distribution give.
	tagsPerPage  = 1000
	maxPages     = 20_000
	maxPageBytes = 128 << 20
)

func (r *repository) Tags(ctx context.Context) ([]string, error) {
	listing := &tagListing{repository: r, seen: map[string]bool{}}
	if err := listing.readAll(ctx); err != nil {
		return nil, r.explain(err, "listing the tags of", "", false)
	}
	return listing.tags, nil
}

// tagListing gathers a repository's tags, page by page.
type tagListing struct {
	repository *repository
	tags       []string
	seen       map[string]bool
	// linksFail is set once a Link header has led nowhere, as Artifactory's do.
	linksFail bool
}

type tagPage struct {
	Tags []string
	// more is whether there was a Link header, and link is where it leads, if that can be read.
	more bool
	link *url.URL
}

func (l *tagListing) readAll(ctx context.Context) error {
	page, err := l.read(ctx, url.Values{"n": {fmt.Sprint(tagsPerPage)}}, nil)
	if err != nil {
		return err
	}
	for range maxPages {
		added, err := l.add(page.Tags)
		if err != nil {
			return err
		}
		// Nexus sends no Link, so a full page may not be the last.
		if !page.more && len(page.Tags) != tagsPerPage {
			return nil
		}
		if added == 0 && len(page.Tags) > 0 {
			return l.readUnpaged(ctx)
		}
		page, err = l.next(ctx, page)
		if err != nil {
			return laterPageError(err)
		}
	}
	return errEndlessPages
}

var errEndlessPages = errors.New("the registry's link to the next page is broken or never ends")

// laterPageError must not pass for a repository that is missing, or for a registry that lacks an API.
func laterPageError(err error) error {
	if store.Refused(err) {
		return errors.New("a later page failed: " + err.Error())
	}
	return err
}

func (l *tagListing) add(tags []string) (added int, err error) {
	for _, tag := range tags {
		if !l.seen[tag] {
			l.seen[tag] = true
			l.tags = append(l.tags, tag)
			added++
		}
	}
	return added, limits.Check("the number of tags in a repository", len(l.tags), limits.Tags)
}

// next follows the page's link, or else asks for what comes after the last tag.
func (l *tagListing) next(ctx context.Context, page tagPage) (tagPage, error) {
	if page.link != nil && !l.linksFail {
		linked, err := l.read(ctx, nil, page.link)
		if err == nil || ctx.Err() != nil {
			return linked, err
		}
		l.linksFail = true
	}
	if len(page.Tags) == 0 {
		return tagPage{}, errEndlessPages
	}
	return l.read(ctx, url.Values{"n": {fmt.Sprint(tagsPerPage)}, "last": {page.Tags[len(page.Tags)-1]}}, nil)
}

// readUnpaged is for a registry that gave the same page twice.
func (l *tagListing) readUnpaged(ctx context.Context) error {
	page, err := l.read(ctx, nil, nil)
	if err != nil {
		return laterPageError(err)
	}
	if page.more {
		return errEndlessPages
	}
	_, err = l.add(page.Tags)
	return err
}

func (l *tagListing) read(ctx context.Context, query url.Values, link *url.URL) (page tagPage, err error) {
	get := l.repository.request(http.MethodGet, strings.TrimSuffix("tags/list?"+query.Encode(), "?"), http.StatusOK)
	get.url = link
	err = l.repository.host.call(ctx, get, func(response *http.Response) error {
		raw, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes))
		if err != nil {
			return err
		}
		page = tagPage{}
		page.link, page.more = nextLink(response)
		if json.Unmarshal(raw, &page) != nil {
			return &store.Error{Message: "the answer is not a whole list of tags", Transient: true}
		}
		return nil
	})
	return page, err
}

var nextLinkPattern = regexp.MustCompile(`<([^>]+)>[^,]*rel="?next"?`)

// nextLink gives a nil link, and more, for one that cannot be read.
func nextLink(response *http.Response) (link *url.URL, more bool) {
	match := nextLinkPattern.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ","))
	if match == nil {
		return nil, false
	}
	link, _ = response.Request.URL.Parse(match[1])
	return link, true
}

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
