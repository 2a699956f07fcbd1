package pipeline

import (
	"errors"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// describe is the one place where the stages' values become a report's.
func describe(t *run.Task, o run.Outcome, err error) *Image {
	s := o.Summary
	image := &Image{
		Source: t.Title, Line: t.Target.Image.Line, SourceDigest: s.SourceDigest, Digest: s.Digest,
		Names: describeNames(t, o), Platforms: append([]Platform{}, s.Platforms...),
		Findings: append([]finding.Finding{}, s.Findings...),
		Changed:  o.Planned.Changed, Bytes: o.Planned.Bytes, LastingNotes: s.Notes,
	}
	image.Notes = filter.AppendNew(nil, slices.Concat(s.RunNotes, s.Notes, o.Planned.Notes)...)
	image.Steps, image.Released = describeSteps(t, o.Planned)
	switch code, unusable := fault.CodeOf(err); {
	case err == nil:
		image.Status = statusOf(o)
		image.OnlySigned = o.Planned.Changed && !o.Planned.Content
	case errors.Is(err, fault.ErrFaulty):
		image.Status = Faulty
	case fault.IsRefusal(err):
		image.Status, image.Error = Faulty, err.Error()
	case unusable:
		image.Status = Faulty
		image.Findings = append(image.Findings, finding.New(code, "", "", err.Error()))
	default:
		image.Status, image.Error, image.Cause = Failed, err.Error(), fault.Cause(err)
	}
	return image
}

// statusOf is for an image that ended without an error.
func statusOf(o run.Outcome) Status {
	switch {
	case o.Verbatim:
		return Copied
	case o.Repaired:
		return Mended
	}
	return Healthy
}

func describeNames(t *run.Task, o run.Outcome) (names []Name) {
	for _, name := range o.Archived {
		names = append(names, Name{Reference: name})
	}
	for _, tag := range o.Pruned {
		name := Name{Reference: t.Paths.Ref(tag.Ref).String(), State: Held, Previous: tag.Digest}
		if tag.Deleted {
			name.State = Deleted
		}
		names = append(names, name)
	}
	if names != nil {
		return names
	}
	for _, name := range t.Names {
		names = append(names, Name{Reference: name})
	}
	for _, tag := range o.Planned.Tags {
		name := Name{Reference: t.Paths.Ref(tag.Ref).String(), State: TagState(tag.State)}
		if tag.State == plan.Unchanged && tag.To != o.Summary.Digest { // it is rolled back, and its image is not
			tag.State = plan.Held
			name.State = Held
		}
		if tag.State == plan.Moved || tag.State == plan.Held {
			name.Previous = tag.Current
		}
		if at := slices.IndexFunc(names, func(n Name) bool { return n.Reference == name.Reference }); at >= 0 {
			names[at] = name
		}
	}
	return names
}

func describeSteps(t *run.Task, planned run.Planned) (steps []PlanStep, released []Release) {
	for _, step := range planned.Steps {
		if step.Digest == plan.Unbuilt {
			step.Digest = ""
		}
		steps = append(steps, PlanStep{string(step.Action), t.Paths.Ref(step.Ref).String(), step.Digest})
	}
	for _, r := range planned.Released {
		released = append(released, Release{t.Paths.Ref(r.Repository).String(), r.Digest, string(r.Reason)})
	}
	return steps, released
}
