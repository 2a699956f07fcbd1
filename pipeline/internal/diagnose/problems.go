package diagnose

import (
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/platforms"
)

// maxProblems bounds the problems of one code in one image.
const maxProblems = 20

// Problem is something that stops an image, whatever its platform is said to be.
type Problem struct {
	Code          finding.Code
	Path, Message string
	// Needs names the library, interpreter or user that is missing.
	Needs string
	// Of is the file's own platform, if it has one.
	Of platforms.Platform
	// Uncertain makes a warning of what would be an error.
	Uncertain bool
}

// always stands for the launch of a problem that every run has.
var always = launch{Command: shell.Command{Certainty: shell.Certain}}

// certainty says how sure it is that the image fails if a launch does.
func (g *gatherer) certainty(l launch) shell.Certainty {
	// The config's own programs are judged as they are, whatever a script did before.
	if g.changes.unknown && l.by != byRuntime && !l.guessed {
		return min(l.Certainty, shell.Likely)
	}
	return l.Certainty
}

// problem records what goes wrong in a launch, once for each cause.
func (g *gatherer) problem(l launch, p Problem) {
	// What is missing may be in a layer that could not be seen.
	if l.Certainty == shell.Possible || g.Partial && p.Code != finding.NotExecutable {
		return
	}
	p.Uncertain = g.certainty(l) < shell.Certain
	at := slices.IndexFunc(g.Problems, func(other Problem) bool {
		return other.Code == p.Code && other.Path == p.Path && other.Needs == p.Needs
	})
	if at >= 0 {
		if g.Problems[at].Uncertain && !p.Uncertain {
			g.Problems[at] = p
		}
		return
	}
	alike := filter.Where(g.Problems, func(q Problem) bool { return q.Code == p.Code && q.Uncertain == p.Uncertain })
	if len(alike) < maxProblems {
		g.Problems = append(g.Problems, p)
	}
}
