package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

const layerBytes = 1 << 20

// layers answers every request with one layer.
type layers struct{ trouble error }

func (l layers) Health() error { return l.trouble }

func (layers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(strings.Repeat("x", layerBytes)))
}

// pipes is a network with no buffers, on which a test's clock can be fake.
type pipes struct {
	waiting chan net.Conn
	close   func()
}

func (p pipes) Accept() (net.Conn, error) {
	if link, open := <-p.waiting; open {
		return link, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error   { p.close(); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }

func (p pipes) dial() net.Conn {
	client, server := net.Pipe()
	p.waiting <- server
	return client
}

type running struct {
	pipes
	stop  func()
	ended chan error
}

func start(t *testing.T, registry Registry, settings Settings, show func(string)) running {
	waiting := make(chan net.Conn, 100)
	ctx, stop := context.WithCancel(t.Context())
	r := running{pipes{waiting, sync.OnceFunc(func() { close(waiting) })}, stop, make(chan error, 1)}
	settings.Log, settings.StallTimeout = NewLog(show), time.Minute
	settings.MaxConnections = max(settings.MaxConnections, 2)
	var serving sync.WaitGroup
	serving.Go(func() {
		defer settings.Log.Close()
		r.ended <- Serve(ctx, r.pipes, registry, settings)
	})
	t.Cleanup(serving.Wait) // a stop may take some of the fake time, which ends with the test
	return r
}

// client has connections of its own.
func (r running) client(t *testing.T) *http.Client {
	dial := func(context.Context, string, string) (net.Conn, error) { return r.dial(), nil }
	client := &http.Client{Transport: &http.Transport{DialContext: dial}}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// answer is a response whose body has yet to be read.
type answer struct {
	status int
	io.ReadCloser
}

func get(client *http.Client, path string) answer {
	response, err := client.Get("http://registry" + path) //nolint:bodyclose // finish closes it
	Check(err)
	return answer{response.StatusCode, response.Body}
}

func (r running) get(t *testing.T, path string) answer { return get(r.client(t), path) }

func finish(body answer) (int64, error) {
	defer body.Close()
	return io.Copy(io.Discard, body)
}

func ignore(string) {}

func TestASlowClientIsServedAndAStalledOneDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, layers{}, Settings{}, ignore)
		slow, stalled := r.get(t, "/v2/"), r.get(t, "/v2/")
		for range 8 {
			time.Sleep(50 * time.Second)
			Must(io.CopyN(io.Discard, slow, layerBytes/8))
		}
		Must(finish(slow))
		if _, err := finish(stalled); err == nil {
			t.Error("a client that read nothing kept its connection")
		}
	})
}

func TestClientsPastTheLimitWaitOnlyForThoseWhoPull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, layers{}, Settings{}, ignore)
		waitFor := func(what string, want time.Duration) {
			t.Helper()
			began := time.Now()
			Must(finish(r.get(t, "/v2/")))
			if waited := time.Since(began); waited != want {
				t.Errorf("behind %s a client waited %s, want %s", what, waited, want)
			}
			synctest.Wait()
		}
		for range 5 {
			waitFor("idle connections", 0)
		}
		r.dial()
		r.dial()
		waitFor("silent connections", requestTime)
		first, second := r.get(t, "/v2/"), r.get(t, "/v2/")
		time.AfterFunc(time.Second, func() { Must(finish(first)) })
		waitFor("two pulls", time.Second)
		Must(finish(second))
	})
}

func TestAStopLetsPullsEndButDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, layers{}, Settings{}, ignore)
		pulling, stalled := r.get(t, "/v2/"), r.get(t, "/v2/")
		r.stop()
		began := time.Now()
		time.Sleep(time.Second)
		if size, err := finish(pulling); size != layerBytes || err != nil {
			t.Errorf("the pull ended after %d bytes: %v", size, err)
		}
		if err := <-r.ended; err != nil || time.Since(began) != stopTime {
			t.Errorf("it ended after %s with %v", time.Since(began), err)
		}
		_, _ = finish(stalled)
	})
}

func TestALogThatNobodyReadsHoldsUpNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines := make(chan string)
		r := start(t, layers{}, Settings{Verbose: true}, func(line string) { lines <- line })
		client := r.client(t)
		Must(finish(get(client, "/v2/%0A::error::%1B?token=secret")))
		synctest.Wait()
		for range waitingLines + 7 {
			Must(finish(get(client, HealthPath)))
		}
		synctest.Wait()
		if first := <-lines; !strings.Contains(first, fmt.Sprint("GET /v2/%0A::error::%1B: 200, ", layerBytes, " bytes")) {
			t.Errorf("the first line is %q", first)
		}
		for range waitingLines {
			<-lines
		}
		if last := <-lines; !strings.Contains(last, "lacks 7 lines") {
			t.Errorf("the last line is %q", last)
		}
	})
}

func TestHealthFailsWithoutNamingAFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		response := start(t, layers{errors.New("/srv/mirror is gone")}, Settings{}, ignore).get(t, HealthPath)
		defer response.Close()
		body := string(Must(io.ReadAll(response)))
		if response.status != http.StatusServiceUnavailable || strings.Contains(body, "/srv") {
			t.Errorf("%d: %s", response.status, body)
		}
	})
}
