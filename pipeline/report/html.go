package report

import (
	_ "embed" // the page
	"html/template"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

//go:embed page.html
var pageSource string

func page(v view, options Options) (string, error) {
	t, err := template.New("page").Funcs(template.FuncMap{
		"short":       short,
		"shortDigest": shortDigest,
		"executables": executables,
		"state":       v.State,
		"pieces":      pieces,
		"findingOf":   findingOf,
		"sharedOf":    sharedOf,
		"issueOf":     issueOf,
		"sharedIssue": sharedIssueOf,
		"folded":      folded,
		"version":     func() string { return options.ToolVersion },
	}).Parse(pageSource)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = t.Execute(&out, pageOf(v))
	// The template sees to markup, and this to characters that hide or reorder text.
	return Inert(out.String()), err
}

// pageView is a view with the findings that the page shows without a click.
type pageView struct {
	view
	// Errors open the page. Each has the findings that share one next step.
	Errors [][]sharedFinding
	// Common are the other findings that many images have.
	Common []sharedFinding
	// WorkloadErrors and CommonIssues are the errors and the other findings that many workloads have.
	WorkloadErrors, CommonIssues []sharedIssue
}

func pageOf(v view) pageView {
	p := pageView{view: v}
	p.Images, p.Common = shareFindings(v.Images)
	counts := func(s sharedFinding) bool { return s.Counts() }
	p.Common = filter.Without(p.Common, counts)
	p.Errors = filter.GroupBy(filter.Where(groupFindings(v.Images), counts), func(s sharedFinding) [3]string {
		return [3]string{string(s.Code), s.Next, s.Patch}
	})
	var issues []sharedIssue
	p.Workloads, issues = shareIssues(v.Workloads)
	p.WorkloadErrors = filter.Where(issues, sharedIssue.Counts)
	p.CommonIssues = filter.Without(issues, sharedIssue.Counts)
	return p
}

// BrokenWorkloads are those with an error of their own, and have only those errors.
func (p pageView) BrokenWorkloads() (broken []workloadView) {
	for _, w := range p.Workloads {
		if w.Issues = filter.Where(w.ownIssues(), issue.Counts); len(w.Issues) > 0 {
			broken = append(broken, w)
		}
	}
	return broken
}

type shownFinding struct {
	statement
	// Where is empty for a finding about an image.
	Where string
	// IsElsewhere means that the page tells it with those of other images or workloads.
	IsElsewhere bool
}

func issueOf(w workloadView, i issue) shownFinding {
	return shownFinding{statement: i.said(), Where: i.Where(), IsElsewhere: w.shares(i)}
}

func sharedIssueOf(s sharedIssue) shownFinding { return shownFinding{statement: s.statement} }

// fold is a list whose rest is behind a click, so that it pushes no other error off the screen.
type fold struct{ First, Rest []string }

func folded(all []string) fold {
	const shown = 8
	return fold{all[:min(len(all), shown)], all[min(len(all), shown):]}
}

func findingOf(image imageView, f finding.Finding) shownFinding {
	return shownFinding{statement: image.statementOf(f), IsElsewhere: image.Shares(f)}
}

func sharedOf(s sharedFinding) shownFinding { return shownFinding{statement: s.statement} }

// piece is part of a sentence. Code is what stood in backticks.
type piece struct {
	Text string
	Code bool
}

func pieces(text string) (all []piece) {
	if strings.Count(text, "`")%2 != 0 {
		return []piece{{Text: text}}
	}
	for i, part := range strings.Split(text, "`") {
		all = append(all, piece{part, i%2 != 0})
	}
	return all
}

// tagChange is a name that does not hold what it held, or what its source does.
type tagChange struct {
	Name     string
	Verdict  verdict
	From, To digest.Digest
}

// MovedTags go at the top of the page, since they decide what running clusters pull.
func (v view) MovedTags() []tagChange {
	return v.tagChanges(pipeline.Moved, pipeline.Held, pipeline.Deleted)
}

// CreatedTags go at its foot, since a first run has one for each name.
func (v view) CreatedTags() []tagChange { return v.tagChanges(pipeline.Created) }

func (v view) tagChanges(states ...pipeline.TagState) (changes []tagChange) {
	for _, state := range states {
		for _, image := range v.Images {
			for _, n := range image.Names {
				if n.State == state {
					changes = append(changes, v.changeOf(n, image.Digest))
				}
			}
		}
	}
	return changes
}

func (v view) changeOf(n pipeline.Name, to digest.Digest) tagChange {
	change := tagChange{Name: v.UnderMirror(n.Reference), Verdict: verdict{v.State(n), good}, From: n.Previous, To: to}
	switch n.State {
	case pipeline.Moved:
		change.Verdict = verdict{v.tense("moved", "to move"), changed}
	case pipeline.Held:
		change.Verdict = verdict{"held", caution}
		change.To = n.Previous
	case pipeline.Deleted:
		change.Verdict.Tone = caution
		change.To = ""
	}
	return change
}
