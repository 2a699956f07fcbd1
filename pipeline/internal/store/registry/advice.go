package registry

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

var immutableWords = regexp.MustCompile(`(?i)immutab|does not allow updating|operation is disallowed`)

// advice gives the next step for what registries are known to answer, or "".
func (h *host) advice(err error, ref string, writing bool) string {
	e := store.AsError(err)
	if e == nil || e.Status == 0 {
		return ""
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
	case e.Code == "NAME_UNKNOWN" || strings.Contains(e.Message, "project") && strings.Contains(e.Message, "not found"):
		return "create the repository or project first, or let the registry create it on push"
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
