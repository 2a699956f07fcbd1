package recipes

import (
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/platforms"
)

// Layout is one image in an OCI layout on disk.
type Layout struct {
	Dir    string
	Digest digest.Digest
}

// Login is the credentials for one registry.
type Login struct {
	Username, Password, IdentityToken, RegistryToken string
}

// Built is the result of a Build.
type Built struct {
	Image Layout
	// Pulled has the digest of each image that the builder pulled itself.
	Pulled map[string]digest.Digest
}

// Run is a request to start one command in an image, without a network.
type Run struct {
	Platform platforms.Platform
	Image    Layout
	// Args starts with the program's absolute path.
	Args, Env        []string
	WorkingDir, User string
}

// Ran is the result of a Run.
type Ran struct {
	Output string
	// Failure is empty if the command ended well.
	Failure string
}

// ErrCannotRun means that no builder can execute a platform's code.
var ErrCannotRun = errors.New("the builder has no emulator for this platform")
