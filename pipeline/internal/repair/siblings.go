package repair

import (
	"context"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

func (p Platform) isRebuilt() bool { return p.Action == diagnose.Rebuild && p.Result != nil }

// holdToEachOther judges the rebuilt platforms beside one another. They were built side by side, so each has only
// been held to the source's platforms, of which there may be none.
func (r Repairer) holdToEachOther(ctx context.Context, built []Platform) ([]Platform, error) {
	rebuilt := filter.Where(built, Platform.isRebuilt)
	if len(rebuilt) < 2 {
		return built, nil
	}
	siblings, err := sched.Map(rebuilt, func(p Platform) (diagnose.Sibling, error) {
		facts, err := r.inspector(p).Leaf(ctx, p.Result)
		return diagnose.Sibling{Platform: p.Platform, Summary: facts.Evidence.Summary}, err
	})
	if err != nil {
		return built, err
	}
	return sched.Map(built, func(p Platform) (Platform, error) {
		if !p.isRebuilt() {
			return p, nil
		}
		p.Siblings = slices.Concat(p.Siblings, siblings)
		findings, err := r.judge(ctx, p, p.Result)
		if err != nil {
			return p, err
		}
		if fault.IfAny(findings) != nil {
			p.Findings = append(p.Findings, inRebuiltImage(findings)...)
			return settle(p, fault.ErrFaulty)
		}
		p.Findings = append(p.Findings, filter.Without(findings, p.hasFindingLike)...)
		return p, nil
	})
}

func (p Platform) hasFindingLike(f finding.Finding) bool {
	return slices.ContainsFunc(p.Findings, func(had finding.Finding) bool {
		return had.Code == f.Code && had.Path == f.Path && had.Severity == f.Severity
	})
}
