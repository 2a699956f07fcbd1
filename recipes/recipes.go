// Package recipes knows how etcd, CoreDNS and pause are named, checked and
// rebuilt, and prepares the build requests that a builder runs.
package recipes

import (
	"cmp"
	"embed"
	"path"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	"golang.org/x/mod/module"

	"github.com/fixarch/fixarch/platforms"
)

//go:embed etcd coredns pause
var files embed.FS

// builtIn is what a built-in recipe knows. Any function may be nil, and its zero value stands for any other recipe.
type builtIn struct {
	program string
	names   func(tag string) []string
	// env gives the variables that the program needs in order to start.
	env func(v *semver.Version, p platforms.Platform) map[string]string
	// line reads the release line from Go's build info, as "major.minor" or "".
	line func(modules map[string]string) string

	versionFlag   string
	versionOutput *regexp.Regexp // its first group is the version

	defaults Settings
	// release is nil for a program that has no release archives.
	release *releaseArchive
	// configure sets the build's arguments and target.
	configure func(b *Build, v *semver.Version)
	// adapt changes the Dockerfile for a source tree that it could not build. That is no part of a build's Inputs.
	adapt func(dockerfile, contextDir string) string
}

var builtIns = map[string]builtIn{"etcd": etcd, "coredns": coreDNS, "pause": pause}

// ForRepository names the built-in recipe for a repository, or gives "".
func ForRepository(repository string) string {
	if name := path.Base(repository); builtIns[name].program != "" {
		return name
	}
	return ""
}

var tagDecoration = regexp.MustCompile(`^v?(\d.*?)(-\d+)?$`)

// Version is a tag without a leading v and a trailing -N.
func Version(tag string) string {
	return tagDecoration.ReplaceAllString(tag, "$1")
}

// parseVersion is nil for a tag that is no version, such as latest.
func parseVersion(tag string) *semver.Version {
	if !strings.Contains(tag, ".") {
		return nil
	}
	v, _ := semver.NewVersion(Version(tag))
	return v
}

func atLeast(v *semver.Version, major, minor, patch uint64) bool {
	return !semver.New(v.Major(), v.Minor(), v.Patch(), "", "").LessThan(semver.New(major, minor, patch, "", ""))
}

var linePattern = regexp.MustCompile(`^v?(\d+\.\d+)`)

// releaseLine gives a version's "major.minor". Go's stand-in versions for
// untagged commits tell nothing.
func releaseLine(version string) string {
	if match := linePattern.FindStringSubmatch(version); match != nil && !module.IsPseudoVersion(version) {
		return match[1]
	}
	return ""
}

// Names gives the "repository:tag" names under which clients ask for a
// recipe's image, beside the source's own.
func Names(recipe, tag string) []string {
	if names := builtIns[recipe].names; names != nil {
		return names(tag)
	}
	return nil
}

// Checks is what a recipe expects of an image with a given tag. Its zero value
// expects nothing.
type Checks struct {
	Recipe, Tag string
}

// Program is the name of the recipe's main program, or "".
func (c Checks) Program() string { return builtIns[c.Recipe].program }

// Line is the "major.minor" that the tag promises, or "".
func (c Checks) Line() string { return releaseLine(c.Tag) }

// LineOf is the "major.minor" that the program's build info shows, or "".
func (c Checks) LineOf(program *platforms.Executable) string {
	if known := builtIns[c.Recipe]; known.line != nil && program != nil {
		return known.line(program.Modules)
	}
	return ""
}

// Env gives the variables without which the program does not start. The
// program's own version wins over the tag's.
func (c Checks) Env(platform platforms.Platform, program *platforms.Executable) map[string]string {
	known, version := builtIns[c.Recipe], parseVersion(cmp.Or(c.LineOf(program), c.Line()))
	if known.env == nil || version == nil {
		return nil
	}
	return known.env(version, platform)
}

// VersionFlag makes the program print its version and exit.
func (c Checks) VersionFlag() string { return builtIns[c.Recipe].versionFlag }

// LineIn reads the output of VersionFlag. It is not ok if the output is not
// the program's; the line is "" if the output does not tell.
func (c Checks) LineIn(output string) (line string, ok bool) {
	known := builtIns[c.Recipe]
	if known.versionOutput == nil {
		return "", false
	}
	match := known.versionOutput.FindStringSubmatch(output)
	if match == nil {
		return "", false
	}
	return releaseLine(match[1]), true
}
