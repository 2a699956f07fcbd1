package pod

import (
	"fmt"
	"slices"
	"strings"
)

// Unknown stands, in any text of a Start, for what comes from outside the manifest.
const Unknown = "\x00"

// Start is what a workload puts in place of an image's config.
type Start struct {
	// Command replaces the Entrypoint and the Cmd, and Args only the Cmd. Nil leaves them, and empty clears them.
	Command, Args []string
	// Env has NAME=VALUE for each variable. MoreEnv means that others may be set too.
	Env     []string
	MoreEnv bool
	// WorkingDir, User and Group are the image's if they are empty.
	WorkingDir, User, Group string
	// ExtraGroups are those that the user is also in.
	ExtraGroups []string
	NonRoot     bool
	// AddCapabilities and DropCapabilities are spelled as in the manifest. ALL stands for all.
	AddCapabilities, DropCapabilities []string
	// Mounts are the paths under which the image's own files do not count.
	Mounts []string
	// NoExec are those of the Mounts in which no file has execute permission.
	NoExec []string
	// MayMountMore means that an operator may add mounts of its own.
	MayMountMore bool
	Checks       []Check
	// ByDocker means that Docker starts it and not a kubelet, so the image's group and health check count.
	ByDocker bool
	// Healthcheck replaces the image's, in the same form, unless it is nil.
	Healthcheck []string
}

// Check is a command that is run in the container once it has started: a probe or a hook.
type Check struct {
	Name    Setting
	Command []string
	// AsOther means that it has a user of its own, whose rights are not checked.
	AsOther bool
}

// OfHealthcheck is the setting for Start.Healthcheck.
const OfHealthcheck Setting = "healthcheck"

// Key is the same for equal starts.
func (s Start) Key() string { return fmt.Sprintf("%#v", s) }

// HasUnknowns reports whether a file, a variable or an argument comes from outside the manifest and the image.
func (s Start) HasUnknowns() bool {
	texts := strings.Join(slices.Concat(s.Command, s.Args, s.Env), "")
	return s.MoreEnv || len(s.Mounts) > 0 || strings.Contains(texts, Unknown)
}
