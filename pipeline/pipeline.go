// Package pipeline audits images, and publishes, checks and moves mirrors of
// them. It prints nothing: progress goes out as events, and results come back
// in a Report. One image's failure is a result; an error means that the run
// as a whole could not start or finish.
package pipeline

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// Options are the settings that every job takes. The zero value is usable for
// mirrors that need no signing and no rebuild.
type Options struct {
	// CacheDir holds layers' facts and the blobs in transit. Empty: keep nothing.
	CacheDir string
	// Jobs is how many images are worked on at once. Default 64.
	Jobs int
	// StallTimeout ends and retries a request that makes no progress. Default: one minute.
	StallTimeout time.Duration
	// Stdin is the archive named "-".
	Stdin io.Reader
	// Events is called from many goroutines.
	Events func(Event)
	// Requests, if set, is given a line for each HTTP request, with no secret in it. It is called from many
	// goroutines, and the line is not safe to print as it is.
	Requests func(line string)
	// Keychain, if set, is asked about a registry that neither DOCKER_AUTH_CONFIG nor any credential file has.
	Keychain authn.Keychain
	// CreateRepository makes a repository that an upload has found missing, on a host that has create-repositories.
	// One that exists already is no error. It is called from many goroutines.
	CreateRepository func(ctx context.Context, host, repository string) error

	Keyring Keyring
	Builder Builder

	// Version is fixarch's, for the attestation of a repair.
	Version string

	// Lock is the lock's path. Empty: use none.
	Lock string
	// Only keeps the images whose source or name matches one of these patterns, in which * is any text.
	Only  []string
	Shard Shard
}

// Shard is part Index, from 0, of Count parts. Its zero value is the whole.
type Shard struct{ Index, Count int }

// Keyring makes signers and verifiers. Their requests should go through client,
// which has the run's proxy, certificates and retries.
//
// If it also has a method "Unattended() bool", and that says that Signers will ask the user nothing, Publish starts to
// read the registries meanwhile.
type Keyring interface {
	// Signers fails if a key or token does not work.
	Signers(ctx context.Context, signing config.Signing, client *http.Client) ([]Signer, error)
	// Verifier is called from many goroutines, with {tag} and {version} filled in.
	Verifier(ctx context.Context, trust config.Trust) (Verifier, error)
}

// Verifier checks one signer's signatures. Its method checks a signed layer, whose Data is filled in, and returns
// what was signed:
//
//	Verify(ctx context.Context, subject digest.Digest, layer ocispec.Descriptor) (payload []byte, err error)
type Verifier = attach.Verifier

// Signer is a Verifier that also makes signatures. Its further method gives a layer with its Data: simple signing,
// a DSSE envelope or a Sigstore bundle, as mediaType says:
//
//	Sign(ctx context.Context, mediaType string, payload []byte) (ocispec.Descriptor, error)
type Signer = attach.Signer

// Builder builds and starts images. It is not called in a run that needs neither.
type Builder interface {
	// Native is the platform on which builds for target run.
	Native(ctx context.Context, target platforms.Platform) (platforms.Platform, error)
	// Build writes the image to an OCI layout under dir.
	Build(ctx context.Context, build *recipes.Build, dir string) (recipes.Built, error)
	// Run fails with recipes.ErrCannotRun if the platform's code cannot be executed.
	Run(ctx context.Context, run recipes.Run) (recipes.Ran, error)
}

// UsageError is a mistake in the options or in the files that they name. Its field Err is the mistake.
type UsageError = run.UsageError

// EventKind says what an Event tells.
type EventKind int

// The kinds of event.
const (
	// Queued adds one image to the run.
	Queued EventKind = iota
	// Step says in Text what is now being done for an image.
	Step
	// Downloaded adds to the bytes that an image expects and has received.
	Downloaded
	// Finished has an image's Status in Text.
	Finished
	// Notice is something that a person should hear of now, such as a long wait.
	Notice
)

// Event is a piece of progress. Its texts may come from images, and are not safe to print as they are.
type Event struct {
	Kind EventKind
	// Job tells images apart, and Image is the source's name.
	Job                int
	Image, Text        string
	Expected, Received int64
}
