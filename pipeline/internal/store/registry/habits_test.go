package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// pager is a way to list tags.
type pager struct {
	// maxPage bounds a page whatever n says. 0 means no bound.
	maxPage               int
	ignoresN, ignoresLast bool
	// link is the path that the Link header names, or "" for no header.
	link string
}

func (p pager) serving(count int) (rig.Hook, []string) {
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf("1.0.%05d", i))
	}
	return fake.On("/v2/app/tags/list", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		rest := all
		if !p.ignoresLast {
			rest = all[slices.Index(all, r.FormValue("last"))+1:]
		}
		page := rest
		if n, err := strconv.Atoi(r.FormValue("n")); err == nil && !p.ignoresN {
			page = page[:min(n, len(page))]
		}
		if p.maxPage > 0 {
			page = page[:min(p.maxPage, len(page))]
		}
		if p.link != "" && len(page) < len(rest) {
			w.Header().Set("Link", fmt.Sprintf(`<%s?n=%d&last=%s>; rel="next"`, p.link, len(page), page[len(page)-1]))
		}
		_, _ = w.Write(fixture.Must(json.Marshal(map[string][]string{"tags": page})))
	}), all
}

func (p pager) listsWhole(t *testing.T) {
	for _, count := range []int{0, 1, 999, 1000, 1001, 2000, 2345} {
		s := newSite(t, Options{})
		hook, want := p.serving(count)
		s.SetHook(hook)
		if got, err := s.reader().Tags(t.Context()); err != nil || !slices.Equal(got, want) {
			t.Errorf("%+v: got %d of %d tags, %v", p, len(got), count, err)
		}
	}
}

// Nexus honours n and sends no Link: sonatype/nexus-public#117.
func TestNexusSendsNoLink(t *testing.T) { pager{}.listsWhole(t) }

// Artifactory's Link has a wrong path: renovatebot/renovate#20745.
func TestArtifactorysLinkHasAWrongPath(t *testing.T) {
	pager{link: "/v2/wrong/tags/list"}.listsWhole(t)
	pager{link: "/v2/wrong/tags/list", maxPage: 300}.listsWhole(t)
}

func TestOtherWaysToPageTags(t *testing.T) {
	pager{link: "/v2/app/tags/list", maxPage: 100}.listsWhole(t)
	pager{ignoresN: true, ignoresLast: true}.listsWhole(t)
	pager{ignoresLast: true}.listsWhole(t)
}

func TestAListingThatBreaksOffIsAnError(t *testing.T) {
	s := newSite(t, Options{})
	endless, _ := pager{link: "/v2/app/tags/list", maxPage: 100, ignoresLast: true}.serving(200)
	s.SetHook(endless)
	_, err := s.reader().Tags(t.Context())
	s.fails(err, "never ends")

	firstPage, _ := pager{}.serving(2000)
	s.SetHook(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.FormValue("last") != "" {
			fake.Status(http.StatusNotFound)(w, r, registry)
			return
		}
		firstPage(w, r, registry)
	})
	_, err = s.reader().Tags(t.Context())
	s.fails(err, "a later page")
	equal(s, "taken for a missing repository", errors.Is(err, store.ErrNotFound), false)
}

// ECR Public answers every blob HEAD with 401: aws/containers-roadmap#2671.
func TestECRPublicRefusesABlobHead(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("^HEAD .*/blobs/", fake.Status(http.StatusUnauthorized)))
	for _, from := range []store.Reader{s.client.Source(s.app), s.reader(), s.writer()} {
		equal(s, "a blob that is there", fixture.Must(from.HasBlob(t.Context(), s.layer.Descriptor)), true)
		equal(s, "one that is not", fixture.Must(from.HasBlob(t.Context(), randomBlob(1, 1).Descriptor)), false)
	}
	equal(s, "HEADs", s.count("HEAD"), 1)
}

// Harbor's proxy cache answers 404 to a HEAD of a blob that it has not fetched yet: goharbor/harbor#22609.
func TestHarborsProxyCacheDeniesABlobHead(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("^HEAD .*/blobs/", fake.Status(http.StatusNotFound)))
	source, missing := s.client.Source(s.app), randomBlob(1, 1).Descriptor
	equal(s, "a blob that is there", fixture.Must(source.HasBlob(t.Context(), s.layer.Descriptor)), true)
	equal(s, "one that is not", fixture.Must(source.HasBlob(t.Context(), missing)), false)
	s.Requests()
	equal(s, "on a mirror", fixture.Must(s.writer().HasBlob(t.Context(), missing)), false)
	equal(s, "requests before an upload", len(s.Requests()), 1)
}

// GHCR redirects a request for referrers to the package's web page: artifacthub/hub#4785.
func TestGHCRRedirectsReferrersToAWebPage(t *testing.T) {
	for _, status := range []int{http.StatusSeeOther, http.StatusFound} {
		s := newSite(t, Options{})
		page := s.serve(func(http.ResponseWriter, *http.Request) { t.Error("the web page was asked for") })
		s.SetHook(fake.On("/referrers/", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, page+"/-/v2/packages/"+url.PathEscape(r.URL.Path), status)
		}))
		_, err := s.reader().Referrers(t.Context(), s.image.Digest)
		equal(s, "error", err, store.ErrNoReferrersAPI)
		equal(s, "requests", s.count("/referrers/"), 1)
	}
}

// registry.k8s.io sends every request on to another registry.
func TestReferrersFollowARedirectToAnotherRegistry(t *testing.T) {
	s := newSite(t, Options{})
	other := s.serve(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("page") {
			w.Header().Set("Link", `<?page=2>; rel="next"`)
		}
		_, _ = fmt.Fprintf(w, `{"schemaVersion":2,"manifests":[{"digest":%q}]}`, s.image.Digest)
	})
	s.SetHook(fake.On("/referrers/", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, other+strings.Replace(r.URL.Path, "/v2/", "/v2/region/", 1), http.StatusTemporaryRedirect)
	}))
	equal(s, "referrers", len(fixture.Must(s.reader().Referrers(t.Context(), s.image.Digest))), 2)
}

// Harbor answers 412 for each of its project policies: goharbor/harbor#19408.
func TestHarbors412HasManyReasons(t *testing.T) {
	for reason, advice := range map[string]string{
		"the image has 3 vulnerabilities of severity High": "vulnerability policy",
		"the image is not signed by cosign":                "sign or delete",
		"some later rule":                                  "a policy of the registry",
	} {
		s := newSite(t, Options{})
		s.SetHook(fake.On("/manifests/", refusing(http.StatusPreconditionFailed, "PROJECTPOLICYVIOLATION", reason)))
		_, err := store.Lookup(t.Context(), s.reader(), "1")
		s.fails(err, reason, advice)
		equal(s, "advises signing", strings.Contains(err.Error(), "sign or"), advice == "sign or delete")
	}
}

// Traefik ends a request whose body takes longer than its read timeout. Here the link is so narrow that an upload
// makes the deadline only beside at most one other.
func TestTraefikCutsSlowUploads(t *testing.T) {
	t.Parallel()
	const uploads, deadline = 16, 300 * time.Millisecond
	s := newSite(t, Options{})
	var inFlight, cut atomic.Int64
	s.SetHook(fake.On("^PUT", func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		inFlight.Add(1)
		time.Sleep(deadline / 3)
		if inFlight.Load() <= 2 {
			inFlight.Add(-1)
			registry.ServeHTTP(w, r)
			return
		}
		time.Sleep(deadline * 2 / 3)
		cut.Add(1)
		inFlight.Add(-1)
		panic(http.ErrAbortHandler)
	}))
	var all sync.WaitGroup
	for i := range uploads {
		all.Go(func() {
			blob := randomBlob(byte(i+1), 1000)
			equal(s, "error", s.writer().PutBlob(t.Context(), blob.Descriptor, "", store.FromBytes(blob.Content)), nil)
		})
	}
	all.Wait()
	// With no lowering, each of the uploads is cut nine times.
	if cut.Load() > 4*uploads {
		t.Errorf("%d uploads were cut", cut.Load())
	}
}

func TestALostUploadSessionIsOpenedAgain(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("^PUT", fake.First(1, refusing(http.StatusNotFound, "BLOB_UPLOAD_UNKNOWN", "gone"))))
	blob := randomBlob(1, 10)
	s.succeeds(s.writer().PutBlob(t.Context(), blob.Descriptor, "", store.FromBytes(blob.Content)))
	equal(s, "sessions", s.count("POST"), 2)

	broken := func() (io.ReadCloser, error) { return nil, errors.New("the source broke") }
	s.fails(s.writer().PutBlob(t.Context(), randomBlob(2, 10).Descriptor, "", broken), "the source broke")
	equal(s, "sessions for a source that fails", s.count("POST"), 1)
}
