package diagnose

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// Rules changes whenever the same image could be judged differently, so that a
// verdict in a lock is not taken for a current one.
const Rules = 4

// Source is the facts about one tag.
type Source struct {
	Children []Child
	// IsIndex is false for a lone manifest, and Nested is true for an index in an index.
	IsIndex, Nested bool
	// Siblings are platforms of the same tag, beside the children, that they are held to.
	Siblings []Sibling
	Pods     Pods
}

// Child is the facts about one image or artifact. Attestations are not among them.
type Child struct {
	Digest digest.Digest
	// Entry is the platform in its index entry, or nil.
	Entry *platforms.Platform
	// Flavour tells apart entries that rightly share a platform, such as a zstd twin.
	Flavour string
	// StaleEntry means that the entry's size or media type is not the manifest's.
	StaleEntry bool
	Artifact   bool
	// Unexamined children are known only by their entry.
	Unexamined bool
	// Fault is why the child could not be read.
	Fault *Problem

	Config       image.Config
	MixesFormats bool
	// BaseName is the base image that the manifest names, or "".
	BaseName string
	Layers   []Layer
	Evidence Evidence
	// Pods has the evidence for each of the source's starts. It is nil if they were not followed.
	Pods []Evidence
}

// Policy is what the user wants, and what the mirror serves already.
type Policy struct {
	Platforms config.Platforms
	// NoneOptional makes the platforms that `others` keeps count like the required ones.
	NoneOptional bool
	Served       []platforms.Platform
	Strategy     config.Strategy
	CanRebuild   bool
	Patch        *config.Patch
	Env          config.Env
	Checks       recipes.Checks
	Allow        []config.Allowance
}

// The actions, one of which each platform is given.
const (
	Keep     lock.Action = "keep"
	Relabel  lock.Action = "relabel"
	Patch    lock.Action = "patch"
	Rebuild  lock.Action = "rebuild"
	LeaveOut lock.Action = "leave-out"
	Refuse   lock.Action = "refuse"
)

// Verdict is the decision about one child, or about a platform that the source lacks.
type Verdict struct {
	Action lock.Action
	// Platform is what it will be served as.
	Platform platforms.Platform
	// List, Config and Executables are what the three places said.
	List, Config, Executables string

	// NewEntry and NewConfig are platforms to write, or nil.
	NewEntry, NewConfig *platforms.Platform
	Env                 map[string]string
	OneFormat           bool
	// Compressions has the true compression of each layer, by position, whose media type must change.
	Compressions map[int]compression.Format
	// PatchFrom is the child that a patch starts from: its own, or a sibling for a missing platform.
	PatchFrom int
	// Siblings are the platforms that a patched or rebuilt one is held to.
	Siblings []Sibling
	// Wanted is false for a platform that `platforms` leaves out.
	Wanted bool
	// Optional platforms are left out if they cannot be repaired.
	Optional bool
	Findings []finding.Finding

	// ownStart has the paths that its config's start depends on, if workloads use it.
	ownStart map[string]bool
}

// Decision is the plan for one tag.
type Decision struct {
	// Verdicts has one for each child, in order, and then one for each missing platform.
	Verdicts []Verdict
	// General has the findings that concern no one platform.
	General []finding.Finding
	// Fits has, for each of the source's starts, one for each platform.
	Fits [][]Fit
}

// Findings lists all the findings.
func (d Decision) Findings() []finding.Finding {
	all := slices.Clone(d.General)
	for _, v := range d.Verdicts {
		all = append(all, v.Findings...)
	}
	return all
}

// Refused reports whether the image cannot be made right.
func (d Decision) Refused() bool {
	return slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return v.Action == Refuse })
}

// KeepsDigest reports whether the child is published byte for byte.
func (v *Verdict) KeepsDigest() bool {
	return v.Action == Keep ||
		v.Action == Relabel && v.NewConfig == nil && !v.OneFormat && len(v.Env)+len(v.Compressions) == 0
}

// LeaveOut gives up an optional platform, and turns its errors into warnings.
func (v *Verdict) LeaveOut() {
	v.Action = LeaveOut
	for i := range v.Findings {
		if f := &v.Findings[i]; f.Counts() {
			f.Severity = finding.Warning
			f.Next = "It cannot be repaired and is not required, so it is left out. " +
				"Name it in `platforms` to make this an error."
		}
	}
}

// PolicyOf is what images.yaml asks of one image.
func PolicyOf(target config.Target) Policy {
	settings := target.Image
	p := Policy{
		Platforms: settings.Platforms, Strategy: settings.Strategy, CanRebuild: settings.Recipe != nil,
		Patch: settings.Patch, Env: settings.Env, Allow: settings.Allow,
	}
	if settings.Recipe != nil {
		p.Checks = recipes.Checks{Recipe: settings.Recipe.Name, Tag: VersionTag(target)}
	}
	if settings.Verbatim() {
		p.Strategy = config.Copy
	}
	if p.keepsAll() && !p.Platforms.Others && len(settings.PlatformTags) > 0 {
		p.Platforms.Others = true
		p.NoneOptional = true
		for _, tag := range settings.PlatformTags {
			p.Platforms.Required = append(p.Platforms.Required, tag.Platform)
		}
	}
	return p
}

// VersionTag is what {tag} and a recipe's version come from: the source's tag, or else the first name's.
func VersionTag(target config.Target) string {
	if target.Source.Tag != "" || len(target.Names) == 0 {
		return target.Source.Tag
	}
	_, tag := config.SplitName(target.Names[0])
	return tag
}

// EnvFor gives the variables that the recipe and images.yaml want. program may be nil.
func (p Policy) EnvFor(platform platforms.Platform, program *platforms.Executable) map[string]string {
	env := map[string]string{}
	maps.Copy(env, p.Checks.Env(platform, program))
	maps.Copy(env, p.Env.For(platform))
	return env
}
