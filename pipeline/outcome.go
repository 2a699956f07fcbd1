package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/prune"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// This file is the one place where the stages' values become a Report.

// outcome is what the stages gave for one image.
type outcome struct {
	summary stage.Summary
	// written is what apply did, or what a plan foresees.
	written apply.Outcome
	// status is for an image that ends without an error. Default: Healthy.
	status Status
	// archived are the image's names in an export, which replace those on the mirror.
	archived []string
	// pruned are the tags that a prune deleted or left.
	pruned []prune.Tag
	// entries are for the lock.
	entries map[string]lock.Entry
}

// published is the outcome for an image that is on the mirror, or would be.
func published(settings *config.Image, s stage.Summary, written apply.Outcome) outcome {
	switch {
	case settings.Verbatim() && fault.IfAny(s.Findings) != nil:
		return outcome{summary: s, written: written, status: Copied}
	case s.NewDigest():
		return outcome{summary: s.Repaired(), written: written, status: Mended}
	}
	return outcome{summary: s, written: written}
}

func (t *task) describe(o outcome, err error) *Image {
	s := o.summary
	image := &Image{
		Source: t.title, Line: t.target.Image.Line, SourceDigest: s.SourceDigest, Digest: s.Digest,
		Names: t.describeNames(o), Platforms: []Platform{}, Findings: append([]finding.Finding{}, s.Findings...),
		Changed: o.written.Changed, Bytes: o.written.Bytes, LastingNotes: s.Notes,
	}
	for _, p := range s.Platforms {
		image.Platforms = append(image.Platforms, Platform{
			Platform: p.Platform, Action: Action(p.Action), List: p.List, Config: p.Config, Executables: p.Executables,
			SourceDigest: p.SourceDigest, Digest: p.Digest, Build: (*Build)(p.Build), Run: Trial(p.Run),
			Patch: describePatch(p.Patch),
		})
	}
	for _, note := range slices.Concat(s.RunNotes, s.Notes, o.written.Notes) {
		if !slices.Contains(image.Notes, note) {
			image.Notes = append(image.Notes, note)
		}
	}
	switch code, unusable := fault.CodeOf(err); {
	case err == nil:
		image.Status = cmp.Or(o.status, Healthy)
		image.OnlySigned = o.written.Changed && !o.written.Content
	case errors.Is(err, fault.ErrFaulty):
		image.Status = Faulty
	case fault.IsRefusal(err):
		image.Status, image.Error = Faulty, err.Error()
	case unusable:
		image.Status, image.Findings = Faulty, append(image.Findings, finding.New(code, "", "", err.Error()))
	default:
		image.Status, image.Error, image.Cause = Failed, err.Error(), fault.Cause(err)
	}
	return image
}

func (t *task) describeNames(o outcome) (names []Name) {
	for _, name := range o.archived {
		names = append(names, Name{Reference: name})
	}
	for _, tag := range o.pruned {
		name := Name{Reference: t.paths.Ref(tag.Ref).String(), State: Held, Previous: tag.Digest}
		if tag.Deleted {
			name.State = Deleted
		}
		names = append(names, name)
	}
	if names != nil {
		return names
	}
	names = slices.Clone(t.names)
	for _, tag := range o.written.Tags {
		name := Name{Reference: t.paths.Ref(tag.Ref).String(), State: TagState(tag.State)}
		if tag.State == plan.Unchanged && tag.To != o.summary.Digest { // it is rolled back, and its image is not
			tag.State, name.State = plan.Held, Held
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

func (r *run) noteLasting(notes ...string) {
	r.notes, r.lastingNotes = append(r.notes, notes...), append(r.lastingNotes, notes...)
}

// report lists the images in the order of images.yaml. The error is the context's.
func (r *run) report(ctx context.Context, command string) (*Report, error) {
	report := &Report{
		Version: reportVersion, Command: command, Config: r.config.File,
		Images: []*Image{}, Notes: r.notes, LastingNotes: r.lastingNotes,
	}
	r.stamp(report)
	if command != "audit" && r.config.Mirror != (config.Mirror{}) {
		report.Mirror = r.paths.Mirror(r.config.Mirror).String()
	}
	if shard := r.options.Shard; shard.Count > 0 {
		report.Shard = fmt.Sprintf("%d/%d", shard.Index, shard.Count)
	}
	for _, t := range r.tasks {
		report.Images = append(report.Images, t.result)
		report.Changed = report.Changed || t.result.Changed
	}
	slices.SortStableFunc(report.Images, func(a, b *Image) int { return cmp.Compare(a.Line, b.Line) })
	return report, context.Cause(ctx)
}

// entries are all that the run has for the lock.
func (r *run) entries() map[string]lock.Entry {
	entries := map[string]lock.Entry{}
	for _, t := range r.tasks {
		maps.Copy(entries, t.entries)
	}
	return entries
}
