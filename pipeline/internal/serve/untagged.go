package serve

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// onlyNames shows a folder as if it had other names.
type onlyNames struct {
	layout.View
	names *layout.Names
}

func (o onlyNames) Names() (*layout.Names, error) { return o.names, nil }

// Untagged serves one digest of a folder on loopback, and nothing else of it, until stop is called.
func Untagged(ctx context.Context, image config.Reference) (served config.Reference, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return served, nil, err
	}
	names := &layout.Names{Digests: map[string]digest.Digest{image.Repository + ":untagged": image.Digest}}
	mirror := newMirror(sources{onlyNames{layout.ViewFolder(image.Layout), names}}, func(string) {})
	server := &http.Server{Handler: Handler{Mirror: mirror}, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // a client that is not served says so itself
	served = config.Reference{Host: listener.Addr().String(), Repository: image.Repository, Digest: image.Digest}
	return served, func() { _ = server.Close() }, nil
}
