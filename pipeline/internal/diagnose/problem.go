package diagnose

import (
	"slices"

	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// Problem is something that stops an image, whatever its platform is said to be.
type Problem struct {
	Code          finding.Code
	Path, Message string
	// Needs names the library, interpreter or user that is missing.
	Needs string
	// Of is the file's own platform, if it has one.
	Of platforms.Platform
	// Uncertain makes a warning of what would be an error, and Unsure then says where the trace became unsure.
	Uncertain bool
	Unsure    string
	// Fatal makes an error of what would be a warning.
	Fatal bool
	// Next replaces the usual next step.
	Next string
	// OnSibling says what is right on another platform of the tag.
	OnSibling string

	// foreignFile is the real path of a file whose platform is the problem.
	foreignFile string
	// setting is the part of a container that leads to it.
	setting pod.Setting
}

// cause is what two problems share if they are the same fault.
type cause struct {
	code        finding.Code
	path, needs string
}

func (p Problem) cause() cause {
	if p.foreignFile != "" {
		return cause{path: p.foreignFile}
	}
	return cause{p.Code, p.Path, p.Needs}
}

// outweighs reports whether p says more than another problem with its cause.
func (p Problem) outweighs(other Problem) bool {
	return p.Fatal || other.Uncertain && !p.Uncertain
}

// withProblem adds a problem, once for each cause.
func withProblem(problems []Problem, p Problem) []Problem {
	at := slices.IndexFunc(problems, func(other Problem) bool { return other.cause() == p.cause() })
	if at < 0 {
		return append(problems, p)
	}
	if p.outweighs(problems[at]) {
		problems[at] = p
	}
	return problems
}
