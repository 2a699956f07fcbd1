package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fixarch/fixarch/internal/loopback"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

const (
	defaultConcurrency = 64
	maxRedirects       = 10
)

// host is one registry: its connections, its limits and its way of signing in.
type host struct {
	client   *Client
	settings config.Registry
	address  string
	http     *http.Client
	// limiter bounds all requests, and uploads those that send a blob.
	limiter, uploads *sched.Limiter
	large            *largeDownloads
	logins           *logins
	auth             *authorizer

	pulse   pulse
	outages outages
	reached atomic.Bool
	// servesBase is set unless the ping got a 404.
	servesBase atomic.Bool
	// answersBare says, by question, whether a bare 404 is the host's only way to say that something is missing.
	answersBare sync.Map
	// refusesBlobHead is set once a GET has got what a HEAD was refused.
	refusesBlobHead atomic.Bool
	// lacksDeleteScope is set once the token service has refused to hear of deleting.
	lacksDeleteScope atomic.Bool
	// tokensNameNobody is set once the token service has left the user out of the token for a right password.
	tokensNameNobody atomic.Bool
	// chunkSize is the most that one request of an upload may carry, or 0.
	chunkSize atomic.Int64
	// knownManifests has, by repository, the digest of one manifest that is there.
	knownManifests sync.Map
	// refusedBlobs has the repositories of which a blob was taken to be missing, because it was refused.
	refusedBlobs sync.Map
	// created has, by repository, the error of making it, or nil.
	created sched.Once[string, error]
	// referrers has the digests, as text, that the referrers API has listed.
	referrers sync.Map
	// listsReferrers has, by repository, whether the referrers API answers there.
	listsReferrers sched.Once[string, bool]

	handshake sync.Mutex
	// pings counts the tries at the handshake that have ended.
	pings atomic.Int64
	// earlyLeft is how many more look-ups may go beside the ping, which has no slot and counts as a request too.
	earlyLeft atomic.Int64
	base      *url.URL
	// unreachable is kept so that a dead host costs one wait, not one for each image.
	unreachable error
}

func newHost(client *Client, settings config.Registry) *host {
	concurrency := min(cmp.Or(settings.Concurrency, defaultConcurrency), sched.OpenFiles().Requests)
	h := &host{
		client: client, settings: settings, address: settings.Host,
		limiter: sched.NewLimiter(concurrency), uploads: sched.NewLimiter(concurrency),
		large: newLargeDownloads(concurrency, client.Patience()),
		logins: &logins{
			host: settings.Host, fallback: client.options.Keychain, secrets: &client.secrets,
			known: map[string]answer{}, accounts: map[Login]*account{},
		},
	}
	if h.address == "docker.io" {
		h.address = "registry-1.docker.io"
	}
	h.http = &http.Client{
		Transport:     client.logged(hostTransport{client.transports, settings.Host, h.address}),
		CheckRedirect: h.checkRedirect,
	}
	h.auth = &authorizer{host: h}
	h.chunkSize.Store(settings.ChunkSize)
	h.earlyLeft.Store(int64(concurrency - 1))
	return h
}

// isCrowded reports whether a request waits for one that is under way.
func (h *host) isCrowded() bool {
	return h.limiter.HasWaiters() || h.uploads.HasWaiters() || h.client.transports.connections.HasWaiters()
}

// mayBePlain reports whether a URL is safe for credentials or marked as if it were.
func (h *host) mayBePlain(u *url.URL) bool {
	return u.Scheme == "https" || loopback.Is(u.Host) || h.client.Settings(u.Host).PlainHTTP ||
		h.settings.PlainHTTP && u.Hostname() == hostname(h.address)
}

var (
	errRedirect   = errors.New("refused a redirect")
	referrersPath = regexp.MustCompile(`/v2/.+/referrers/sha\d+(:|%3[aA])[0-9a-f]+$`)
)

func (h *host) checkRedirect(next *http.Request, via []*http.Request) error {
	origin := via[0]
	if len(via) > maxRedirects {
		return fmt.Errorf("%w: there were more than %d in a row", errRedirect, maxRedirects)
	}
	// GHCR sends a request for referrers to the package's web page.
	leavesAPI := next.Response.StatusCode == http.StatusSeeOther || !referrersPath.MatchString(next.URL.EscapedPath())
	if leavesAPI && referrersPath.MatchString(origin.URL.Path) {
		return fmt.Errorf("%w: %w", errRedirect, store.ErrNoReferrersAPI)
	}
	next.Header.Del("Referer")
	if sameOrigin(next.URL, origin.URL) {
		return nil
	}
	next.Header.Del("Authorization")
	// A blob is checked against its digest, so it may come over any link.
	blobRead := origin.Body == nil && strings.Contains(origin.URL.Path, "/blobs/sha")
	switch {
	case origin.Method == http.MethodPost && origin.Body != nil:
		return fmt.Errorf("%w that would send credentials to %s", errRedirect, next.URL.Host)
	case !blobRead && !h.mayBePlain(next.URL):
		return fmt.Errorf("%w to plain HTTP at %s: mark that host `plain-http: true` to allow it",
			errRedirect, next.URL.Host)
	}
	return nil
}
