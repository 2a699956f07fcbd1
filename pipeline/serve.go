package pipeline

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/serve"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// ServeOptions say what a Server holds.
type ServeOptions struct {
	// Paths are folder mirrors and export archives, from the oldest. Of two that have a tag, the later counts.
	Paths []string
	// Prefix is a path to put the names under.
	Prefix string
	// ArchiveKey, if set, is the public key that must have signed every image of the archives.
	ArchiveKey string
}

// Server is a read-only registry, as an http.Handler. TLS, passwords and limits are left to its caller.
type Server struct {
	handler serve.Handler
	close   func()
}

// NewServer checks the archives, which reads all of them, and opens the folders. Of the options it uses Keyring and
// Events. The context covers only this call.
func NewServer(ctx context.Context, options Options, how ServeOptions) (*Server, error) {
	mirror, err := config.ParseMirror("mirror.invalid/" + how.Prefix)
	if err != nil {
		return nil, &UsageError{Err: fmt.Errorf("--prefix: %w", err)}
	}
	// Pulls that are under way when the context ends must still be able to read the archives.
	reading, stopReading := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stopReading)()
	disk := layout.NewDisk(reading, layout.Options{InPlace: true})
	server := &Server{handler: serve.Handler{Prefix: mirror.Prefix}, close: disk.Close}
	server.handler.Mirror, err = openMirror(ctx, disk, options, how)
	if ctx.Err() != nil {
		server.Close()
		return nil, context.Cause(ctx)
	}
	if err != nil {
		server.Close()
		return nil, &UsageError{Err: err}
	}
	return server, nil
}

func openMirror(ctx context.Context, disk *layout.Disk, options Options, how ServeOptions) (*serve.Mirror, error) {
	if len(how.Paths) == 0 {
		return nil, errors.New("name a folder or an archive to serve")
	}
	opener := serve.Opener{Archives: disk, Notice: func(string) {}}
	if options.Events != nil {
		opener.Notice = func(text string) { options.Events(Event{Kind: Notice, Text: text}) }
	}
	if how.ArchiveKey == "" {
		return opener.Open(ctx, how.Paths)
	}
	if options.Keyring == nil {
		return nil, errors.New("an ArchiveKey needs a Keyring in the options")
	}
	verifier, err := options.Keyring.Verifier(ctx, config.Trust{Key: how.ArchiveKey})
	if err != nil {
		return nil, fmt.Errorf("--archive-key: %w", err)
	}
	opener.Signers = []Verifier{verifier}
	return opener.Open(ctx, how.Paths)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Health fails while a folder's index.json cannot be read, or once an archive has changed.
func (s *Server) Health() error { return s.handler.Health() }

// Names counts the tags that are served, but for those of signatures and the like.
func (s *Server) Names() int { return s.handler.Mirror.Names() }

// Close releases the archives.
func (s *Server) Close() { s.close() }
