// Package guard refuses a plan that would lose what fixarch promises to keep. It shares its types with package plan,
// and none of its code, so a mistake there is not repeated here.
//
// The rule: stop the plan after any step, and let the registry collect all that no tag leads to, and with a deleted
// index its untagged children and their signatures. Every tag is then whole and signed, and every digest that a tag
// led to is still there with its signatures, unless the plan released it. What may be released is in releases.go.
package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
)

// Check replays a plan on what was observed. An error is a bug in fixarch.
func Check(wanted plan.Wanted, observed plan.Observed, p plan.Plan) error {
	steps := slices.Concat(p.Copy, p.Keep, p.Serve, p.Drop)
	if len(steps)+len(p.Released) == 0 {
		return nil
	}
	if err := newReplay(wanted, observed, p.Released).run(steps); err != nil {
		return fmt.Errorf("the plan for %s is refused, since %w. Nothing of it was written: please report this bug",
			p.Repository, err)
	}
	return nil
}

// replay is a repository as the steps so far have left it.
type replay struct {
	wanted   plan.Wanted
	observed plan.Observed
	released map[digest.Digest]bool

	tags map[string]digest.Digest
	// children has the entries of each index, and attachments the signatures and referrers of each manifest.
	children, attachments map[digest.Digest][]digest.Digest
	// alive is what the tags of images lead to, with its attachments. named is what any tag needs to be whole.
	alive, named *holds
	// promised is what was alive at the start, and stored what the steps have copied.
	promised, stored map[digest.Digest]bool
	signed           map[signature]bool
	// holdings has what is wanted of each tag, and tagsOf the tags that are signed with each identity.
	holdings map[string][]plan.Holding
	tagsOf   map[string][]string
	// stale has the digest that the lock lists for each stale tag, and staying the tags of its other names.
	stale   map[string]digest.Digest
	staying map[string]bool
	// unknown has the tags that are not as the lock says, and underUnknown what they lead to.
	unknown      map[string]digest.Digest
	underUnknown map[digest.Digest]bool
	// remaining counts the tags on each digest that no step takes away.
	remaining map[digest.Digest]int
}

type signature struct {
	subject  digest.Digest
	identity string
}

func newReplay(wanted plan.Wanted, observed plan.Observed, released []plan.Release) *replay {
	r := &replay{
		wanted: wanted, observed: observed, released: map[digest.Digest]bool{}, tags: maps.Clone(observed.Tags),
		children: map[digest.Digest][]digest.Digest{}, attachments: map[digest.Digest][]digest.Digest{},
		promised: map[digest.Digest]bool{}, stored: map[digest.Digest]bool{}, signed: map[signature]bool{},
		holdings: map[string][]plan.Holding{}, tagsOf: map[string][]string{},
		stale: map[string]digest.Digest{}, staying: map[string]bool{}, remaining: map[digest.Digest]int{},
	}
	for _, release := range released {
		r.released[release.Digest] = true
	}
	r.learnWanted()
	for d, links := range observed.Graph {
		r.children[d] = links.Children
		if links.Subject != "" {
			r.attachments[links.Subject] = append(r.attachments[links.Subject], d)
		}
	}
	for tag, subject := range observed.Attached {
		r.attachments[subject] = append(r.attachments[subject], observed.Tags[tag])
	}
	r.alive = newHolds(r.under)
	r.named = newHolds(func(d digest.Digest) []digest.Digest { return r.children[d] })
	return r
}

func (r *replay) learnWanted() {
	all := slices.Clone(r.wanted.Stay)
	for _, h := range r.wanted.Stay {
		r.staying[h.Tag] = true
	}
	for _, name := range r.wanted.Serve {
		holdings := append([]plan.Holding{name.Holding}, name.History...)
		if name.Beside.Digest != "" {
			holdings = append(holdings, name.Beside)
		}
		for _, h := range holdings {
			r.holdings[h.Tag] = append(r.holdings[h.Tag], h)
			all = append(all, h)
		}
	}
	for _, stale := range r.wanted.Drop {
		if current := r.tags[stale.Tag]; slices.Contains(stale.Earlier, current) {
			stale.Digest = current
		}
		r.stale[stale.Tag] = stale.Digest
		all = append(all, stale.Holding)
	}
	r.unknown = maps.Clone(r.tags)
	for _, h := range all {
		if r.tags[h.Tag] == h.Digest {
			delete(r.unknown, h.Tag)
		}
		for _, identity := range h.Identities {
			r.tagsOf[identity] = append(r.tagsOf[identity], h.Tag)
		}
	}
}

func (r *replay) under(d digest.Digest) []digest.Digest {
	return slices.Concat(r.children[d], r.attachments[d])
}

func (r *replay) run(steps []plan.Step) error {
	untagged := map[string]bool{}
	for _, step := range steps {
		untagged[step.Tag] = untagged[step.Tag] || step.Action == plan.Untag
		if step.Action == plan.Copy {
			r.learnTree(step.Tree)
		}
	}
	for tag, d := range r.tags {
		r.named.add(d)
		if subject, attached := r.observed.Attached[tag]; !attached || !r.released[subject] {
			r.alive.add(d)
		}
		if !untagged[tag] {
			r.remaining[d]++
		}
	}
	r.underUnknown = setOf(r.tree(slices.Collect(maps.Values(r.unknown))...))
	for d := range r.alive.counts {
		r.promised[d] = !r.observed.Graph[d].Gone
	}
	if err := r.checkReleases(); err != nil {
		return err
	}
	for _, step := range steps {
		if err := r.play(step); err != nil {
			return fmt.Errorf("the step %s %w", strings.TrimSpace(fmt.Sprint(step.Action, " ", step.Tag)), err)
		}
	}
	return nil
}

// learnTree comes before anything is counted, so that a manifest never has two lists of children.
func (r *replay) learnTree(n *image.Node) {
	r.children[n.Digest] = nil
	for _, child := range n.Children {
		r.children[n.Digest] = append(r.children[n.Digest], child.Digest)
		r.learnTree(child)
	}
}

// tree lists manifests and all under them, without attachments.
func (r *replay) tree(roots ...digest.Digest) []digest.Digest {
	return closure(roots, func(d digest.Digest) []digest.Digest { return r.children[d] })
}
