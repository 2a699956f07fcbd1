// Package stage has what all stages tell of an image: their progress while they work, and a summary when they end.
// The report, the lock and the repair attestation are made from the sum of those summaries.
package stage

import (
	"cmp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// Summary is what a stage says of an image. It holds no manifests, so that many can be kept.
type Summary struct {
	SourceDigest, Digest digest.Digest
	Platforms            []lock.Platform
	Findings             []finding.Finding
	// Notes hold for as long as the image is unchanged, so the lock keeps them.
	Notes []string
	// RunNotes tell of this run alone.
	RunNotes []string
}

// Join adds up summaries in the order of their stages. The latest digests win.
func Join(parts ...Summary) (sum Summary) {
	for _, part := range parts {
		sum.SourceDigest = cmp.Or(part.SourceDigest, sum.SourceDigest)
		sum.Digest = cmp.Or(part.Digest, sum.Digest)
		sum.Platforms = append(sum.Platforms, part.Platforms...)
		sum.Findings = append(sum.Findings, part.Findings...)
		sum.Notes = append(sum.Notes, part.Notes...)
		sum.RunNotes = append(sum.RunNotes, part.RunNotes...)
	}
	return sum
}

// Of is a summary of findings alone.
func Of(findings ...finding.Finding) Summary { return Summary{Findings: findings} }

// NewDigest reports whether the image is published under another digest than its source's.
// A digest that is not known yet will be a rebuild's.
func (s Summary) NewDigest() bool { return s.Digest == "" || s.Digest != s.SourceDigest }

// Repaired marks the errors as ones that the published image no longer has.
func (s Summary) Repaired() Summary {
	s.Findings = slices.Clone(s.Findings)
	for i, f := range s.Findings {
		if f.Counts() {
			s.Findings[i].Mended, s.Findings[i].Next, s.Findings[i].Patch = true, "", ""
		}
	}
	return s
}

// FromLock is what an earlier run said.
func FromLock(entry lock.Entry) Summary {
	return Summary{
		SourceDigest: entry.SourceDigest, Digest: entry.Digest,
		Platforms: entry.Platforms, Findings: entry.Findings, Notes: entry.Notes,
	}
}

// ToLock completes an entry that says what the image was made from.
func (s Summary) ToLock(entry lock.Entry) lock.Entry {
	entry.Digest = s.Digest
	entry.Findings = s.Findings
	entry.Notes = s.Notes
	entry.Platforms = slices.Clone(s.Platforms)
	for i := range entry.Platforms {
		entry.Platforms[i].Run = "" // it tells of this run alone
	}
	return entry
}

// Progress hears of one image's progress, from many goroutines.
type Progress interface {
	// Step says what is being done now.
	Step(text string)
	// Downloaded adds to the bytes that will be downloaded, and to those that were.
	Downloaded(expected, received int64)
}
