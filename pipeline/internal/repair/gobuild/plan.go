package gobuild

import (
	"cmp"
	"go/version"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/module"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/platforms"
)

const defaultToolchain = "docker.io/library/golang:{go}"

// Plan is how a program will be built again. Making one contacts nobody.
type Plan struct {
	Original  *Binary
	Target    platforms.Platform
	Source    Source
	Toolchain string
	// MayLoseVersion means that the original's linker flags are unknown, and none were supplied.
	MayLoseVersion bool
	// DropsPIE means that the original is position-independent, and the target's program cannot be.
	DropsPIE bool

	flags []string
	// variables hold for both builds, and originalPlatform for the one that gives the proof.
	variables, originalPlatform []string
}

var goRelease = regexp.MustCompile(`^go(1\.\d+(?:\.\d+|rc\d+|beta\d+)?)(?:[ -]X:[\w,]+)?$`)

// NewPlan plans a program's build, or refuses one that cannot be built again. labels are those of its image.
func NewPlan(p *Binary, settings config.PatchGo, labels map[string]string, target platforms.Platform) (*Plan, error) {
	if err := checkRebuildable(p); err != nil {
		return nil, err
	}
	source, err := chooseSource(p, settings.Source, labels)
	if err != nil {
		return nil, err
	}
	release := goRelease.FindStringSubmatch(p.GoVersion)[1]
	plan := &Plan{
		Original: p, Target: target.Normal(), Source: source,
		Toolchain:      toolchainFor(cmp.Or(settings.Toolchain, defaultToolchain), release),
		MayLoseVersion: p.setting("-trimpath") == "true" && settings.LDFlags == "",
	}
	if plan.flags, err = recordedFlags(p); err != nil {
		return nil, err
	}
	plan.DropsPIE = slices.Contains(plan.flags, pie) && !linksPIE(plan.Target, release)
	ldflags, err := linkerFlags(p, strings.ReplaceAll(settings.LDFlags, "{commit}", source.Commit))
	if err != nil {
		return nil, err
	}
	if ldflags != "" {
		plan.flags = append(plan.flags, "-ldflags="+ldflags)
	}
	if plan.variables, err = recordedVariables(p, "GOEXPERIMENT", "GOFIPS140"); err != nil {
		return nil, err
	}
	plan.originalPlatform, err = recordedVariables(p, platformVariables...)
	return plan, err
}

// toolchainFor fills in {go}. Up to 1.20, Go's first release of a line has the line's own name, and as a tag that
// name is the line's last release. The first has the tag 1.N.0, which a template may also spell out.
func toolchainFor(template, release string) string {
	if "go"+release != version.Lang("go"+release) {
		return strings.ReplaceAll(template, "{go}", release)
	}
	return strings.NewReplacer("{go}.0", release+".0", "{go}", release+".0").Replace(template)
}

// linksPIE reports whether a release of Go links a position-independent program for a platform without a C linker.
func linksPIE(p platforms.Platform, release string) bool {
	switch p.OS + "/" + p.Architecture {
	case "linux/amd64", "linux/arm64", "linux/ppc64le":
		return true
	case "linux/loong64":
		return version.Compare("go"+release, "go1.25") >= 0
	}
	return p.OS == "windows" || p.OS == "darwin"
}

func checkRebuildable(p *Binary) error {
	const otherWays = "take the file from an image, a url or a file, or use a `recipe`"
	switch {
	case !goRelease.MatchString(p.GoVersion):
		return fault.Refuse("it was built by %q, which is no release of Go: %s", p.GoVersion, otherWays)
	case p.setting("GOARCH") == "" || p.setting("GOOS") == "":
		return fault.Refuse("it records no build settings, as Go does from 1.18 on: %s", otherWays)
	case p.usesCgo():
		return fault.Refuse("it uses cgo, and build info does not describe the C compiler or libraries: %s", otherWays)
	case p.setting("vcs.modified") == "true":
		return fault.Refuse("it was built from a modified tree, so no commit holds its source: %s", otherWays)
	case module.CheckImportPath(p.Path) != nil:
		return fault.Refuse("its build info names the package %q, which is no import path", p.Path)
	case p.Module() != "" && module.CheckImportPath(p.Module()) != nil:
		return fault.Refuse("its build info names the module %q, which is no module path", p.Module())
	case p.Path != looseFiles && !strings.HasPrefix(p.Path+"/", p.Module()+"/"):
		return fault.Refuse("its package %s is not part of its module %q: %s", p.Path, p.Module(), otherWays)
	}
	return nil
}

// variablesFor gives Go's variables for a platform.
func variablesFor(p platforms.Platform) []string {
	variables := []string{"GOOS=" + p.OS, "GOARCH=" + p.Architecture}
	level, isNumber := strings.CutPrefix(p.Variant, "v")
	switch name := "GO" + strings.ToUpper(strings.TrimSuffix(p.Architecture, "le")); {
	case p.Variant == "":
	case p.Architecture == "arm":
		number, _ := strconv.Atoi(level)
		variables = append(variables, "GOARM="+strconv.Itoa(min(number, 7)))
	case p.Architecture == "arm64" && isNumber && !strings.Contains(level, "."):
		variables = append(variables, name+"="+p.Variant+".0")
	default:
		variables = append(variables, name+"="+p.Variant)
	}
	return variables
}
