package registry

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/ecrhost"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

var immutableWords = regexp.MustCompile(`(?i)immutab|does not allow updating|operation is disallowed`)

// advice gives the next step for what registries are known to answer, or "".
func (h *host) advice(err error, ref string, writing bool) string {
	e := store.AsError(err)
	if e == nil || e.Status == 0 {
		return ""
	}
	if errors.As(err, new(refusedURLs)) {
		return urlsAdvice
	}
	if refused, ok := errors.AsType[refusedKind](err); ok {
		return refused.advice()
	}
	if e.Status == http.StatusProxyAuthRequired {
		return "check the user and password in HTTP_PROXY, and NO_PROXY"
	}
	if e.Status == http.StatusPreconditionFailed && !immutableWords.MatchString(e.Message) {
		return policyAdvice(strings.ToLower(e.Message))
	}
	login := "run `docker login " + h.settings.Host + "` with an account that may "
	switch digestTag := digesttag.Is(ref); {
	case !errors.Is(e, store.ErrDenied) && !writing:
		return ""
	case !writing:
		return "check the name, and " + login + "read it" + h.logins.hint()
	case immutableWords.MatchString(e.Code+e.Message) && digestTag:
		return "a new name or key must rewrite this tag: exempt sha256-* tags from the registry's immutability rule"
	case immutableWords.MatchString(e.Code + e.Message):
		return "the tag is immutable: publish under another name, set `overwrite: false`, or lift the rule"
	case e.Code == "NAME_UNKNOWN" && ecrhost.Is(h.settings.Host) && !h.settings.CreateRepositories:
		return "create the repository first, or set `create-repositories: true` for the host under registries"
	case e.Code == "NAME_UNKNOWN" || strings.Contains(e.Message, "project") && strings.Contains(e.Message, "not found"):
		return "create the repository or project first, or let the registry create it on push"
	case e.Status == http.StatusRequestEntityTooLarge:
		return "raise the limit on requests in the registry or its proxy, such as nginx's client_max_body_size, " +
			"and check the quota"
	case e.Code == "NAME_INVALID":
		return "if the registry allows no nested paths, set `flatten: true`"
	case e.Status == http.StatusUnsupportedMediaType:
		return "the registry refuses this media type; zot needs docker2s2 in its compat setting"
	case errors.Is(e, store.ErrDenied) && digestTag:
		return "the account must be allowed to write and rewrite sha256-* tags"
	case errors.Is(e, store.ErrDenied):
		return login + "push there" + h.logins.hint()
	}
	return ""
}

// policyAdvice follows the registry's own reason, since Harbor answers 412 for each of its project policies.
func policyAdvice(reason string) string {
	switch {
	case strings.Contains(reason, "vulnerab"):
		return "the registry's vulnerability policy blocks this image: " +
			"have it scanned, allow its CVEs in the project, or use another version"
	case strings.Contains(reason, "not signed"):
		return "the registry hides manifests that are not signed: " +
			"sign or delete this one, or suspend that policy for one run"
	}
	return "a policy of the registry blocks this manifest: see the project's settings there"
}

// hostFailure is an error with a cause that names no image, so that a report can tell it once for many.
type hostFailure struct {
	error
	cause string
}

func (f hostFailure) Unwrap() error { return f.error }

// Cause is what the failure has in common with others of its kind.
func (f hostFailure) Cause() string { return f.cause }

// withCause marks a failure that is the host's or the login's. Content that is missing is one image's own.
func (h *host) withCause(err error, advice string, writing bool) error {
	e := store.AsError(err)
	if e == nil || errors.Is(e, store.ErrNotFound) && !writing {
		return err
	}
	cause := h.settings.Host + ": " + kindOf(e)
	if advice != "" {
		cause += "; " + advice
	}
	return hostFailure{err, cause}
}

// kindOf is an error without the details that differ from one request to the next, such as a repository or a port.
func kindOf(e *store.Error) string {
	switch {
	case e.Status == 0 && e.Transient:
		return "no answer"
	case e.Status != 0 && (e.Transient || errors.Is(e, store.ErrDenied) || errors.Is(e, store.ErrNotFound)):
		return strings.TrimSpace(fmt.Sprint(e.Status, " ", http.StatusText(e.Status), " ", e.Code))
	}
	return e.Error()
}

// waits reports requests that are put off: once for each host and kind of failure, however many requests wait,
// and again as a reminder if that goes on.
type waits struct {
	mu       sync.Mutex
	reported map[string]time.Time
}

func (w *waits) isNews(host string, e *store.Error, now time.Time) bool {
	const reminder = time.Minute
	w.mu.Lock()
	defer w.mu.Unlock()
	key := host + " " + kindOf(e)
	if now.Sub(w.reported[key]) < reminder {
		return false
	}
	if w.reported == nil {
		w.reported = map[string]time.Time{}
	}
	w.reported[key] = now
	return true
}
