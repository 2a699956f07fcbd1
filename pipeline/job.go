package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
	"github.com/fixarch/fixarch/pipeline/internal/transfer"
)

// job is the work on one source image.
type job struct {
	*run
	config.Target
	id     int
	result *Image
	mover  transfer.Mover
	names  []*name
	parts  []*part

	// lasting has the notes that still hold when nothing has changed.
	lasting []string
	// outcome is what waits to be signed and tagged.
	outcome *outcome
	over    bool
	changed atomic.Bool
	bytes   atomic.Int64
}

// name is one tag on the mirror.
type name struct {
	// text is "repository:tag", as the lock has it.
	text string
	ref  config.Reference
	// shown is ref as reports have it.
	shown  string
	reader store.Reader
	// writer is nil for commands that only look.
	writer store.Writer
	// held is the tag's digest when the run began, or "".
	held digest.Digest
}

func (r *run) newJob(target config.Target) *job {
	j := &job{run: r, Target: target, id: len(r.jobs)}
	j.result = &Image{Source: r.portable(target.Source).String(), Line: target.Image.Line, Platforms: []Platform{}, Findings: []finding.Finding{}}
	j.mover = transfer.Mover{
		Shared: r.shared,
		Downloading: func(expected, received int64) {
			j.emit(Event{Kind: Downloaded, Expected: expected, Received: received})
		},
		Wrote: func(bytes int64) { j.changed.Store(true); j.bytes.Add(bytes) },
	}
	for _, text := range target.Names {
		n := &name{text: text, ref: r.config.Mirror.At(text)}
		n.shown = r.portable(n.ref).String()
		if n.reader = r.pool.Reader(n.ref); r.writes {
			n.writer = r.pool.Writer(n.ref)
			n.reader = n.writer
		}
		j.names, j.result.Names = append(j.names, n), append(j.result.Names, Name{Reference: n.shown})
	}
	r.jobs = append(r.jobs, j)
	j.emit(Event{Kind: Queued})
	return j
}

func (j *job) emit(e Event) {
	e.Job, e.Image = j.id, j.result.Source
	j.Events(e)
}

func (j *job) step(format string, args ...any) {
	j.emit(Event{Kind: Step, Text: fmt.Sprintf(format, args...)})
}

// note tells of this run alone.
func (j *job) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(j.result.Notes, text) {
		j.result.Notes = append(j.result.Notes, text)
	}
}

// remember is note for what the lock keeps.
func (j *job) remember(notes ...string) {
	j.lasting, j.result.Notes = append(j.lasting, notes...), append(j.result.Notes, notes...)
}

// tag is what {tag} and a recipe's version come from.
func (j *job) tag() string {
	if j.Source.Tag != "" || len(j.names) == 0 {
		return j.Source.Tag
	}
	return j.names[0].ref.Tag
}

func (j *job) lookUpNames(ctx context.Context) error {
	return together.Each(j.names, func(_ int, n *name) (err error) {
		n.held, err = store.Lookup(ctx, n.reader, n.ref.Tag)
		return err
	})
}

// movable reports whether a name may be given a new digest.
func (j *job) movable(n *name) bool {
	return n.held == "" || j.Image.Overwrite == nil || *j.Image.Overwrite
}

// byRepository groups names, in order.
func byRepository(names []*name) (groups [][]*name) {
	for _, n := range names {
		at := slices.IndexFunc(groups, func(group []*name) bool { return group[0].ref.Repository == n.ref.Repository })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], n)
	}
	return groups
}

func writersOf(names []*name) (writers []store.Writer) {
	for _, group := range byRepository(names) {
		writers = append(writers, group[0].writer)
	}
	return writers
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// errFaulty ends a job whose findings say why.
var errFaulty = errors.New("the image is faulty")

// refusal is a reason, other than a finding, why an image cannot be made right.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

func (j *job) found(code finding.Code, platform, format string, args ...any) {
	j.result.Findings = append(j.result.Findings, finding.New(code, platform, "", fmt.Sprintf(format, args...)))
}

// foundNext is found for the whole image, with a next step of its own.
func (j *job) foundNext(next string, code finding.Code, format string, args ...any) {
	j.found(code, "", format, args...)
	j.result.Findings[len(j.result.Findings)-1].Next = next
}

// formatFault names the finding for content that arrived and cannot be used.
func formatFault(err error) (code finding.Code, ok bool) {
	switch {
	case errors.As(err, new(*limits.Error)):
		return finding.LimitExceeded, true
	case errors.As(err, new(*image.FormatError)), errors.As(err, new(*scan.MalformedError)):
		return finding.UnsupportedFormat, true
	}
	return "", false
}

// do runs a stage unless the job is over. An error ends the job.
func (j *job) do(ctx context.Context, stage func(*job, context.Context) error) {
	if j.over {
		return
	}
	err := context.Cause(ctx)
	if err == nil {
		err = stage(j, ctx)
	}
	if err != nil {
		j.end(cmp.Or(context.Cause(ctx), err))
	}
}

func (j *job) end(err error) {
	if j.over {
		return
	}
	r := j.result
	switch code, isFault := formatFault(err); {
	case err == nil:
		r.Status = cmp.Or(r.Status, Healthy)
	case errors.Is(err, errFaulty):
		r.Status = Faulty
	case errors.As(err, new(refusal)):
		r.Status, r.Error = Faulty, err.Error()
	case isFault:
		r.Status = Faulty
		j.found(code, "", "%v", err)
	default:
		r.Status, r.Error = Failed, err.Error()
	}
	j.over, j.outcome, j.parts = true, nil, nil
	j.emit(Event{Kind: Finished, Text: string(r.Status)})
}
