package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// This file holds each image of a publish to the plan that was reviewed.

func notAsPlanned(format string, args ...any) error {
	return fault.Refuse("%s; plan again, and review that", fmt.Sprintf(format, args...))
}

// image gives the plan for a task, which has the same source and names, or refuses the task.
func (r *reviewed) image(t *run.Task) (*Image, error) {
	planned := r.byName[t.Names[0]]
	if planned == nil || planned.Source != t.Title {
		return nil, notAsPlanned("the plan does not have it as %s", t.Names[0])
	}
	if !isPublishable(planned) {
		return nil, notAsPlanned("it is %s in the plan", planned.Status)
	}
	names := filter.Map(planned.Names, func(name Name) string { return name.Reference })
	if !slices.Equal(filter.SortedSet(names), filter.SortedSet(t.Names)) {
		return nil, notAsPlanned("its names are not the plan's, which are %s", strings.Join(names, ", "))
	}
	return planned, nil
}

func (s stages) resolveAsPlanned(ctx context.Context, j *run.Job) (resolve.Image, error) {
	planned, err := s.reviewed.image(j.Task)
	if err != nil {
		return resolve.Image{}, err
	}
	s.resolver.Pinned = &lock.Entry{SourceDigest: planned.Inputs.SourceDigest, Parts: planned.Inputs.Parts}
	source, err := s.resolve(ctx, j)
	if err != nil {
		return source, err
	}
	return source, s.reviewed.checkSource(planned, source)
}

func (s stages) wantAsPlanned(ctx context.Context, j *run.Job, source resolve.Image) (run.Goal, error) {
	goal, err := s.want(ctx, j, source)
	if errors.Is(err, store.ErrNotFound) {
		return goal, fmt.Errorf("upstream no longer has what was planned, so plan again: %w", err)
	}
	if err != nil {
		return goal, err
	}
	planned := s.reviewed.byName[j.Names[0]]
	return goal, cmp.Or(checkResult(planned, goal.Success.Summary), s.reviewed.checkNames(planned, goal.Names))
}

func (s stages) admitAsPlanned(j *run.Job, source resolve.Image, tags []resolve.Tag) error {
	return s.reviewed.checkTags(s.reviewed.byName[j.Names[0]], source.Entry, tags)
}

// checkSource is for what has been resolved with the plan's digests. Only a source that lies under one of its own names
// can still have another.
func (r *reviewed) checkSource(planned *Image, source resolve.Image) error {
	want, got := planned.Inputs, inputsOf(r.config, source)
	if got.Settings != want.Settings {
		return notAsPlanned("its settings have changed since the plan")
	}
	if got.SourceDigest != want.SourceDigest || !maps.Equal(got.Parts, want.Parts) {
		return notAsPlanned("its source has moved since the plan, and is also where it would be published")
	}
	return r.checkTags(planned, source.Entry, source.Tags)
}

// checkTags lets a tag hold what the plan found there, or its result, so that a plan can be published again after a
// failure.
func (r *reviewed) checkTags(planned *Image, source lock.Entry, tags []resolve.Tag) error {
	for _, tag := range tags {
		reference := r.paths.Ref(tag.Ref).String()
		name := planned.Names[slices.IndexFunc(planned.Names, func(n Name) bool { return n.Reference == reference })]
		found, result := name.Previous, planned.Digest
		if name.State == Unchanged {
			found = planned.Digest
		}
		if result == "" && tag.Locked.SameSource(source) && tag.Locked.Settings == source.Settings {
			result = tag.Locked.Digest // the plan could not know what would be built
		}
		if tag.Current != found && (tag.Current != result || result == "") {
			return notAsPlanned("%s holds %s, and when the plan was made it held %s",
				reference, orNothing(tag.Current), orNothing(found))
		}
	}
	return nil
}

func orNothing(d digest.Digest) string {
	if d == "" {
		return "nothing"
	}
	return d.String()
}

// checkResult compares the digests, or for an image that had still to be built, all that the plan knew of it.
func checkResult(planned *Image, result stage.Summary) error {
	if planned.Digest != "" && planned.Digest != result.Digest {
		return notAsPlanned("the result is %s, and the plan says %s", result.Digest, planned.Digest)
	}
	if planned.Digest == "" && !slices.EqualFunc(planned.Platforms, result.Platforms, isAsPlanned) {
		return notAsPlanned("its platforms would not be repaired as the plan says")
	}
	return nil
}

// checkNames finds a name that would go elsewhere than in the plan, as when only one of the two locks has its rollback.
func (r *reviewed) checkNames(planned *Image, names []plan.Name) error {
	targets := map[string]digest.Digest{}
	for _, name := range planned.Names {
		targets[name.Reference] = cmp.Or(name.Previous, planned.Digest)
	}
	for _, step := range planned.Steps {
		if step.Action == string(plan.SetTag) {
			targets[step.Reference] = step.Digest
		}
	}
	for _, name := range names {
		want := targets[r.paths.Ref(r.config.Mirror.At(name.Name)).String()]
		if want != "" && want != name.Entry.Digest {
			return notAsPlanned("%s would hold %s, and the plan says %s", name.Name, name.Entry.Digest, want)
		}
	}
	return nil
}

func isAsPlanned(planned, got Platform) bool {
	sameBuild := planned.Build == nil || got.Build != nil && got.Build.Inputs == planned.Build.Inputs
	samePatch := planned.Patch == nil || got.Patch != nil && got.Patch.Inputs == planned.Patch.Inputs
	sameDigest := planned.Digest == "" || planned.Digest == got.Digest
	return planned.Platform == got.Platform && planned.Action == got.Action && sameDigest && sameBuild && samePatch
}
