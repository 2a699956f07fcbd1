package registry

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

func TestADeadHostIsGivenUpOnce(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("/blobs/", fake.Status(http.StatusServiceUnavailable)))
	for i := range 50 {
		from := s.client.Reader(config.Reference{Host: s.Host, Repository: fmt.Sprint("app", i)})
		_, err := from.Blob(s.Context(), randomBlob(byte(i), 10).Descriptor)
		s.fails(err, "503")
	}
	equal(s, "requests for 50 layers", s.count("/blobs/"), lostBeforeGivingUp*maxAttempts)
	s.fails(s.readLayer(), "the host was given up")
	_, err := s.reader().Manifest(s.Context(), "1")
	s.succeeds(err)
}

func TestABrokenRepositoryDoesNotStopItsHost(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("/broken/", fake.Status(http.StatusServiceUnavailable)))
	for i := range 10 {
		from := s.client.Reader(config.Reference{Host: s.Host, Repository: "broken"})
		_, err := from.Blob(s.Context(), randomBlob(byte(i), 10).Descriptor)
		s.fails(err, "503")
	}
	equal(s, "requests for 10 layers", s.count("/broken/"), lostBeforeGivingUp*maxAttempts)
	s.succeeds(s.readLayer())
}

func TestIdleConnectionsMakeWayForAnotherHosts(t *testing.T) {
	s, other := newSite(t, Options{}), fake.NewRegistry(t)
	s.client.transports.connections = sched.NewLimiter(1)
	other.Push("app:1", s.image)
	for _, host := range []string{s.Host, other.Host, s.Host} {
		_, err := s.client.Reader(config.Reference{Host: host, Repository: "app"}).Manifest(s.Context(), "1")
		s.succeeds(err)
	}
}
