package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	mostAttempts = 9
	// A host that was never reached is more likely misspelt than restarting.
	mostAttemptsUnreached = 3
	// A host that says "later" is given longer than one that fails.
	mostAttemptsThrottled = 16
	firstBackoff          = 50 * time.Millisecond
	longestBackoff        = 15 * time.Second
	longestWait           = 10 * time.Minute
)

// final marks an error that another attempt of this request would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

func (h *host) retry(ctx context.Context, attempt func() error) error {
	for n := 1; ; n++ {
		err := attempt()
		if err == nil {
			return nil
		}
		if err = h.backOff(ctx, err, n); err != nil {
			return err
		}
	}
}

// backOff waits after the n-th failure, or returns the error to give up with.
func (h *host) backOff(ctx context.Context, err error, n int) error {
	e := asError(err)
	if errors.As(err, new(final)) || e == nil || !e.transient || ctx.Err() != nil {
		return err
	}
	most := mostAttempts
	throttled := e.Status == http.StatusTooManyRequests || e.retryAfter > 0
	switch {
	case e.retryAfter > longestWait:
		return final{fmt.Errorf("%w; it asks for a wait of %s, so run again later, sign in for a higher limit, or set pull-from", err, e.retryAfter.Round(time.Minute))}
	case throttled:
		most = mostAttemptsThrottled
		h.limiter.slowDown(e.retryAfter)
	case e.unreachable && !h.reached.Load():
		most = mostAttemptsUnreached
	}
	if n >= most {
		return final{fmt.Errorf("%w (tried %d times)", err, n)}
	}
	step := min(firstBackoff<<(n-1), longestBackoff)
	wait := e.retryAfter + step/2 + rand.N(step) //nolint:gosec // jitter, not a secret
	if wait > 2*time.Second {
		h.pool.options.Waiting(fmt.Sprintf("%s: %v; trying again in %s", h.settings.Host, err, wait.Round(time.Second)))
	}
	return sleep(ctx, wait)
}

func transientStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status == 499 ||
		status >= 500 && status != http.StatusNotImplemented && status != http.StatusInsufficientStorage
}

// retryAfter reads how long a host wants to be left alone.
func retryAfter(response *http.Response) time.Duration {
	text := response.Header.Get("Retry-After")
	// Docker Hub's pull limit comes with the length of its window and no Retry-After.
	if window, spent := strings.CutPrefix(response.Header.Get("Ratelimit-Remaining"), "0;w="); spent && text == "" && response.StatusCode == http.StatusTooManyRequests {
		text = window
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e8) * float64(time.Second))
	}
	if when, err := http.ParseTime(text); err == nil {
		return max(0, time.Until(when))
	}
	return 0
}
