package main

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	roundTrip      = 40 * time.Millisecond
	bytesPerSecond = 50e6
)

// link stands between the tools and one registry. It counts bytes, and if shaped adds delay and a cap.
type link struct {
	shaped      bool
	bytes       atomic.Int64
	connections sync.Map

	mu sync.Mutex
	// free is when the bytes accepted so far will have passed.
	free time.Time
}

func (l *link) serve(w http.ResponseWriter, r *http.Request, registry http.Handler) {
	if _, known := l.connections.LoadOrStore(r.RemoteAddr, true); l.shaped && known {
		time.Sleep(roundTrip)
	} else if l.shaped {
		time.Sleep(3 * roundTrip) // TCP and TLS
	}
	r.Body = slowBody{r.Body, l}
	registry.ServeHTTP(slowResponse{w, l}, r)
}

// pass lets a few milliseconds of slack build up, since shorter sleeps overshoot.
func (l *link) pass(n int) {
	if l.bytes.Add(int64(n)); !l.shaped {
		return
	}
	const slack = 2 * time.Millisecond
	l.mu.Lock()
	if now := time.Now(); l.free.Before(now) {
		l.free = now
	}
	l.free = l.free.Add(time.Duration(float64(n) / bytesPerSecond * float64(time.Second)))
	wait := time.Until(l.free) - slack
	l.mu.Unlock()
	time.Sleep(wait)
}

type slowBody struct {
	io.ReadCloser
	link *link
}

func (b slowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.link.pass(n)
	return n, err
}

type slowResponse struct {
	http.ResponseWriter
	link *link
}

func (r slowResponse) Write(p []byte) (int, error) {
	r.link.pass(len(p))
	return r.ResponseWriter.Write(p)
}
