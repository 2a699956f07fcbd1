package lock

import "github.com/opencontainers/go-digest"

// Platform is what was found and done for one image of an index, or for one that the index lacks. Locks, reports
// and repair attestations all hold it, so a change here changes three formats.
type Platform struct {
	Platform string `json:"platform"`
	Action   Action `json:"action,omitempty"`
	// List, Config and Executables are what the source's three places said.
	List         string        `json:"list,omitempty"`
	Config       string        `json:"config,omitempty"`
	Executables  string        `json:"executables,omitempty"`
	SourceDigest digest.Digest `json:"source-digest,omitempty"`
	Digest       digest.Digest `json:"digest,omitempty"`
	Build        *Build        `json:"build,omitempty"`
	Patch        *Patch        `json:"patch,omitempty"`
	// Run is set if starting the platform was asked for. A lock leaves it out.
	Run Trial `json:"run,omitempty"`
}

// Action is what was done with a platform, or would be.
type Action string

// Trial is the outcome of a smoke test, which starts a platform.
type Trial string

// Build is what a rebuilt platform was made from.
type Build struct {
	Recipe string `json:"recipe"`
	// Inputs is a hash of all that the result depends on, apart from its bases.
	Inputs      digest.Digest            `json:"inputs"`
	Bases       map[string]digest.Digest `json:"bases,omitempty"`
	Commit      string                   `json:"commit,omitempty"`
	ContextHash digest.Digest            `json:"context-hash,omitempty"`
}

// Patch is what a patch changed in one platform, and what it used.
type Patch struct {
	// Inputs is a hash of all that the result depends on, apart from the images that are named by tag.
	Inputs digest.Digest `json:"inputs"`
	// From is the image that was patched. Sibling is its platform, where it was made into a missing one.
	From    digest.Digest `json:"from"`
	Sibling string        `json:"sibling,omitempty"`
	Base    *PatchBase    `json:"base,omitempty"`
	// Layer is the one that holds the Files.
	Layer digest.Digest `json:"layer,omitempty"`
	Files []PatchFile   `json:"files,omitempty"`
}

// PatchBase is a swap of base layers.
type PatchBase struct {
	From         string          `json:"from"`
	FromDigest   digest.Digest   `json:"from-digest"`
	FromPlatform string          `json:"from-platform"`
	To           string          `json:"to"`
	ToDigest     digest.Digest   `json:"to-digest"`
	Removed      []digest.Digest `json:"removed-layers"`
	Added        []digest.Digest `json:"added-layers"`
}

// PatchFile is one changed file. The fields from Commit on are those of a Go program.
type PatchFile struct {
	Path string `json:"path"`
	// Change is replaced, added or removed.
	Change string `json:"change"`
	// Digest is that of the new content.
	Digest digest.Digest `json:"digest,omitempty"`
	// Kind is image, url, file or go.
	Kind         string        `json:"kind,omitempty"`
	Source       string        `json:"source,omitempty"`
	SourceDigest digest.Digest `json:"source-digest,omitempty"`
	SourcePath   string        `json:"source-path,omitempty"`
	// Was is set if the file that was replaced needed no repair for its platform.
	Was Soundness `json:"was,omitempty"`

	Commit          string        `json:"commit,omitempty"`
	ModuleSum       string        `json:"module-sum,omitempty"`
	GoVersion       string        `json:"go-version,omitempty"`
	Toolchain       string        `json:"toolchain,omitempty"`
	ToolchainDigest digest.Digest `json:"toolchain-digest,omitempty"`
	// Proof is identical or same-source.
	Proof string `json:"proof,omitempty"`
	// LDFlagsUnknown means that the program may have lost version strings.
	LDFlagsUnknown bool `json:"ldflags-unknown,omitempty"`
	// PIEDropped means that the original is position-independent, and this program is not.
	PIEDropped bool `json:"pie-dropped,omitempty"`
}

// Soundness is what was right about a file before a patch replaced it.
type Soundness string

const (
	// Identical is a file that had the new bytes already.
	Identical Soundness = "identical"
	// Native is a program that was built for its platform.
	Native Soundness = "native"
)

// Pins gives the digest of each image that files were taken from or built with. p may be nil.
func Pins(p *Patch) map[string]digest.Digest {
	pins := map[string]digest.Digest{}
	if p == nil {
		return pins
	}
	for _, f := range p.Files {
		switch f.Kind {
		case "image":
			pins[f.Source] = f.SourceDigest
		case "go":
			pins[f.Toolchain] = f.ToolchainDigest
		}
	}
	return pins
}
