package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// maxFiles is how many files of one kind a platform's findings name.
const maxFiles = 5

// reporter turns problems into a verdict's findings.
type reporter struct {
	Verdict
	policy Policy
	// broken means that no relabel repairs it, and hopeless that no rebuild does.
	broken, hopeless bool
	// settings has, for each finding, the part of a container that leads to it.
	settings []pod.Setting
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

func (p Policy) accepts(code finding.Code, path string) bool {
	return p.Accepted(finding.Finding{Code: code, Path: path}) != ""
}

// report adds a finding, and says whether it must be acted on.
func (r *reporter) report(code finding.Code, path, format string, args ...any) (counts bool) {
	f := finding.New(code, r.Platform.String(), path, fmt.Sprintf(format, args...))
	f.List = r.List
	f.Config = r.Config
	f.Executables = r.Executables
	f.Accepted = r.policy.Accepted(f)
	r.Findings = append(r.Findings, f)
	r.settings = append(r.settings, "")
	return f.Counts()
}

// warn adds a finding as a warning, whatever its code's severity.
func (r *reporter) warn(code finding.Code, path, message, next string) {
	r.reportProblem(Problem{Code: code, Path: path, Message: message, Uncertain: true, Next: next})
}

const (
	adviceIfUnsure = "Start the image to see whether it fails: that depends on what happens at run time."
	adviceIfFatal  = "Give the image a `patch`, or a `recipe` to rebuild it, or leave the platform out of " +
		"`platforms`. If this platform does without the program, accept it with `allow`."
)

func (r *reporter) reportProblem(p Problem) {
	r.report(p.Code, p.Path, "%s", p.Message)
	last := len(r.Findings) - 1
	f := &r.Findings[last]
	r.settings[last] = p.setting
	switch {
	case p.Uncertain && (f.Severity == finding.Error || p.Unsure != ""):
		f.Severity, f.Next = finding.Warning, adviceIfUnsure
	case p.Fatal && f.Severity == finding.Warning:
		f.Severity, f.Next = finding.Error, adviceIfFatal
	}
	if p.Uncertain && p.Unsure != "" {
		f.Message += "; it may be started, and the trace is unsure from " + p.Unsure
	}
	if p.OnSibling != "" {
		f.Message += "; " + p.OnSibling
	}
	f.Next = cmp.Or(p.Next, f.Next)
	r.broken = r.broken || f.Counts()
}

// reportFirstFew reports the first few problems of each code and weight, and has the last of them count the rest.
func (r *reporter) reportFirstFew(problems []Problem, rest string) {
	type kind struct {
		code                finding.Code
		uncertain, accepted bool
	}
	kindOf := func(p Problem) kind { return kind{p.Code, p.Uncertain, r.policy.accepts(p.Code, p.Path)} }
	for _, group := range filter.GroupBy(problems, kindOf) {
		if len(group) > maxFiles {
			group[maxFiles-1].Message += fmt.Sprintf("; %d more %s too", len(group)-maxFiles, rest)
		}
		for _, p := range group[:min(len(group), maxFiles)] {
			r.reportProblem(p)
		}
	}
}

// counts reports whether there is an error with the code, about the file or, with "", about any.
func (r *reporter) counts(code finding.Code, file string) bool {
	return slices.ContainsFunc(r.Findings, func(f finding.Finding) bool {
		return f.Counts() && f.Code == code && (file == "" || f.Path == file)
	})
}
