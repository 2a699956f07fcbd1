package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/platforms"
)

// subject is a reference that an audit judges, once, with all the containers that use it.
type subject struct {
	ref config.Reference
	// notMirrored says why the mirror has no copy to judge.
	notMirrored error
	allow       []config.Allowance
	notes       []string
	// place is that of the first container that uses it.
	place pod.Place
	// onlyStarted means that nothing but containers name it, so that only what they meet counts.
	onlyStarted bool
	pods        diagnose.Pods
	// positions has the position among the starts of each one's key, and nodes where each is scheduled.
	positions map[string]int
	nodes     [][]pod.Nodes

	// reporter and fits have the results.
	reporter *reporter
	fits     [][]diagnose.Fit
}

const newPinNote = "This stands for %s, which the mirror has under a new digest. " +
	"Nodes pull it only once `fixarch rewrite` has changed that pin."

// subjects finds each subject by the reference that was asked for.
type subjects struct {
	inOrder []*subject
	byAsked map[string]*subject
}

func newSubjects(cfg *config.Config, what AuditOptions) (subjects, error) {
	all := subjects{byAsked: map[string]*subject{}}
	byJudged := map[config.Reference]*subject{}
	allowances := newAllowances(cfg)
	for _, asked := range what.References {
		s := &subject{ref: asked, onlyStarted: true, positions: map[string]int{}}
		if what.OnMirror != nil {
			s.ref, s.notMirrored = what.OnMirror(asked)
		}
		if byJudged[s.ref] == nil {
			byJudged[s.ref] = s
			all.inOrder = append(all.inOrder, s)
		}
		s = byJudged[s.ref]
		if asked.Digest != "" && asked.Digest != s.ref.Digest {
			s.notes = filter.AppendNew(s.notes, fmt.Sprintf(newPinNote, asked))
		}
		s.onlyStarted = s.onlyStarted && what.Pods.OnlyStarted[asked.String()]
		s.allow = filter.AppendNew(s.allow, slices.Concat(allowances.of(asked), allowances.of(s.ref))...)
		all.byAsked[asked.String()] = s
	}
	for _, w := range what.Pods.Workloads {
		for _, spec := range w.Specs {
			for _, c := range spec.Containers {
				if all.byAsked[c.Image] == nil {
					return all, fmt.Errorf("the image %s of %s is not among the references", c.Image, w.Name)
				}
				all.byAsked[c.Image].use(c, spec.Nodes)
			}
		}
	}
	return all, nil
}

func (s *subject) use(c pod.Container, nodes pod.Nodes) {
	s.place = cmp.Or(s.place, c.Place)
	start := c.Start
	key := start.Key()
	at, known := s.positions[key]
	if !known {
		at = len(s.pods.Starts)
		s.positions[key] = at
		s.pods.Starts, s.nodes = append(s.pods.Starts, start), append(s.nodes, nil)
	}
	s.nodes[at] = append(s.nodes[at], nodes)
	s.pods.Named = filter.AppendNew(s.pods.Named, nodes.Named()...)
}

// fitsOn has the fits of the starts that may be scheduled on a platform.
func (s *subject) fitsOn(platform platforms.Platform) (fits []diagnose.Fit) {
	isThere := func(fit diagnose.Fit) bool { return fit.Platform == platform }
	for at, ofStart := range s.fits {
		if slices.ContainsFunc(s.nodes[at], func(nodes pod.Nodes) bool { return nodes.Admits(platform) }) {
			fits = append(fits, filter.Where(ofStart, isThere)...)
		}
	}
	return fits
}

// leaveOutUnmet takes from a diagnosis the findings that no container meets, and says so.
func (s *subject) leaveOutUnmet(found *inspect.Diagnosis) (notes []string) {
	var codes []string
	count := 0
	for i := range found.Verdicts {
		v := &found.Verdicts[i]
		if len(v.Findings) == 0 || !v.Platform.Valid() {
			continue
		}
		fits := s.fitsOn(v.Platform)
		v.Wanted = v.Wanted && len(fits) > 0
		v.Findings = filter.Without(v.Findings, func(f finding.Finding) bool {
			isUnmet := len(fits) == 0 || v.IsReplaced(f, fits)
			if isUnmet {
				codes = filter.AppendNew(codes, string(f.Code))
				count++
			}
			return isUnmet
		})
	}
	if count == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Left out: %s (%s) that no workload meets, because of its own settings or its nodes. "+
		"An audit of the image alone shows all.", text.Plural(count, "finding"), strings.Join(codes, ", "))}
}

// workloads gives each workload's result, once the images have theirs.
func (all subjects) workloads(what AuditOptions) []*Workload {
	return filter.Map(what.Pods.Workloads, func(w pod.Workload) *Workload {
		specs := filter.Map(w.Specs, func(spec pod.Spec) specOutcome {
			outcomeOf := func(c pod.Container) outcome { return all.outcomeOf(c, spec.Pod) }
			return specOutcome{spec.Nodes, filter.Map(spec.Containers, outcomeOf), spec.Unjudged}
		})
		return placer{specs, what.Platforms}.place(w)
	})
}

func (all subjects) outcomeOf(c pod.Container, ofPod string) outcome {
	s := all.byAsked[c.Image]
	o := outcome{Container: c, pod: ofPod, image: s.reporter.image}
	if s.fits != nil {
		o.fits = s.fits[s.positions[c.Start.Key()]]
	}
	return o
}

// allowances finds the `allow` of images.yaml for a source, or for its name on the mirror.
type allowances struct {
	config  *config.Config
	targets []config.Target
}

func newAllowances(cfg *config.Config) allowances {
	targets, _ := cfg.Targets(nil) // names that clash play no part here
	return allowances{cfg, filter.Where(targets, func(t config.Target) bool { return len(t.Image.Allow) > 0 })}
}

func (a allowances) of(ref config.Reference) (all []config.Allowance) {
	repository, onMirror := a.config.Mirror.NameOf(ref)
	isFrom := func(image *config.Image) bool {
		isSource := image.Source.Host == ref.Host && image.Source.Repository == ref.Repository
		return isSource || onMirror && slices.Contains(a.config.Repositories(image), repository)
	}
	for _, t := range a.targets {
		hasTag := ref.Tag == "" || ref.Tag == t.Source.Tag || slices.Contains(t.Names, repository+":"+ref.Tag)
		if hasTag && isFrom(t.Image) {
			all = append(all, t.Image.Allow...)
		}
	}
	candidates := func(entry *config.Image) []string {
		return append(namespace.Behind(entry, repository), ref.Repository)
	}
	for _, image := range namespace.Expand(a.config, candidates) {
		mayChoose := len(image.Allow) > 0 && image.Tags.IsSelector() && isFrom(&image)
		if mayChoose && len(image.Tags.Select([]string{ref.Tag})) > 0 {
			all = append(all, image.Allow...)
		}
	}
	return all
}
