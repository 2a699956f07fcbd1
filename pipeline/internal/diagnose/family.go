package diagnose

import (
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// family is the Linux platforms of a tag that are wanted, and whose files have all been seen. One that `platforms`
// leaves out does not count even if it was read, so that a verdict does not depend on what else was wrong.
type family struct {
	members []*paired
	byChild map[*judgement]*paired
	speller speller
}

func newFamily(judgements []*judgement, others []Sibling) family {
	f := family{byChild: map[*judgement]*paired{}, speller: speller{}}
	for _, j := range judgements {
		isSeen := j.Fault == nil && !j.Artifact && !j.Unexamined && !j.Evidence.Partial
		if isSeen && j.Platform.OS == "linux" && j.policy.Wants(j.Platform) {
			f.byChild[j] = pair(Sibling{j.Platform, j.Evidence.Summary}, f.speller)
			f.members = append(f.members, f.byChild[j])
		}
	}
	for _, other := range others {
		f.members = append(f.members, pair(other, f.speller))
	}
	return f
}

// memberFor gives a child's files, whether or not it is one of the family.
func (f family) memberFor(j *judgement) *paired {
	if member := f.byChild[j]; member != nil && member.Platform == j.Platform {
		return member
	}
	return pair(Sibling{j.Platform, j.Evidence.Summary}, f.speller)
}

// siblingsOf lists the members that one is held to.
func (f family) siblingsOf(own *paired) []*paired {
	if !slices.Contains(f.members, own) {
		return nil
	}
	return filter.Where(f.members, own.isSiblingOf)
}

func (f family) all() []Sibling {
	return filter.Map(f.members, func(p *paired) Sibling { return p.Sibling })
}

// nameHealthySiblings tells a broken platform's findings which platforms are free of
// the fault, since that is why the image's publisher has not noticed it.
func nameHealthySiblings(judgements []*judgement) {
	var healthy []string
	for _, j := range judgements {
		examined := !j.Artifact && !j.Unexamined && !j.Evidence.Partial
		if examined && !slices.ContainsFunc(j.Findings, isError) {
			healthy = filter.AppendNew(healthy, j.Platform.String())
		}
	}
	if len(healthy) == 0 {
		return
	}
	remark := "; its sibling " + healthy[0] + " is healthy"
	if len(healthy) > 1 {
		remark = "; its siblings " + listed(healthy) + " are healthy"
	}
	for _, j := range judgements {
		for i, f := range j.Findings {
			if f.Counts() && IsStartFailure(f.Code) && !strings.Contains(f.Message, "its sibling") {
				j.Findings[i].Message += remark
			}
		}
	}
}

func isError(f finding.Finding) bool { return f.Severity == finding.Error }
