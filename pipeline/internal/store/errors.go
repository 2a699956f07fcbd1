package store

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

var (
	// ErrNotFound matches any error about something that is not there.
	ErrNotFound = errors.New("not found")
	// ErrDenied matches a registry's 401 or 403.
	ErrDenied = errors.New("denied")
	// ErrCorrupt matches content that does not have its digest or size.
	ErrCorrupt = errors.New("corrupt")
	// ErrDamaged matches content that was wrong, and came differently when it was fetched again. The registry's
	// copy may well be right, so reading it anew is worth a try.
	ErrDamaged = errors.New("the content was damaged on its way; run again, and check any proxy in between")
	// ErrNoReferrersAPI means that referrers are kept under a tag instead.
	ErrNoReferrersAPI = errors.New("no referrers API")
	// ErrWithheld matches an attachment that exists, and that a policy of the registry keeps from being read. The
	// run's report lists those, so a caller may go on without it. It must not be overwritten.
	ErrWithheld = errors.New("the registry withholds this attachment")
	// ErrNoAttestations matches the refusal to take a manifest, because it is or lists an attestation of BuildKit's.
	ErrNoAttestations = errors.New("the registry refuses BuildKit's attestations")
	// ErrNoDelete means that a registry does not delete in the way that was asked: by tag, or at all.
	ErrNoDelete = errors.New("the registry does not delete this")
)

// Error is a failed exchange with a host. Status is 0 if there was no answer.
// It never holds a URL, whose query may be a secret.
type Error struct {
	Status        int
	Code, Message string

	// Err is the network's own error, if there is one.
	Err error
	// Transient means that another attempt may work, and Unreachable that no connection was made.
	Transient, Unreachable bool
	RetryAfter             time.Duration
	// LoginRefused means that the credentials were turned down, whatever was asked for.
	LoginRefused bool
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return e.Message
	}
	text := fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status))
	if said := strings.TrimSpace(e.Code + " " + e.Message); said != "" {
		text += " (" + said + ")"
	}
	return text
}

func (e *Error) Unwrap() error { return e.Err }

// Is lets callers ask for ErrNotFound and ErrDenied.
func (e *Error) Is(target error) bool {
	return target == ErrNotFound && e.Status == http.StatusNotFound ||
		target == ErrDenied && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden)
}

// AsError is the Error in err, or nil.
func AsError(err error) *Error {
	e, _ := errors.AsType[*Error](err)
	return e
}

// Refused reports whether a host answered, and asking again would not help.
func Refused(err error) bool {
	e := AsError(err)
	return e != nil && e.Status >= http.StatusBadRequest && !e.Transient
}

// HasStatus reports whether a host answered with a status.
func HasStatus(err error, status int) bool {
	e := AsError(err)
	return e != nil && e.Status == status
}
