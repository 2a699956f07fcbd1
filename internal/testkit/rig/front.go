package rig

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// NewFront puts a registry that runs in this process behind the front that records requests and takes hooks.
func NewFront(registry http.Handler) *Registry {
	r := &Registry{proxy: registry, stop: func() {}, Direct: &http.Client{Transport: inProcess{registry}}}
	r.front = httptest.NewUnstartedServer(r)
	change := map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1, http.StateHijacked: -1}
	r.front.Config.ConnState = func(_ net.Conn, state http.ConnState) { r.connections.Add(change[state]) }
	r.front.Start()
	r.Host = r.front.Listener.Addr().String()
	return r
}

// Settle returns once no request that was sent to a front from NewFront can take effect any more. A client that was
// interrupted may have left some on their way.
func (r *Registry) Settle() {
	// Connections are accepted in order, so after this one all earlier ones are known.
	if last, err := net.Dial("tcp", r.Host); err == nil {
		_, _ = io.WriteString(last, "not a request\r\n\r\n")
		_, _ = last.Read(make([]byte, 1))
		_ = last.Close()
	}
	for r.connections.Load() > 0 {
		r.front.CloseClientConnections()
		time.Sleep(time.Millisecond)
	}
}

// inProcess calls a handler with no network between.
type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	served := httptest.NewRequest(request.Method, request.URL.RequestURI(), request.Body)
	served.Header = request.Header
	answer := httptest.NewRecorder()
	p.handler.ServeHTTP(answer, served)
	return answer.Result(), nil
}
