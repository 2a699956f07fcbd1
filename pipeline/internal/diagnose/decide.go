package diagnose

import (
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// Decide judges a source and says what to do with each platform.
func Decide(source Source, policy Policy) Decision {
	judgements := filter.Map(source.Children, func(child Child) *judgement { return newJudgement(child, policy) })
	markTwins(judgements)
	settle(judgements, policy)
	family := newFamily(judgements, source.Siblings)
	for _, j := range judgements {
		j.examine(source.IsIndex && len(judgements) > 1, family)
	}
	checkDuplicates(judgements)
	nameHealthySiblings(judgements)
	judgements = append(judgements, missing(judgements, policy)...)

	actAll(judgements, family)
	decision := Decision{Fits: fitsOf(judgements, family, source.Pods, policy)}
	for _, j := range judgements {
		if j.hasPods() {
			j.ownStart = j.pathsOfStart()
		}
		decision.Verdicts = append(decision.Verdicts, j.Verdict)
	}
	// Leaving everything out would publish an empty list.
	if !slices.ContainsFunc(decision.Verdicts, func(v Verdict) bool { return v.Action != LeaveOut }) {
		j := reporter{policy: policy, Verdict: Verdict{Action: Refuse, Wanted: true}}
		j.report(finding.MissingPlatform, "", "the index holds no image that can be published")
		decision.Verdicts = append(decision.Verdicts, j.Verdict)
	}
	if source.Nested {
		j := reporter{policy: policy}
		j.report(finding.NestedIndex, "", "the index holds another index, which podman and CRI-O cannot pull")
		decision.General = j.Findings
	}
	return decision
}

func (j *judgement) examine(needsEntry bool, family family) {
	switch {
	case j.Fault != nil:
		j.broken = j.report(j.Fault.Code, j.Fault.Path, "%s", j.Fault.Message)
		j.unreadable = true
	case j.Artifact, j.Unexamined:
	default:
		labelRules{j}.checkPlatforms(needsEntry)
		own := family.memberFor(j)
		j.problems = fileRules{&j.reporter, j.weighing, j.Evidence, own, family.siblingsOf(own)}.check()
		j.checkRecipe(j.Evidence.Program, j.Config.Process)
		for _, p := range slices.Concat(diffIDMismatches(j.Child), badLayers(j.Child, j.Platform.OS)) {
			j.reportProblem(p)
		}
		j.checkCompression(j.Layers)
	}
}

func (p Policy) requires(platform platforms.Platform) bool {
	return slices.ContainsFunc(p.Platforms.Required, platform.Is)
}

// keepsAll reports whether every platform of the source belongs on the mirror.
func (p Policy) keepsAll() bool {
	return len(p.Platforms.Required)+len(p.Platforms.IfPresent) == 0 || p.Platforms.Others
}

// Wants reports whether a platform belongs on the mirror.
func (p Policy) Wants(platform platforms.Platform) bool {
	return p.keepsAll() || p.requires(platform) || slices.ContainsFunc(p.Platforms.IfPresent, platform.Is)
}

// MayLeaveOut reports whether a platform is given up if it cannot be repaired.
func (p Policy) MayLeaveOut(platform platforms.Platform) bool {
	return p.Platforms.Others && !p.NoneOptional && !p.requires(platform) && !p.serves(platform)
}

// Replaces reports whether a platform is rebuilt whatever it holds.
func (p Policy) Replaces(platform platforms.Platform) bool {
	return p.Strategy == config.Rebuild && platform.Respelled().OS == "linux"
}

// TakesFromSource reports whether a platform is wanted, and what the source has for it may serve.
func (p Policy) TakesFromSource(platform platforms.Platform) bool {
	return p.Wants(platform) && !p.Replaces(platform)
}

// serves reports whether the mirror has a platform. It ignores os.version, which moves with every Windows update.
func (p Policy) serves(platform platforms.Platform) bool {
	platform.OSVersion = ""
	return slices.ContainsFunc(p.Served, func(served platforms.Platform) bool { return served.Is(platform) })
}

// missing makes a judgement for each platform that must be there and is not.
func missing(judgements []*judgement, policy Policy) (absent []*judgement) {
	if len(judgements) > 0 && !slices.ContainsFunc(judgements, func(j *judgement) bool { return !j.Artifact }) {
		return nil
	}
	need := func(p platforms.Platform, why string) {
		if slices.ContainsFunc(slices.Concat(judgements, absent), func(j *judgement) bool { return j.Platform.Is(p) }) {
			return
		}
		j := &judgement{absent: true, reporter: reporter{policy: policy, Verdict: Verdict{Platform: p}}}
		if !policy.Replaces(p) {
			j.broken = j.report(finding.MissingPlatform, "", why, p)
		}
		absent = append(absent, j)
	}
	for _, p := range policy.Platforms.Required {
		need(p, "%s is required, and the source does not have it")
	}
	if !policy.keepsAll() && len(policy.Platforms.IfPresent) == 0 {
		return absent
	}
	for _, j := range judgements {
		if j.moved && !j.soft && policy.Wants(j.stated) {
			need(j.stated, "the index claims %s, and no image in it is built for that")
		}
	}
	for _, p := range policy.Served {
		p.OSVersion = ""
		if p.Respelled().Valid() && policy.Wants(p.Respelled()) {
			need(p.Respelled(), "the mirror serves %s under this tag, and the source no longer has it")
		}
	}
	return absent
}

// act turns what is known about a child into an action.
func (j *judgement) act(patchable bool) {
	policy := j.policy
	noPlatform := j.Entry == nil && (j.Artifact || j.unreadable)
	j.Wanted = policy.Wants(j.Platform) || noPlatform
	j.Optional = policy.MayLeaveOut(j.Platform) && !noPlatform
	faulty := slices.ContainsFunc(j.Findings, finding.Finding.Counts)
	rebuildable := policy.CanRebuild && !j.hopeless && j.Platform.Valid() && j.Platform.OS == "linux"
	switch {
	case !j.Wanted:
		j.Action = LeaveOut
		j.Findings = nil
	case policy.Replaces(j.Platform) && !j.Artifact:
		j.Action = Rebuild
	case j.absent && !faulty: // given up by `allow`
		j.Action = LeaveOut
	case policy.Strategy == config.Copy:
		j.Action = Keep
		if j.unreadable || j.absent && policy.serves(j.Platform) {
			j.Action = Refuse
		} else if j.absent {
			j.Action = LeaveOut
		}
	case j.broken && patchable && policy.Strategy == config.Auto:
		j.Action = Patch
	case j.broken && rebuildable && policy.Strategy == config.Auto:
		j.Action = Rebuild
	case j.broken, faulty && policy.Strategy == config.Keep:
		j.Action = Refuse
		if j.Optional {
			j.LeaveOut()
		}
	case j.NewEntry != nil || j.NewConfig != nil || j.OneFormat || len(j.Env)+len(j.Compressions) > 0:
		j.Action = Relabel
	default:
		j.Action = Keep
	}
	if j.Action != Relabel {
		j.NewEntry = nil
		j.NewConfig = nil
		j.OneFormat = false
		j.Env = nil
	}
	// A patch keeps the layers, and so needs their media types corrected too.
	if j.Action != Relabel && j.Action != Patch {
		j.Compressions = nil
	}
}

// healthySibling chooses the image that a missing platform is made from, or gives -1.
// It prefers amd64, which publishers test most.
func healthySibling(judgements []*judgement) int {
	isHealthy := func(j *judgement) bool {
		return !j.broken && !j.absent && !j.Artifact && !j.Unexamined && j.Platform.OS == "linux"
	}
	amd64 := platforms.Platform{OS: "linux", Architecture: "amd64"}
	isHealthyAMD64 := func(j *judgement) bool { return isHealthy(j) && j.Platform.Is(amd64) }
	if at := slices.IndexFunc(judgements, isHealthyAMD64); at >= 0 {
		return at
	}
	return slices.IndexFunc(judgements, isHealthy)
}

// isPatchable reports whether there is an image that a patch could start from.
func (j *judgement) isPatchable(sibling *judgement) bool {
	return !j.hopeless && !j.unreadable && j.Platform.Valid() && j.Platform.OS == "linux" &&
		(!j.absent || sibling != nil)
}

// actAll gives each judgement its advice and its action.
func actAll(judgements []*judgement, family family) {
	var sibling *judgement
	at := healthySibling(judgements)
	if at >= 0 {
		sibling = judgements[at]
	}
	for i, j := range judgements {
		adviser{j}.advise(sibling)
		j.act(j.policy.Patch != nil && j.isPatchable(sibling))
		if j.Action == Patch || j.Action == Rebuild {
			j.Siblings = family.all()
		}
		switch {
		case j.Action != Patch:
		case j.absent:
			j.PatchFrom = at
		default:
			j.PatchFrom = i
		}
	}
}
