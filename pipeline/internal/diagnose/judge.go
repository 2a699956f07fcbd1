package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// maxFiles is how many files of one kind a platform's findings name.
const maxFiles = 5

// judgement works out what one child is.
type judgement struct {
	Child
	Verdict
	policy Policy

	// stated is the platform that clients take the child for. A soft one is a
	// default or a slip, which no user is owed.
	stated platforms.Platform
	soft   bool
	// decisive are the files that say what the image is, and setAside those
	// that `allow` names.
	decisive, setAside []File
	// actual is what the decisive files need. It is zero if they are none or disagree.
	actual platforms.Platform
	// moved means that it will be served as another platform than it claimed.
	moved bool
	// twin means that another child claims the same.
	twin bool
	// broken means that no relabel repairs it, and hopeless that no rebuild does.
	broken, hopeless bool
	// unreadable children could not be examined; absent ones are not in the source.
	unreadable, absent bool
}

func newJudgement(child Child, policy Policy) *judgement {
	j := &judgement{Child: child, policy: policy}
	declared := child.Config.Platform
	j.Verdict.Config = declared.String()
	if child.Entry != nil {
		declared = *child.Entry
		j.List = child.Entry.String()
	}
	j.stated = declared.Respelled()
	j.Platform = j.stated
	j.weighFiles()
	misspelt := !j.stated.Valid() || j.stated.Variant == "" && declared.Variant != "" && j.actual.Architecture == "arm"
	byteOrder := j.stated.Architecture+"le" == j.actual.Architecture
	hostOS := j.stated.Architecture == j.actual.Architecture && j.actual.OS == "linux" && j.stated.OS != "linux" &&
		(j.stated.OS != "windows" || child.Entry == nil)
	byDefault := child.Entry == nil && j.stated.Architecture == "amd64"
	j.soft = misspelt || byteOrder || hostOS || byDefault
	return j
}

func (j *judgement) weighFiles() {
	e := j.Evidence
	j.decisive = slices.Concat(e.Startup, e.OnPath)
	if len(j.decisive) == 0 {
		// Stray files are weak evidence: any that fit the stated platform bear it out.
		j.decisive = filter.Where(e.Elsewhere, fits(j.stated))
	}
	if len(j.decisive) == 0 {
		j.decisive = e.Elsewhere
	}
	j.Executables = describePlatforms(j.decisive)
	j.setAside = filter.Where(j.decisive, j.isAllowedByPath)
	j.decisive = filter.Without(j.decisive, j.isAllowedByPath)
	j.actual = common(j.decisive)
	// An allowance for all foreign files leaves the rest to speak.
	isMixed := !j.judged() && slices.ContainsFunc(j.decisive, fits(j.stated))
	if isMixed && j.policy.Accepted(finding.Finding{Code: j.foreignCode()}) != "" {
		j.setAside = append(j.setAside, foreignTo(j.stated, j.decisive)...)
		j.decisive = filter.Where(j.decisive, fits(j.stated))
		j.actual = common(j.decisive)
	}
}

func fits(platform platforms.Platform) func(File) bool {
	return func(f File) bool { return platform.Runs(f.Platform) }
}

func foreignTo(platform platforms.Platform, files []File) []File {
	return filter.Without(files, fits(platform))
}

// common is the least platform that runs all the files, or zero.
func common(files []File) platforms.Platform {
	var least platforms.Platform
	for _, f := range files {
		switch p := f.Platform; {
		case least == platforms.Platform{},
			p.OS == least.OS && p.Architecture == "amd64" && least.Architecture == "386":
			least = p
		case p.OS == least.OS && p.Architecture == least.Architecture:
			least.Variant = max(least.Variant, p.Variant)
		case !least.Runs(p):
			return platforms.Platform{}
		}
	}
	return least
}

func describePlatforms(files []File) string {
	if p := common(files); p != (platforms.Platform{}) {
		return p.String()
	}
	var names []string
	for _, f := range files {
		names = filter.AppendNew(names, f.Platform.String())
	}
	return strings.Join(names, " + ")
}

func (j *judgement) isAllowedByPath(f File) bool {
	return slices.ContainsFunc(j.policy.Allow, func(a config.Allowance) bool {
		isAboutFiles := a.Code == finding.MixedBinaries || a.Code == finding.WrongBinary
		return isAboutFiles && a.Path != "" && a.Accepts(finding.Finding{Code: a.Code, Path: f.Path})
	})
}

// Accepted gives the reason for which `allow` accepts a finding, or "".
func (p Policy) Accepted(f finding.Finding) (reason string) {
	for _, a := range p.Allow {
		if a.Accepts(f) {
			return cmp.Or(a.Reason, "allowed")
		}
	}
	return ""
}

// report adds a finding, and says whether it must be acted on.
func (j *judgement) report(code finding.Code, path, format string, args ...any) (counts bool) {
	f := finding.New(code, j.Platform.String(), path, fmt.Sprintf(format, args...))
	f.List = j.List
	f.Config = j.Verdict.Config
	f.Executables = j.Executables
	f.Accepted = j.policy.Accepted(f)
	j.Findings = append(j.Findings, f)
	return f.Counts()
}

// warn adds a finding as a warning, whatever its code's severity.
func (j *judgement) warn(code finding.Code, path, message, next string) {
	j.report(code, path, "%s", message)
	if f := &j.Findings[len(j.Findings)-1]; f.Severity == finding.Error {
		f.Severity = finding.Warning
		f.Next = next
	}
}

func (j *judgement) reportProblem(p Problem) {
	if p.Uncertain {
		j.warn(p.Code, p.Path, p.Message,
			cmp.Or(p.Next, "Start the image to see whether it fails: that depends on what happens at run time."))
	} else if j.report(p.Code, p.Path, "%s", p.Message) {
		j.broken = true
	}
}

// checkRecipe applies what the recipe and `env` ask of the config.
func (j *judgement) checkRecipe() {
	checks := j.policy.Checks
	wanted := j.policy.Env.For(j.Platform)
	if program := j.Evidence.Program; program != nil && j.Platform.Runs(program.Platform) {
		if line := checks.LineOf(program.Executable); line != "" && checks.Line() != "" && line != checks.Line() {
			j.reportProblem(Problem{Code: finding.WrongVersion, Path: program.Path,
				Message: fmt.Sprintf("the tag says %s, but %s is version %s", checks.Tag, program.Path, line)})
		}
		for name, value := range checks.Env(program.Platform, program.Executable) {
			_, overridden := wanted[name]
			if has, _ := j.Child.Config.Process.Getenv(name); has == value || overridden {
				continue
			}
			if j.report(finding.MissingEnv, program.Path, "%s does not start on %s without %s=%s",
				program.Path, program.Platform.Architecture, name, value) {
				wanted[name] = value
			}
		}
	}
	maps.DeleteFunc(wanted, func(name, value string) bool {
		has, set := j.Child.Config.Process.Getenv(name)
		return set && has == value
	})
	j.Env = wanted
}
