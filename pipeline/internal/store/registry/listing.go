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
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

const (
	// namesPerPage is the most that ECR and Distribution give.
	namesPerPage = 1000
	maxPages     = 20_000
	maxPageBytes = 128 << 20
)

func (r *repository) Tags(ctx context.Context) ([]string, error) {
	l := r.tagListing()
	if err := l.readAll(ctx); err != nil {
		return nil, r.explain(err, "listing the tags of", "", false)
	}
	return l.names, nil
}

// TagsAtOnce makes one attempt, since whoever calls it has another way.
func (r *repository) TagsAtOnce(ctx context.Context) (tags []string, isWhole bool) {
	// Kubernetes' registry has its signatures in another place than its lists.
	if kubernetes.IsRegistry(r.name.Host) {
		return nil, false
	}
	l := r.tagListing()
	get := l.request(l.query(""))
	get.streak = &streak{}
	var page listedPage
	var isRedirected bool
	err := r.host.callOnce(ctx, get, func(response *http.Response) (err error) {
		isRedirected = response.Request.Response != nil
		page, err = l.parse(response)
		return err
	})
	// A round number of tags may be a limit that the registry does not mention.
	const round = 50
	return page.names, err == nil && !isRedirected && !page.more && len(page.names)%round != 0
}

func (r *repository) tagListing() *listing {
	return &listing{host: r.host, what: "tags", seen: map[string]bool{}, request: func(query url.Values) *request {
		return r.request(http.MethodGet, strings.TrimSuffix("tags/list?"+query.Encode(), "?"), http.StatusOK)
	}}
}

// listing gathers a repository's tags or a host's repositories, page by page.
type listing struct {
	host    *host
	what    string
	request func(query url.Values) *request
	// distrustsShortPages asks for what follows the last page too, since a catalogue may be capped without a word.
	distrustsShortPages bool

	names []string
	seen  map[string]bool
	// linksFail is set once a Link header has led nowhere, as Artifactory's do.
	linksFail bool
	// sizeRefused is set once the registry has refused pages of namesPerPage.
	sizeRefused bool
}

type listedPage struct {
	names []string
	// more is whether there was a Link header, and link is where it leads, if that can be read.
	more bool
	link *url.URL
}

func (l *listing) readAll(ctx context.Context) error {
	page, err := l.read(ctx, l.query(""), nil)
	if e := store.AsError(err); e != nil && e.Status == http.StatusBadRequest && l.distrustsShortPages {
		l.sizeRefused = true
		page, err = l.read(ctx, l.query(""), nil)
	}
	if err != nil {
		return err
	}
	for range maxPages {
		added, err := l.add(page.names)
		if err != nil {
			return err
		}
		// Nexus sends no Link, so a full page may not be the last.
		isShort := !page.more && len(page.names) != namesPerPage
		if isShort && (!l.distrustsShortPages || added == 0) {
			return nil
		}
		if added == 0 && len(page.names) > 0 {
			return l.readUnpaged(ctx)
		}
		page, err = l.next(ctx, page)
		if isShort && store.Refused(err) { // it promised no more
			return nil
		}
		if err != nil {
			return laterPageError(err)
		}
	}
	return errEndlessPages
}

// query asks for the page after a name, or for the first.
func (l *listing) query(last string) url.Values {
	query := url.Values{}
	if !l.sizeRefused {
		query.Set("n", fmt.Sprint(namesPerPage))
	}
	if last != "" {
		query.Set("last", last)
	}
	return query
}

var errEndlessPages = errors.New("the registry's link to the next page is broken or never ends")

// laterPageError must not pass for a repository that is missing, or for a registry that lacks an API.
func laterPageError(err error) error {
	if store.Refused(err) {
		return errors.New("a later page failed: " + err.Error())
	}
	return err
}

func (l *listing) add(names []string) (added int, err error) {
	for _, name := range names {
		if !l.seen[name] {
			l.seen[name] = true
			l.names = append(l.names, name)
			added++
		}
	}
	return added, limits.Check("the number of "+l.what+" in a listing", len(l.names), limits.Tags)
}

// next follows the page's link, or else asks for what comes after the last name.
func (l *listing) next(ctx context.Context, page listedPage) (listedPage, error) {
	if page.link != nil && !l.linksFail {
		linked, err := l.read(ctx, nil, page.link)
		if err == nil || ctx.Err() != nil {
			return linked, err
		}
		l.linksFail = true
	}
	if len(page.names) == 0 {
		return listedPage{}, errEndlessPages
	}
	return l.read(ctx, l.query(page.names[len(page.names)-1]), nil)
}

// readUnpaged is for a registry that gave the same page twice.
func (l *listing) readUnpaged(ctx context.Context) error {
	page, err := l.read(ctx, nil, nil)
	if err != nil {
		return laterPageError(err)
	}
	if page.more {
		return errEndlessPages
	}
	_, err = l.add(page.names)
	return err
}

func (l *listing) read(ctx context.Context, query url.Values, link *url.URL) (page listedPage, err error) {
	get := l.request(query)
	get.url = link
	err = l.host.call(ctx, get, func(response *http.Response) (err error) {
		page, err = l.parse(response)
		return err
	})
	return page, err
}

func (l *listing) parse(response *http.Response) (page listedPage, err error) {
	raw, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes))
	if err != nil {
		return page, err
	}
	var body struct{ Tags, Repositories []string }
	if json.Unmarshal(raw, &body) != nil {
		return page, &store.Error{Message: "the answer is not a whole list of " + l.what, Transient: true}
	}
	page.names = slices.Concat(body.Tags, body.Repositories)
	page.link, page.more = nextLink(response)
	return page, nil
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
