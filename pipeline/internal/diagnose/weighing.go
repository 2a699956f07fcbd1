package diagnose

import (
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// weighing is what a child's files say that it is.
type weighing struct {
	// stated is the platform that clients take the child for.
	stated platforms.Platform
	// main is the program that the command comes down to, or "".
	main string
	// decisive are the files that say what the image is, and setAside those that `allow` names.
	decisive, setAside []File
	// built describes what they were all built for.
	built string
	// actual is what the decisive files need. It is zero if they are none or disagree.
	actual platforms.Platform
}

func weighFiles(e Evidence, stated platforms.Platform, policy Policy) weighing {
	w := weighing{stated: stated, main: e.Main, decisive: slices.Concat(e.Startup, e.OnPath)}
	if len(w.decisive) == 0 {
		// Stray files are weak evidence: any that fit the stated platform bear it out.
		w.decisive = filter.Where(e.Elsewhere, fits(stated))
	}
	if len(w.decisive) == 0 {
		w.decisive = e.Elsewhere
	}
	w.built = describePlatforms(w.decisive)
	w.setAside = filter.Where(w.decisive, policy.allowsByPath)
	w.decisive = filter.Without(w.decisive, policy.allowsByPath)
	w.actual = common(w.decisive)
	// An allowance for all foreign files leaves the rest to speak.
	isMixed := !w.judged() && slices.ContainsFunc(w.decisive, fits(stated))
	if isMixed && policy.accepts(w.foreignCode(), "") {
		w.setAside = append(w.setAside, foreignTo(stated, w.decisive)...)
		w.decisive = filter.Where(w.decisive, fits(stated))
		w.actual = common(w.decisive)
	}
	return w
}

// judged reports whether the child's executables agree on a platform.
func (w weighing) judged() bool { return w.actual != platforms.Platform{} }

// witness is the file that findings about the platform name.
func (w weighing) witness() string {
	if w.main != "" {
		return w.main
	}
	return w.decisive[0].Path
}

// foreignCode tells a wrong program on a right base from the reverse.
func (w weighing) foreignCode() finding.Code {
	isWrongMain := func(f File) bool { return f.Path == w.main && isMeant(w.stated, f.Platform) }
	if w.judged() || slices.ContainsFunc(foreignTo(w.stated, w.decisive), isWrongMain) {
		return finding.WrongBinary
	}
	return finding.MixedBinaries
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

func (p Policy) allowsByPath(f File) bool {
	return slices.ContainsFunc(p.Allow, func(a config.Allowance) bool {
		isAboutFiles := a.Code == finding.MixedBinaries || a.Code == finding.WrongBinary
		return isAboutFiles && a.Path != "" && a.Accepts(finding.Finding{Code: a.Code, Path: f.Path})
	})
}
