package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// account is a login, and what one host has made of it. Registries lock an account after a few wrong passwords, so
// a login is tried by one request at a time until it has worked, and no more once it has been found wrong.
type account struct {
	Login
	// turn is held by the request that tries the login for the others.
	turn *semaphore.Weighted

	mu       sync.Mutex
	standing standing
}

type standing struct {
	// doubts counts the refusals that the login may have caused.
	doubts int
	// good means that the login has worked since the last of them, and worked that it ever has.
	good, worked bool
	// triedAt is when a sign-in last ended in anything but a refusal.
	triedAt time.Time
	// wrong is the refusal after which the login is not sent again.
	wrong error
}

func newAccount(login Login) *account { return &account{Login: login, turn: semaphore.NewWeighted(1)} }

func (a *account) now() standing {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.standing
}

func (a *account) change(edit func(*standing)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit(&a.standing)
}

// doubt has the login looked up again, and tried alone.
func (a *account) doubt() {
	a.change(func(s *standing) { s.doubts, s.good, s.triedAt = s.doubts+1, false, time.Time{} })
}

// signIn gives the error of try, which sends the login. A refusal may be about one repository alone, so confirm
// then sends it in another way. Only if both are refused is the login wrong.
func (a *account) signIn(ctx context.Context, try, confirm func() error) error {
	if a.turn.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	release := sync.OnceFunc(func() { a.turn.Release(1) })
	defer release()
	before := a.now()
	if before.wrong != nil {
		return before.wrong
	}
	// Those who waited for a sign-in follow it side by side, also if the service was down.
	const recently = 250 * time.Millisecond
	alone := time.Since(before.triedAt) > recently
	if !alone {
		release()
	}
	err := try()
	if !refusesLogin(err) {
		a.tried(err)
		return err
	}
	a.doubt()
	if !alone {
		if a.turn.Acquire(ctx, 1) != nil {
			return context.Cause(ctx)
		}
		defer a.turn.Release(1)
	}
	return a.confirmRefusal(err, confirm)
}

func (a *account) confirmRefusal(refusal error, confirm func() error) error {
	if wrong := a.now().wrong; wrong != nil {
		return wrong
	}
	if err := confirm(); !refusesLogin(err) {
		a.tried(err)
		return refusal
	}
	wrong := fmt.Errorf("%w; this login is not tried again, so that its account is not locked", refusal)
	a.change(func(s *standing) { s.wrong, s.doubts, s.good = wrong, s.doubts+1, false })
	return wrong
}

func (a *account) tried(err error) {
	a.change(func(s *standing) {
		s.triedAt = time.Now()
		if err == nil && s.wrong == nil {
			s.good, s.worked = true, true
		}
	})
}

// refusesLogin reports whether a failed sign-in may be the login's fault. OAuth says so with a 400.
func refusesLogin(err error) bool {
	e := store.AsError(err)
	return e != nil && e.LoginRefused && (errors.Is(e, store.ErrDenied) || strings.Contains(e.Message, "invalid_grant"))
}

// isExpired is for the registries that answer an expired password with 403.
func isExpired(e *store.Error) bool {
	return e.Status == http.StatusForbidden && strings.Contains(e.Message, "expired")
}

// checkPassword is for a host that wants the password with every request. It signs in as `docker login` does, before
// those go out side by side. A proxy may know the password only under one path, so the request's own is tried too.
func (h *host) checkPassword(ctx context.Context, a *account, r *request) error {
	send := func(probe *request) func() error {
		return func() error {
			if a.now().good {
				return nil
			}
			response, err := h.exchange(ctx, probe, nil, "Basic "+a.basic())
			if err != nil {
				return err
			}
			defer discard(response)
			if e := h.statusError(response); e.Status == http.StatusUnauthorized || isExpired(e) {
				e.LoginRefused = true
				return fmt.Errorf("signing in: %w", e)
			}
			return nil
		}
	}
	err := a.signIn(ctx,
		send(&request{method: http.MethodGet, url: h.base}), send(&request{method: http.MethodHead, url: r.url}))
	if refusesLogin(err) {
		return a.now().wrong
	}
	return err
}
