package pipeline

import (
	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
)

// PatchRecord is what a patch changed in one platform, and what it used.
type PatchRecord struct {
	// Inputs is a hash of all that the result depends on, apart from the images that are named by tag.
	Inputs digest.Digest `json:"inputs"`
	// From is the image that was patched. Sibling is its platform, where it was made into a missing one.
	From    digest.Digest `json:"from"`
	Sibling string        `json:"sibling,omitempty"`
	Base    *PatchedBase  `json:"base,omitempty"`
	// Layer is the one that holds the Files.
	Layer digest.Digest `json:"layer,omitempty"`
	Files []PatchedFile `json:"files,omitempty"`
}

// PatchedBase is a swap of base layers.
type PatchedBase struct {
	From         string          `json:"from"`
	FromDigest   digest.Digest   `json:"from-digest"`
	FromPlatform string          `json:"from-platform"`
	To           string          `json:"to"`
	ToDigest     digest.Digest   `json:"to-digest"`
	Removed      []digest.Digest `json:"removed-layers"`
	Added        []digest.Digest `json:"added-layers"`
}

// PatchedFile is one changed file. docs/reports.md describes its fields.
type PatchedFile struct {
	Path         string        `json:"path"`
	Change       string        `json:"change"`
	Digest       digest.Digest `json:"digest,omitempty"`
	Kind         string        `json:"kind,omitempty"`
	Source       string        `json:"source,omitempty"`
	SourceDigest digest.Digest `json:"source-digest,omitempty"`
	SourcePath   string        `json:"source-path,omitempty"`

	Commit          string        `json:"commit,omitempty"`
	ModuleSum       string        `json:"module-sum,omitempty"`
	GoVersion       string        `json:"go-version,omitempty"`
	Toolchain       string        `json:"toolchain,omitempty"`
	ToolchainDigest digest.Digest `json:"toolchain-digest,omitempty"`
	Proof           string        `json:"proof,omitempty"`
	LDFlagsUnknown  bool          `json:"ldflags-unknown,omitempty"`
}

func describePatch(p *lock.Patch) *PatchRecord {
	if p == nil {
		return nil
	}
	record := &PatchRecord{
		Inputs:  p.Inputs,
		From:    p.From,
		Sibling: p.Sibling,
		Base:    (*PatchedBase)(p.Base),
		Layer:   p.Layer,
	}
	for _, f := range p.Files {
		record.Files = append(record.Files, PatchedFile(f))
	}
	return record
}
