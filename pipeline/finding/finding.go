// Package finding describes what can be wrong with an image.
package finding

import (
	"maps"
	"slices"
)

// Code names a kind of finding. Codes never change between releases.
type Code string

// Faults that a relabel repairs.
const (
	ConfigMismatch    Code = "config-mismatch"
	IndexMismatch     Code = "index-mismatch"
	InvalidPlatform   Code = "invalid-platform"
	DuplicatePlatform Code = "duplicate-platform"
	MixedMediaTypes   Code = "mixed-media-types"
	MissingEnv        Code = "missing-env"
	WrongCompression  Code = "wrong-compression"
)

// Faults that need a rebuild.
const (
	WrongBinary     Code = "wrong-binary"
	MixedBinaries   Code = "mixed-binaries"
	LoaderMissing   Code = "loader-missing"
	NotExecutable   Code = "not-executable"
	WrongVersion    Code = "wrong-version"
	MissingPlatform Code = "missing-platform"
	MissingContent  Code = "missing-content"
	LibraryMissing  Code = "library-missing"
	LibraryTooOld   Code = "library-too-old"
	ForeignModule   Code = "foreign-module"
	UserUnknown     Code = "user-unknown"
	DiffIDMismatch  Code = "diff-id-mismatch"
	BadLayer        Code = "bad-layer"
)

// Faults that stop an image.
const (
	UnsupportedFormat Code = "unsupported-format"
	LimitExceeded     Code = "limit-exceeded"
	UntrustedSource   Code = "untrusted-source"
	RunFailed         Code = "run-failed"
	GateFailed        Code = "gate-failed"
	ConfigDrift       Code = "config-drift"
)

// RunAsNonRoot is a fault of a pod, whose image may be healthy.
const RunAsNonRoot Code = "run-as-non-root"

// Faults of a mirror.
const (
	MissingTag       Code = "missing-tag"
	MovedTag         Code = "moved-tag"
	MissingSignature Code = "missing-signature"
)

// Warnings, which change nothing.
const (
	ForeignFile       Code = "foreign-file"
	CPULevel          Code = "cpu-level"
	NestedIndex       Code = "nested-index"
	EntrypointMissing Code = "entrypoint-missing"
	Unverified        Code = "unverified"
	NeedsCapabilities Code = "needs-capabilities"
	PageSize          Code = "page-size"
	FileCapability    Code = "file-capability"
	ModuleMissing     Code = "module-missing"
	VersionSkew       Code = "version-skew"
	LayerOutside      Code = "layer-outside"
)

// Severity says whether a finding stops an image from running.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one thing that is wrong with an image, or worth knowing about it.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Platform string   `json:"platform"`
	Path     string   `json:"path"`
	Message  string   `json:"message"`
	// List, Config and Executables are what each of the three places said.
	List        string `json:"list,omitempty"`
	Config      string `json:"config,omitempty"`
	Executables string `json:"executables,omitempty"`
	// Next is the step that repairs it.
	Next string `json:"next,omitempty"`
	// Patch is the lines for the image's entry in images.yaml, if a patch can repair it.
	Patch string `json:"patch,omitempty"`
	// Accepted is the reason from images.yaml's allow, if one matches.
	Accepted string `json:"accepted,omitempty"`
	// Mended means that what is published, or would be, no longer has the fault.
	Mended bool `json:"mended,omitempty"`
}

// New makes a finding with its code's severity and usual next step.
func New(code Code, platform, path, message string) Finding {
	return Finding{
		Code: code, Severity: catalogue[code].severity, Platform: platform, Path: path,
		Message: message, Next: catalogue[code].next,
	}
}

// Counts reports whether f is an error that is neither accepted nor repaired.
func (f Finding) Counts() bool { return f.Severity == Error && f.Accepted == "" && !f.Mended }

// Summary says in one sentence what the code means.
func (c Code) Summary() string { return catalogue[c].summary }

// Codes lists every code, sorted.
func Codes() []Code { return slices.Sorted(maps.Keys(catalogue)) }
