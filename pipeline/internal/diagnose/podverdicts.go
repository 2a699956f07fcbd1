package diagnose

import (
	"maps"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/platforms"
)

// Pods is how workloads use an image.
type Pods struct {
	// Starts has each different way in which it is started.
	Starts []pod.Start
	// Named are the platforms that they ask for by name.
	Named []platforms.Platform
}

// Fit is how one platform of an image does under one start.
type Fit struct {
	Platform platforms.Platform
	// Absent means that the image lacks the platform, which somebody has asked for.
	Absent   bool
	Findings []PodFinding
}

// PodFinding is a finding about a container.
type PodFinding struct {
	finding.Finding
	Setting pod.Setting
	// Repair is the least that removes an error, or "".
	Repair string
}

// The repairs.
const (
	ByRelabel  = "relabel"
	ByPatch    = "patch"
	ByRebuild  = "rebuild"
	ByManifest = "manifest"
	ByPublish  = "publish"
)

var relabelCodes = []finding.Code{
	finding.ConfigMismatch, finding.IndexMismatch, finding.InvalidPlatform, finding.DuplicatePlatform,
	finding.MixedMediaTypes, finding.MissingEnv, finding.WrongCompression,
}

// dependsOnStart reports whether a finding is about files, which matter to a container only if it starts them.
func dependsOnStart(code finding.Code) bool {
	return !slices.Contains(relabelCodes, code) && !slices.Contains([]finding.Code{
		finding.BadLayer, finding.DiffIDMismatch, finding.WrongVersion, finding.MissingPlatform,
	}, code)
}

// fitsOf judges each start on each platform that is wanted or named.
func fitsOf(judgements []*judgement, family family, pods Pods, policy Policy) [][]Fit {
	if len(pods.Starts) == 0 {
		return nil
	}
	wanted := filter.Where(judgements, func(j *judgement) bool { return j.Wanted && !j.Artifact })
	wanted = append(wanted, namedAndAbsent(judgements, pods.Named, policy)...)
	siblings := map[*judgement][]*judgement{}
	for _, j := range wanted {
		own := family.siblingsOf(family.byChild[j])
		isSibling := func(other *judgement) bool { return slices.Contains(own, family.byChild[other]) }
		siblings[j] = filter.Where(wanted, isSibling)
	}
	fits := make([][]Fit, len(pods.Starts))
	for i, start := range pods.Starts {
		files := map[*judgement]*paired{}
		for _, j := range wanted {
			if j.hasPods() {
				files[j] = pair(Sibling{j.Platform, j.summaryFor(i, start)}, family.speller)
			}
		}
		for _, j := range wanted {
			beside := filter.Map(siblings[j], func(other *judgement) *paired { return files[other] })
			findings := podJudge{j, start}.findings(i, files[j], slices.DeleteFunc(beside, isNil))
			fits[i] = append(fits[i], Fit{Platform: j.Platform, Absent: j.absent, Findings: findings})
		}
	}
	return fits
}

func isNil(p *paired) bool { return p == nil }

// namedAndAbsent has a judgement for each platform that only a pod asks for, and the image lacks.
func namedAndAbsent(judgements []*judgement, named []platforms.Platform, policy Policy) (absent []*judgement) {
	var sibling *judgement
	if at := healthySibling(judgements); at >= 0 {
		sibling = judgements[at]
	}
	for _, p := range filter.Where(named, policy.Wants) {
		if slices.ContainsFunc(judgements, func(j *judgement) bool { return j.Platform.Is(p) }) {
			continue
		}
		j := &judgement{absent: true, reporter: reporter{policy: policy, Verdict: Verdict{Platform: p}}}
		j.broken = j.report(finding.MissingPlatform, "", "the pod asks for %s, and the image does not have it", p)
		adviser{j}.advise(sibling)
		absent = append(absent, j)
	}
	return absent
}

// hasPods reports whether the starts were followed in the child's files.
func (j *judgement) hasPods() bool { return j.Pods != nil && j.Platform.OS == "linux" }

// summaryFor adds to what a start may run the modules that its interpreters would load.
func (j *judgement) summaryFor(at int, start pod.Start) Summary {
	summary := j.Pods[at].Summary
	summary.Libc = j.Evidence.Summary.Libc
	summary.Modules = filter.Where(j.Evidence.Summary.Modules, func(m Module) bool {
		_, mayLoad := summary.Languages[m.Language]
		return mayLoad && !within(start.Mounts, m.Path)
	})
	return summary
}

// podJudge holds one start to one platform of its image.
type podJudge struct {
	*judgement
	start pod.Start
}

func (j podJudge) findings(at int, own *paired, siblings []*paired) (findings []PodFinding) {
	for _, f := range j.Findings {
		if f.Counts() && j.inherits(f, own) {
			findings = append(findings, PodFinding{Finding: f, Repair: j.repairOf(f)})
		}
	}
	if own == nil {
		return findings
	}
	evidence := j.Pods[at]
	evidence.Excused = j.Evidence.Excused
	r := &reporter{policy: j.policy, Verdict: Verdict{
		Platform: j.Platform, List: j.List, Config: j.Verdict.Config, Executables: j.Executables,
	}}
	weights := weighFiles(evidence, j.Platform, j.policy)
	// A few files do not say what the whole image is built for.
	weights.actual = j.actual
	if j.Platform.Runs(j.actual) {
		weights.actual = platforms.Platform{}
	}
	fileRules{r, weights, evidence, own, siblings}.check()
	for i, f := range r.Findings {
		setting := r.settings[i]
		if setting.IsCheck() {
			f.Message = "in its " + string(setting) + ", " + f.Message
		}
		findings = append(findings, j.withRepair(PodFinding{Finding: f, Setting: setting}, own))
	}
	return findings
}

// inherits reports whether an error of the image is one of the container too. own is nil if the start was not followed.
func (j podJudge) inherits(f finding.Finding, own *paired) bool {
	switch {
	case own == nil:
		return j.unreadable || j.start.Command == nil || !dependsOnStart(f.Code)
	case f.Code == finding.MissingEnv:
		return j.lacksEnv(own)
	}
	return !dependsOnStart(f.Code)
}

// lacksEnv reports whether the recipe's program is started without a variable that it needs.
func (j podJudge) lacksEnv(own *paired) bool {
	program := j.Evidence.Program
	isProgram := func(f Loadable) bool { return f.RealPath == program.RealPath }
	if j.start.MoreEnv || !slices.ContainsFunc(own.Files, isProgram) {
		return false
	}
	for name := range j.policy.Checks.Env(program.Platform, program.Executable) {
		if _, isSet := (image.Process{Env: j.start.Env}).Getenv(name); !isSet {
			return true
		}
	}
	return false
}

// repairOf says what repairs an error of the image.
func (j podJudge) repairOf(f finding.Finding) string {
	switch {
	case j.hopeless, j.unreadable:
		return ""
	case slices.Contains(relabelCodes, f.Code):
		return ByRelabel
	case f.Patch != "":
		return ByPatch
	case j.Platform.OS == "linux":
		return ByRebuild
	}
	return ""
}

// A patch is applied only to a platform that has an error of its own, or a foreign file that it replaces.
const (
	adviceIfOnlyPod = "Change the manifest, or rebuild the image with a `recipe` and `strategy: rebuild`. " +
		"No patch is applied for it, since the image's own command does not need this."
	adviceIfMaybeLacking = "Check that the container does without it, or gets it at run time. " +
		"Where an operator adds mounts, audit the running pods."
	adviceIfLacking = "Change the command to one that the image has, mount the program, or use an image that holds it."
)

// withRepair says what removes an error: what repairs the same file in the image, or else a change of the manifest.
func (j podJudge) withRepair(f PodFinding, own *paired) PodFinding {
	if f.Code == finding.EntrypointMissing && f.Severity == finding.Warning {
		f.Next = adviceIfMaybeLacking
	}
	if !f.Counts() {
		return f
	}
	isForeign := f.Code == finding.WrongBinary || f.Code == finding.MixedBinaries
	isDecisive := slices.ContainsFunc(j.decisive, func(file File) bool { return file.Path == f.Path })
	at := slices.IndexFunc(j.Findings, func(own finding.Finding) bool {
		sameFault := own.Path == f.Path && own.Code == f.Code && (f.Code != finding.UserUnknown || j.start.User == "")
		foreignToo := isForeign && (own.Code == finding.WrongBinary || own.Code == finding.MixedBinaries)
		return own.Counts() && (sameFault || foreignToo && (isDecisive || own.Path == f.Path))
	})
	switch {
	case at >= 0:
		f.Next, f.Patch, f.Repair = j.Findings[at].Next, j.Findings[at].Patch, j.repairOf(j.Findings[at])
	case isForeign && j.patchFor(f.Path, own) != "":
		f.Next, f.Patch, f.Repair = pasteAdvice, j.patchFor(f.Path, own), ByPatch
	case f.Code == finding.EntrypointMissing:
		f.Next, f.Repair = adviceIfLacking, ByManifest
	case f.Code == finding.NeedsCapabilities:
		f.Next, f.Repair = "Run it as a user who may execute the file, or keep DAC_OVERRIDE.", ByManifest
	case f.Code == finding.UserUnknown:
		f.Next, f.Repair = "Give the user and the group as numbers.", ByManifest
	case f.Code == finding.RunAsNonRoot, f.Code == finding.FileCapability:
		f.Repair = ByManifest
	case f.Next == adviceIfNoExec:
		f.Repair = ByManifest
	case f.Code == finding.NotExecutable:
		f.Next, f.Repair = adviceIfOnlyPod, ByManifest
	default:
		f.Next, f.Repair = adviceIfOnlyPod, ByRebuild
	}
	return f
}

// patchFor gives the lines that replace a foreign file which only the workload starts, or "".
func (j podJudge) patchFor(name string, own *paired) string {
	at := slices.IndexFunc(own.Files, func(f Loadable) bool { return f.Path == name })
	if at < 0 || !j.isPatchable(nil) {
		return ""
	}
	stray := filter.Where(j.Evidence.Elsewhere, func(f File) bool { return f.RealPath == own.Files[at].RealPath })
	if len(stray) == 0 {
		return ""
	}
	return adviser{j.judgement}.patchLines(j.Platform, stray, -1)
}

// pathsOfStart has the paths of all that the child's own config starts or needs, and that its findings may name.
func (j *judgement) pathsOfStart() map[string]bool {
	paths := map[string]bool{}
	summary := j.Evidence.Summary
	problems := slices.Clone(j.Evidence.Problems)
	for _, f := range filter.Where(summary.Files, func(f Loadable) bool { return f.MayStart }) {
		paths[f.Path] = true
		problems = append(problems, f.Faults...)
	}
	for command := range maps.Values(summary.Commands) {
		if command.Lack != nil {
			problems = append(problems, *command.Lack)
		}
	}
	for _, p := range problems {
		paths[p.Path] = true
	}
	for _, m := range summary.Modules {
		_, paths[m.Path] = summary.Languages[m.Language]
	}
	return paths
}

// IsReplaced reports whether a finding is about what the image's own config starts, and none of some fits has it.
func (v *Verdict) IsReplaced(f finding.Finding, fits []Fit) bool {
	hasIt := func(fit Fit) bool {
		return slices.ContainsFunc(fit.Findings, func(own PodFinding) bool { return own.Path == f.Path })
	}
	isOfStart := dependsOnStart(f.Code) || f.Code == finding.MissingEnv
	return isOfStart && v.ownStart[f.Path] && !slices.ContainsFunc(fits, hasIt)
}
