package registry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

const (
	maxAttempts = 9
	// A host that was never reached is more likely misspelt than restarting.
	maxAttemptsUnreached = 3
	// Each stall takes a whole timeout, so a host from which nothing else comes either gets few.
	maxAttemptsStalled = 3
	// A host that says "later" is given longer than one that fails.
	maxAttemptsThrottled = 16
	maxBackoff           = 15 * time.Second
	maxWait              = 10 * time.Minute
)

// permanent marks an error that another attempt of this request would not repair.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

func isPermanent(err error) bool { return errors.As(err, new(permanent)) }

// retry tells the streak's outage of an answer, even one that refuses.
func (h *host) retry(ctx context.Context, tries *streak, attempt func() error) error {
	defer h.pulse.wait()()
	err := h.repeat(ctx, tries, attempt)
	if err == nil || store.Refused(err) {
		tries.succeeded()
	}
	return err
}

func (h *host) repeat(ctx context.Context, tries *streak, attempt func() error) error {
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if err := h.backOff(ctx, err, tries); err != nil {
			return err
		}
	}
}

// backOff waits after a failure, or returns the error to give up with.
func (h *host) backOff(ctx context.Context, err error, tries *streak) error {
	e := store.AsError(err)
	if isPermanent(err) || e == nil || !e.Transient || ctx.Err() != nil {
		return err
	}
	allFail := tries.failed()
	n := tries.failures
	attempts := maxAttempts
	throttled := e.Status == http.StatusTooManyRequests || e.RetryAfter > 0
	switch {
	case e.RetryAfter > maxWait:
		return permanent{fmt.Errorf("%w; it asks for a wait of %s, so run again later, "+
			"sign in for a higher limit, or set pull-from", err, e.RetryAfter.Round(time.Minute))}
	case throttled:
		attempts = maxAttemptsThrottled
		h.limiter.SlowDown(e.RetryAfter)
	case (e.Unreachable || timedOut(e)) && !h.reached.Load():
		attempts = maxAttemptsUnreached
	case allFail && errors.Is(e, errStalled):
		attempts = maxAttemptsStalled
	}
	if n >= attempts {
		if allFail {
			tries.lose(e)
		}
		return permanent{fmt.Errorf("%w (tried %d times)", err, n)}
	}
	step := min(h.client.firstBackoff<<(n-1), maxBackoff)
	wait := e.RetryAfter + step/2 + rand.N(step) //nolint:gosec // jitter, not a secret
	waiting := h.client.options.Waiting
	if waiting != nil && wait > 2*time.Second && h.client.waits.isNews(h.settings.Host, e, time.Now()) {
		rounded := wait.Round(time.Second)
		waiting(fmt.Sprintf("%s: %v; trying again in %s", h.settings.Host, err, rounded))
	}
	return sched.Sleep(ctx, wait)
}

// timedOut reports whether a request stalled, or the handshake before it.
func timedOut(e *store.Error) bool {
	network, ok := errors.AsType[net.Error](e)
	return errors.Is(e, errStalled) || ok && network.Timeout()
}

func transientStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status == 499 ||
		status >= 500 && status != http.StatusNotImplemented && status != http.StatusInsufficientStorage
}

// retryAfter reads how long a host wants to be left alone.
func retryAfter(response *http.Response) time.Duration {
	text := response.Header.Get("Retry-After")
	// Docker Hub's pull limit comes with the length of its window and no Retry-After.
	window, spent := strings.CutPrefix(response.Header.Get("Ratelimit-Remaining"), "0;w=")
	if spent && text == "" && response.StatusCode == http.StatusTooManyRequests {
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
