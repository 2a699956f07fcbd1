package pipeline

import (
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/finding"
)

const reportVersion = 1

// Report is the result of a run. Its JSON form is the report that docs/reports.md describes.
type Report struct {
	Version int    `json:"version"`
	Command string `json:"command"`
	// Config is the file that the images' lines refer to.
	Config string `json:"config,omitempty"`
	Mirror string `json:"mirror,omitempty"`
	// Shard is "I/N" for a part of a run.
	Shard string `json:"shard,omitempty"`
	// Only has the patterns that chose the images.
	Only []string `json:"only,omitempty"`
	// Refresh means that a plan lets rebuilds and patches take newer base images.
	Refresh bool `json:"refresh,omitempty"`
	// Time is when the run ended.
	Time            time.Time `json:"time,omitzero"`
	DurationSeconds float64   `json:"duration-seconds,omitempty"`
	// DryRun means that a prune has only listed what it would delete.
	DryRun bool `json:"dry-run,omitempty"`
	// Changed says whether the mirror was written to, or would be.
	Changed bool     `json:"changed"`
	Images  []*Image `json:"images"`
	// Workloads are those of the manifests that an audit has read.
	Workloads []*Workload `json:"workloads,omitempty"`
	// Stale are the names that the config no longer asks for, which a prune would remove.
	Stale []string `json:"stale,omitempty"`
	Notes []string `json:"notes,omitempty"`
	// LastingNotes are those of the Notes that each run repeats, such as the tags that a selector chose.
	LastingNotes []string `json:"-"`
}

// Status is the outcome for one image.
type Status string

// The statuses.
const (
	// Healthy images have no fault, and keep their digest.
	Healthy Status = "healthy"
	// Mended images are published under a new digest.
	Mended Status = "mended"
	// Copied images have faults, and are published unchanged as images.yaml asks.
	Copied Status = "copied"
	// Faulty images have faults that remain.
	Faulty Status = "faulty"
	// Failed means that a registry, the network, the builder or the signer failed.
	Failed Status = "failed"
	// NotJudged is for a workload of which no image is known.
	NotJudged Status = "not-judged"
)

// Image is the result for one source.
type Image struct {
	Source       string        `json:"source"`
	SourceDigest digest.Digest `json:"source-digest,omitempty"`
	Line         int           `json:"line,omitempty"`
	// ManifestFile and ManifestLine say where a container first names it, in an audit of workloads.
	ManifestFile string `json:"manifest-file,omitempty"`
	ManifestLine int    `json:"manifest-line,omitempty"`
	Status       Status `json:"status"`
	// Repaired is set by Verify, for an image that has another digest than its source. Repairs then has what was done
	// with each platform that was repaired.
	Repaired bool              `json:"repaired,omitempty"`
	Repairs  map[string]Action `json:"repairs,omitempty"`
	// Error is why the image failed, or was refused without a finding.
	Error string `json:"error,omitempty"`
	// Cause is the same for images that one thing has failed, though their errors name different content.
	Cause string `json:"cause,omitempty"`
	// Digest is what the names hold, or would hold. A plan cannot tell it before a rebuild.
	Digest    digest.Digest     `json:"digest,omitempty"`
	Names     []Name            `json:"names,omitempty"`
	Platforms []Platform        `json:"platforms"`
	Findings  []finding.Finding `json:"findings"`
	Notes     []string          `json:"notes,omitempty"`
	// LastingNotes are those of the Notes that each run repeats for as long as the image is unchanged.
	LastingNotes []string `json:"-"`
	Changed      bool     `json:"changed"`
	// OnlySigned means that the change is of signatures and other attachments alone.
	OnlySigned bool `json:"only-signed,omitempty"`
	// Bytes is the size of the blobs uploaded, or to upload.
	Bytes int64 `json:"bytes"`
	// Steps are those of the image's plans that were taken, or would be, in order for each repository.
	Steps    []PlanStep `json:"steps,omitempty"`
	Released []Release  `json:"released,omitempty"`
	// Inputs are set in a plan.
	Inputs *Inputs `json:"inputs,omitempty"`
}

// Inputs are what an image would be made from, to which a publish of its plan is held.
type Inputs struct {
	// Settings is a hash of the image's settings.
	Settings     digest.Digest `json:"settings"`
	SourceDigest digest.Digest `json:"source-digest,omitempty"`
	// Parts has the source digest of each of platform-tags.
	Parts map[string]digest.Digest `json:"parts,omitempty"`
}

// PlanStep is one step of a plan. docs/reports.md lists the actions.
type PlanStep struct {
	Action string `json:"action"`
	// Reference is a repository, with a tag if the step is about one.
	Reference string `json:"reference"`
	// Digest is empty in a plan that has still to build it.
	Digest digest.Digest `json:"digest,omitempty"`
}

// Release is a digest that a plan leaves to the registry's garbage collector. docs/reports.md lists the reasons.
type Release struct {
	Repository string        `json:"repository"`
	Digest     digest.Digest `json:"digest"`
	Reason     string        `json:"reason"`
}

// TagState says what became of a name, or would.
type TagState string

// The states. A name that a run did not reach has none.
const (
	Created   TagState = "created"
	Moved     TagState = "moved"
	Unchanged TagState = "unchanged"
	// Held tags stay at another digest, because of `overwrite: false` or a rollback,
	// or are those that a prune had to leave.
	Held    TagState = "held"
	Deleted TagState = "deleted"
)

// Name is one of an image's names on the mirror.
type Name struct {
	Reference string   `json:"reference"`
	State     TagState `json:"state,omitempty"`
	// Previous is the digest that a moved or deleted tag had, or that a held one has.
	Previous digest.Digest `json:"previous,omitempty"`
}

// Action is what was done with a platform, or would be.
type Action = lock.Action

// The actions. Commands that only check give none.
const (
	Keep     Action = "keep"
	Relabel  Action = "relabel"
	Patch    Action = "patch"
	Rebuild  Action = "rebuild"
	LeaveOut Action = "leave-out"
	Refuse   Action = "refuse"
)

// Trial is the outcome of a smoke test, which starts a platform.
type Trial = lock.Trial

// The outcomes.
const (
	RunPassed Trial = "passed"
	RunFailed Trial = "failed"
	NotRun    Trial = "not-run"
)

// The records of a platform, which are the lock's own. docs/reports.md describes their fields.
type (
	// Platform is the result for one image of an index, or for one that the index lacks.
	Platform = lock.Platform
	// Build is what a rebuilt platform was made from.
	Build = lock.Build
	// PatchRecord is what a patch changed in one platform, and what it used.
	PatchRecord = lock.Patch
	// PatchedBase is a swap of base layers.
	PatchedBase = lock.PatchBase
	// PatchedFile is one changed file.
	PatchedFile = lock.PatchFile
)

func (r *Report) setTime(start, end time.Time) {
	r.Time = end.UTC().Truncate(time.Millisecond)
	r.DurationSeconds = float64(end.Sub(start).Round(time.Millisecond)) / float64(time.Second)
}
