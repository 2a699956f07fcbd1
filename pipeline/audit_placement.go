package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/platforms"
)

// outcome is how one container did.
type outcome struct {
	pod.Container
	// pod is "" unless the container is that of a pod under its owner.
	pod   string
	image *Image
	// fits is empty if the image as a whole could not be judged.
	fits []diagnose.Fit
}

// on gives the fits that a node may pull. A 32-bit ARM node also takes an older variant.
func (o outcome) on(node platforms.Platform) []diagnose.Fit {
	same := filter.Where(o.fits, func(fit diagnose.Fit) bool { return fit.Platform.Is(node) })
	if len(same) > 0 {
		return same
	}
	return filter.Where(o.fits, func(fit diagnose.Fit) bool {
		return !fit.Absent && fit.Platform.Architecture == node.Architecture && node.Runs(fit.Platform.Normal())
	})
}

func (o outcome) lacks(node platforms.Platform) bool {
	return len(o.fits) > 0 && !slices.ContainsFunc(o.on(node), func(fit diagnose.Fit) bool { return !fit.Absent })
}

func (o outcome) describe(f diagnose.PodFinding) WorkloadFinding {
	place := o.PlaceOf(f.Setting)
	return WorkloadFinding{
		Finding: f.Finding, Pod: o.pod, Container: o.Name, Image: o.image.Source,
		File: place.File, Line: place.Line, Repair: f.Repair,
	}
}

// specOutcome is how the containers of one kind of pod did.
type specOutcome struct {
	nodes      pod.Nodes
	containers []outcome
	unjudged   []string
}

// placer works out one workload's result.
type placer struct {
	specs []specOutcome
	// required are the platforms that the user has asked for, if any.
	required []platforms.Platform
}

func (p placer) place(w pod.Workload) *Workload {
	result := &Workload{
		Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, File: w.File, Line: w.Line, Pods: w.Pods,
		Status: Healthy, Platforms: []Placement{},
	}
	nodes := p.platforms()
	findings := p.ofWholeImages()
	for _, node := range nodes {
		admitted := filter.Where(p.specs, func(spec specOutcome) bool { return spec.nodes.Admits(node) })
		if len(admitted) == 0 {
			result.Platforms = append(result.Platforms, p.exclusion(node))
			continue
		}
		result.Platforms = append(result.Platforms, placement(admitted, node))
		for _, spec := range admitted {
			findings = append(findings, p.findingsOn(spec, node, nodes)...)
		}
	}
	isAdmitted := func(p Placement) bool { return p.State != Excluded }
	if len(p.required) == 0 && len(nodes) > 0 && len(p.specs[0].containers) > 0 &&
		!slices.ContainsFunc(result.Platforms, isAdmitted) {
		findings = append(findings, p.unschedulable(nodes[0]))
	}
	result.Findings = append([]WorkloadFinding{}, withoutRepeats(findings)...)
	if slices.ContainsFunc(result.Findings, WorkloadFinding.Counts) {
		result.Status = Faulty
	}
	if slices.ContainsFunc(containersOf(p.specs), func(o outcome) bool { return o.image.Status == Failed }) {
		result.Status = Failed
	}
	if len(containersOf(p.specs)) == 0 {
		result.Status = NotJudged
	}
	return result
}

// withoutRepeats leaves out what a pod shares with its owner's template, or with an earlier pod.
func withoutRepeats(findings []WorkloadFinding) (kept []WorkloadFinding) {
	seen := map[WorkloadFinding]bool{}
	for _, f := range filter.Distinct(findings) {
		anywhere := f
		anywhere.Pod, anywhere.File, anywhere.Line = "", "", 0
		if f.Pod == "" || !seen[anywhere] {
			kept = append(kept, f)
		}
		seen[anywhere] = true
	}
	return kept
}

func containersOf(specs []specOutcome) (all []outcome) {
	for _, spec := range specs {
		all = append(all, spec.containers...)
	}
	return all
}

// platforms are those that the user has asked for, or else all that an image has or a pod names.
func (p placer) platforms() (nodes []platforms.Platform) {
	if len(p.required) > 0 {
		return p.required
	}
	for _, spec := range p.specs {
		nodes = append(nodes, spec.nodes.Named()...)
	}
	for _, o := range containersOf(p.specs) {
		for _, fit := range o.fits {
			if fit.Platform.OSVersion = ""; !fit.Absent && fit.Platform.Valid() {
				nodes = append(nodes, fit.Platform)
			}
		}
	}
	nodes = filter.Distinct(filter.Map(nodes, platforms.Platform.Normal))
	slices.SortFunc(nodes, func(a, b platforms.Platform) int { return cmp.Compare(a.String(), b.String()) })
	return nodes
}

// unschedulable is the finding for a workload that each platform excludes.
func (p placer) unschedulable(node platforms.Platform) WorkloadFinding {
	spec := p.specs[0]
	message := fmt.Sprintf("its %s admits none of the platforms that its images have", spec.nodes.Excluding(node))
	f := finding.New(finding.MissingPlatform, "", "", message)
	f.Next = "Correct it. Nodes spell their architectures as Go does, such as amd64 and arm64."
	return spec.containers[0].describe(diagnose.PodFinding{Finding: f, Repair: diagnose.ByManifest})
}

// ofWholeImages has the errors of the images that have no platform to judge.
func (p placer) ofWholeImages() (findings []WorkloadFinding) {
	for _, o := range filter.Where(containersOf(p.specs), func(o outcome) bool { return len(o.fits) == 0 }) {
		for _, f := range filter.Where(o.image.Findings, finding.Finding.Counts) {
			whole := diagnose.PodFinding{Finding: f}
			if f.Code == finding.MissingTag {
				whole.Repair = diagnose.ByPublish
			}
			findings = append(findings, o.describe(whole))
		}
	}
	return findings
}

func placement(specs []specOutcome, node platforms.Platform) Placement {
	var lacking, failing, unread []string
	for _, o := range containersOf(specs) {
		hasError := func(fit diagnose.Fit) bool { return slices.ContainsFunc(fit.Findings, diagnose.PodFinding.Counts) }
		switch {
		case o.image.Status == Failed:
			unread = filter.AppendNew(unread, o.image.Source)
		case o.lacks(node):
			lacking = filter.AppendNew(lacking, o.image.Source)
		case len(o.fits) == 0 && o.image.Status == Faulty, slices.ContainsFunc(o.on(node), hasError):
			failing = filter.AppendNew(failing, o.Name)
		}
	}
	for _, spec := range specs {
		unread = filter.AppendNew(unread, spec.unjudged...)
	}
	name := node.String()
	switch {
	case len(lacking) > 0:
		return Placement{name, Missing, "there is no such platform in " + strings.Join(lacking, " or ")}
	case len(failing) > 0:
		return Placement{name, Fails, "there is an error in the container " + strings.Join(failing, " and ")}
	case len(unread) > 0:
		return Placement{name, Unknown, strings.Join(unread, " and ") + " could not be read"}
	}
	return Placement{Platform: name, State: Starts}
}

// exclusion also says what would happen without the setting, since that is the next thing to know.
func (p placer) exclusion(node platforms.Platform) Placement {
	without := placement(p.specs, node)
	reason := fmt.Sprintf("its %s keeps it off these nodes, ", p.specs[0].nodes.Excluding(node))
	if without.State == Starts {
		return Placement{without.Platform, Excluded, reason + "where it would start"}
	}
	return Placement{without.Platform, Excluded, reason + "and " + without.Reason}
}

// findingsOn has the findings of a pod's containers on a platform that admits it. A platform that an image lacks is
// an error only if the user has asked for it, or if the pod has no other.
func (p placer) findingsOn(spec specOutcome, node platforms.Platform, all []platforms.Platform) []WorkloadFinding {
	hasOther := len(p.required) == 0 && slices.ContainsFunc(all, func(other platforms.Platform) bool {
		lacksIt := func(o outcome) bool { return o.lacks(other) }
		return spec.nodes.Admits(other) && !slices.ContainsFunc(spec.containers, lacksIt)
	})
	isNamed := slices.ContainsFunc(spec.nodes.Named(), node.Is)
	isWhole := !slices.ContainsFunc(spec.containers, func(o outcome) bool { return o.lacks(node) })
	if !isWhole && hasOther && !isNamed {
		return nil
	}
	var findings []WorkloadFinding
	for _, o := range spec.containers {
		fits := o.on(node)
		if len(fits) == 0 && o.lacks(node) {
			message := fmt.Sprintf("the image does not have %s, and the pod's images have no platform in common", node)
			lack := finding.New(finding.MissingPlatform, node.String(), "", message)
			findings = append(findings, o.describe(diagnose.PodFinding{Finding: lack}))
		}
		for _, fit := range fits {
			for _, f := range fit.Findings {
				if !isWhole && hasOther {
					f.Severity, f.Repair = finding.Warning, ""
				}
				findings = append(findings, o.describe(f))
			}
		}
	}
	return findings
}
