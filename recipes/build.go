package recipes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/git"
	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/platforms"
)

const (
	staticBase = "gcr.io/distroless/static-debian13:latest"
	// formerStaticBase was the default in the first release. What was built on it stays so until --refresh.
	formerStaticBase = "gcr.io/distroless/static-debian12:latest"
	goToolchain      = "docker.io/library/golang:1.26"
	// buildFormat changes whenever the same inputs would be built differently.
	buildFormat = 1
)

// Settings is a recipe as images.yaml gives it: Name and the settings of that
// built-in recipe, or Context and the settings of a Dockerfile.
type Settings struct {
	Name, From, Releases, Source, Base, Toolchain string
	Context, Dockerfile, Target                   string
	Args                                          map[string]string
}

// Build is a request to build one platform. Plan fills it in without a builder,
// and Fetch puts its files on disk.
type Build struct {
	Platform platforms.Platform
	Target   string
	Args     map[string]string
	// Images are the references behind the Dockerfile's named contexts. The
	// toolchain is wanted for the builder's platform, any other for Platform.
	Images map[string]string

	// Commit is the source's git commit, and ContextHash covers a source folder.
	Commit      string
	ContextHash digest.Digest
	// Inputs covers all that the result depends on, apart from its base images.
	Inputs digest.Digest

	// Expected are files that the base image should bring.
	Expected []string
	// NumericUser stands in for a named user where the base has no /etc/passwd or /etc/group.
	NumericUser string

	// ContextDir, Dockerfile and RecipeDir are paths that Fetch sets. Exclude has
	// paths inside the context that are no part of it.
	ContextDir, Dockerfile, RecipeDir string
	Exclude                           []string

	// Layouts holds the Images, and any more named contexts, fetched by the caller.
	Layouts map[string]Layout
	// Pins are the digests to use for images that the builder pulls itself.
	Pins map[string]digest.Digest
	// Login finds the credentials for those pulls.
	Login func(host string) (Login, error)
	// Progress hears the name of each step as it starts.
	Progress func(step string)

	settings      Settings
	version       string
	bindsLowPorts bool
}

// Request says what to plan.
type Request struct {
	Settings Settings
	// Tag is the source's tag.
	Tag      string
	Platform platforms.Platform
	// Ignore has files, such as the lock, that do not count as part of a context.
	Ignore []string
	// Commit, if set, is used in place of what a git ref points to now.
	Commit string
	// PlainHTTP has the hosts, beside loopback, that may be sent credentials without TLS.
	PlainHTTP []string
}

// ErrUnsupported means that a recipe cannot make this platform or version.
var ErrUnsupported = errors.New("the recipe cannot build this")

// Plan works out the build of one platform. It reads the context or asks git
// for a commit, and needs no builder.
func Plan(ctx context.Context, r Request) (*Build, error) {
	s, tag := r.Settings, r.Tag
	b := &Build{
		Platform: r.Platform.Normal(),
		Target:   s.Target,
		Args:     map[string]string{},
		Images:   map[string]string{},
		version:  Version(tag),
	}
	fill := strings.NewReplacer("{tag}", tag, "{version}", b.version)
	for name, value := range s.Args {
		b.Args[name] = fill.Replace(value)
	}
	if known, isBuiltIn := builtIns[s.Name]; isBuiltIn {
		if err := b.planBuiltIn(known, &s, tag); err != nil {
			return nil, err
		}
	}
	s.Context = fill.Replace(s.Context)
	b.settings = s
	if err := b.identifyContext(ctx, r); err != nil {
		return nil, err
	}
	dockerfile, _ := files.ReadFile(s.Name + "/Dockerfile")
	inputs, err := json.Marshal(struct {
		Format                                                   int
		Recipe, Dockerfile, Platform, Target, Revision, Releases string
		Args, Images                                             map[string]string
	}{
		buildFormat, string(dockerfile), s.Dockerfile, b.Platform.String(), b.Target,
		b.Commit + gitFolder(s.Context) + b.ContextHash.String(), redact.URL(s.Releases),
		b.Args, b.imagesAsInputs(),
	})
	b.Inputs = digest.FromBytes(inputs)
	return b, err
}

func (b *Build) hasDefaultBase() bool { return b.settings.Base == "" && b.Images["base"] == staticBase }

// imagesAsInputs counts the default base under its first name, so that a new default rebuilds nothing.
func (b *Build) imagesAsInputs() map[string]string {
	images := maps.Clone(b.Images)
	if b.hasDefaultBase() {
		images["base"] = formerStaticBase
	}
	return images
}

func (b *Build) planBuiltIn(known builtIn, s *Settings, tag string) error {
	version := parseVersion(tag)
	if version == nil || b.Platform.OS != "linux" {
		return fmt.Errorf("%w: %s builds Linux images for a tag that is a version", ErrUnsupported, s.Name)
	}
	if known.release == nil || s.From == "" && s.Source != "" && s.Releases == "" {
		s.From = "source"
	}
	s.From = cmp.Or(s.From, "release")
	s.Releases = cmp.Or(s.Releases, known.defaults.Releases)
	b.Args["FROM"] = s.From
	b.Args["VERSION"] = b.version
	b.Images["base"] = cmp.Or(s.Base, known.defaults.Base)
	if s.From == "source" {
		s.Context = cmp.Or(s.Source, known.defaults.Source)
		if isGit(s.Context) && !strings.Contains(s.Context, "#") && known.release != nil {
			s.Context += "#v{version}"
		}
		b.Images["toolchain"] = cmp.Or(s.Toolchain, known.defaults.Toolchain)
	}
	if known.configure != nil {
		known.configure(b, version)
	}
	return nil
}

func (b *Build) identifyContext(ctx context.Context, r Request) (err error) {
	source := b.settings.Context
	if err := git.CheckAddress(source, r.PlainHTTP); err != nil {
		return err
	}
	switch {
	case source == "":
	case isGit(source) && commitPattern.MatchString(r.Commit):
		b.Commit = r.Commit
	case isGit(source):
		b.Commit, err = gitCommit(ctx, source)
	default:
		b.ContextHash, b.Exclude, err = hashFolder(source, b.settings, r.Ignore)
	}
	return err
}

// Fetch puts the build's files under dir, downloading through client. If the Pins are of an earlier build on the
// former default base, that is the base again.
func (b *Build) Fetch(ctx context.Context, client *http.Client, dir string) (err error) {
	if b.hasDefaultBase() && b.Pins[formerStaticBase] != "" {
		b.Images["base"] = formerStaticBase
	}
	s := b.settings
	b.ContextDir = filepath.Join(dir, "context")
	switch {
	case s.Context == "":
		err = builtIns[s.Name].release.fetch(ctx, client, b)
	case isGit(s.Context):
		b.ContextDir, err = gitCheckout(ctx, s.Context, b.Commit, b.ContextDir)
	default:
		b.ContextDir = s.Context
	}
	if err != nil {
		return err
	}
	if s.Name == "" {
		b.Dockerfile = filepath.Join(b.ContextDir, cmp.Or(s.Dockerfile, "Dockerfile"))
		return nil
	}
	b.RecipeDir = filepath.Join(dir, "recipe")
	b.Dockerfile = filepath.Join(b.RecipeDir, "Dockerfile")
	own, err := fs.Sub(files, s.Name)
	if err != nil {
		return err
	}
	if err := os.CopyFS(b.RecipeDir, own); err != nil {
		return err
	}
	if adapt := builtIns[s.Name].adapt; adapt != nil {
		dockerfile, _ := fs.ReadFile(own, "Dockerfile") // it is embedded
		if err := os.WriteFile(b.Dockerfile, []byte(adapt(string(dockerfile), b.ContextDir)), 0o600); err != nil {
			return err
		}
	}
	// The source's own .dockerignore is for its own Dockerfile, and may hide the source.
	return os.WriteFile(b.Dockerfile+".dockerignore", []byte(".git\n"), 0o600)
}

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
