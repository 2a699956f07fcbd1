package registry

import (
	"fmt"
	"net/http"
	"sync"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// lostBeforeGivingUp is how many requests of a repository, or repositories of a host, must have used up their
// attempts. Fewer may be one broken image, which must not stop the others.
const lostBeforeGivingUp = 3

// outage notices that one kind of a host's requests has stopped working, so that the host is given up once, and
// not by each request after attempts of its own. Any success ends it.
type outage struct {
	mu        sync.Mutex
	successes int
	// lost counts, by repository, the requests that were given up while no other succeeded.
	lost  map[string]int
	cause error
}

// outages has one for each kind of request, since a host often keeps its layers in another place than the rest.
type outages struct{ layers, uploads, others outage }

// streak is one request's failures in a row. With no outage, it stands alone.
type streak struct {
	outage     *outage
	repository string
	failures   int
	// successesBefore is the outage's count at the first failure.
	successesBefore int
}

func (o *outage) streak(repository string) *streak { return &streak{outage: o, repository: repository} }

func (s *streak) succeeded() {
	if o := s.outage; o != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.successes, o.lost = o.successes+1, nil
	}
}

// failed counts a failure, and reports whether nothing of its kind has succeeded since the first.
func (s *streak) failed() (allFail bool) {
	s.failures++
	o := s.outage
	if o == nil {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if s.failures == 1 {
		s.successesBefore = o.successes
	}
	return s.successesBefore == o.successes
}

// lose counts the request against its host, if the last failure is one of a host that is down.
func (s *streak) lose(e *store.Error) {
	if e.Status != 0 && (e.Status < http.StatusBadGateway || e.Status > http.StatusGatewayTimeout) {
		return
	}
	o := s.outage
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lost == nil {
		o.lost = map[string]int{}
	}
	o.lost[s.repository]++
	o.cause = e
}

// givenUp is the error for a request that is not worth sending, or nil. One that has failed only once may try
// again, so that a long download is not lost to the faults of others.
func (s *streak) givenUp() error {
	o := s.outage
	if o == nil || s.failures == 1 {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.lost) < lostBeforeGivingUp && o.lost[s.repository] < lostBeforeGivingUp {
		return nil
	}
	return permanent{fmt.Errorf("%w (the host was given up after several requests had failed so)", o.cause)}
}
