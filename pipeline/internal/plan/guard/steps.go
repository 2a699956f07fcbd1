package guard

import (
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/plan"
)

func (r *replay) play(step plan.Step) error {
	switch step.Action {
	case plan.Copy:
		r.stored[step.Digest] = true
		return nil
	case plan.Sign:
		return r.sign(step)
	case plan.SetTag:
		return r.setTag(step)
	case plan.Untag:
		return r.untag(step)
	case plan.Unsign:
		return r.unsign(step)
	case plan.Delete:
		return r.delete(step.Digest)
	}
	return errors.New("is not known")
}

func (r *replay) isWhole(root digest.Digest) bool { return r.stored[root] || r.observed.Whole[root] }

func (r *replay) sign(step plan.Step) error {
	if !r.isWhole(step.Digest) {
		return fmt.Errorf("would sign %s before it is whole", step.Digest)
	}
	for _, a := range step.Attach {
		for _, identity := range a.Own {
			r.signed[signature{a.Subject.Digest, identity}] = true
		}
	}
	return nil
}

func (r *replay) setTag(step plan.Step) error {
	if err := r.checkTarget(step); err != nil {
		return err
	}
	old := r.tags[step.Tag]
	isFixed := func(name plan.Served) bool { return name.Tag == step.Tag && !name.Found.Overwrite }
	if old != "" && slices.ContainsFunc(r.wanted.Serve, isFixed) {
		return errors.New("would move a tag that may not be overwritten")
	}
	r.tags[step.Tag] = step.Digest
	r.alive.add(step.Digest)
	r.named.add(step.Digest)
	if old == "" {
		return nil
	}
	r.named.remove(old)
	return r.collect(old)
}

// checkTarget lets a tag that is no name's and no history's have only what some tag leads to already.
func (r *replay) checkTarget(step plan.Step) error {
	holdings := r.holdings[step.Tag]
	if len(holdings) == 0 && !r.alive.has(step.Digest) {
		return fmt.Errorf("would tag %s, which nobody asks for", step.Digest)
	}
	for _, h := range holdings {
		if h.Digest != step.Digest {
			return fmt.Errorf("would give it %s in place of %s", step.Digest, h.Digest)
		}
		if !r.isWhole(h.Digest) {
			return fmt.Errorf("would tag %s before it is whole", h.Digest)
		}
		for _, d := range r.tree(h.Digest) {
			lacks := func(identity string) bool { return !r.signed[signature{d, identity}] }
			wasSigned := r.observed.Signed[h.Under(d)]
			if !wasSigned && slices.ContainsFunc(h.Identities, lacks) {
				return fmt.Errorf("would tag %s before it is signed", d)
			}
		}
	}
	return nil
}

// collect is the registry's garbage collector, after a tag has left a digest.
func (r *replay) collect(left digest.Digest) error {
	for _, d := range r.alive.remove(left) {
		if r.promised[d] && !r.released[d] {
			return fmt.Errorf("would lose %s", d)
		}
	}
	return nil
}

func (r *replay) untag(step plan.Step) error {
	d, exists := r.tags[step.Tag]
	subject, isAttachment := r.observed.Attached[step.Tag]
	switch {
	case !exists || d != step.Digest:
		return fmt.Errorf("is about %s, which the tag does not hold", step.Digest)
	case isAttachment && (r.alive.has(subject) || !r.released[subject]):
		return fmt.Errorf("would take an attachment from %s, which stays", subject)
	case !isAttachment && !r.isPrunable(step.Tag, d):
		return errors.New("would delete a tag that is in use, or that the lock does not list so")
	}
	delete(r.tags, step.Tag)
	r.named.remove(d)
	if !isAttachment {
		if err := r.collect(d); err != nil {
			return err
		}
	}
	// Where tags cannot be deleted, the digest is, with all of its tags.
	if !step.Shared && (!r.released[d] || r.remaining[d] > 0 || r.named.parents[d] > 0) {
		return fmt.Errorf("could take %s with it, which is still needed", d)
	}
	return nil
}

func (r *replay) unsign(step plan.Step) error {
	if r.underUnknown[step.Digest] {
		return fmt.Errorf("could leave %s unsigned under a tag that the lock does not know", step.Digest)
	}
	for _, identity := range step.Identities {
		for _, tag := range r.tagsOf[identity] {
			if d, exists := r.tags[tag]; exists && slices.Contains(r.tree(d), step.Digest) {
				return fmt.Errorf("would leave %s unsigned under %s", step.Digest, tag)
			}
		}
	}
	return nil
}

// delete need not follow the children that a registry deletes too: those of a released index that no tag leads to are
// released themselves, or are in use, and then checkReleases has refused the index.
func (r *replay) delete(d digest.Digest) error {
	if !r.released[d] {
		return fmt.Errorf("would delete %s, which is not released", d)
	}
	if r.alive.has(d) || r.named.has(d) {
		return fmt.Errorf("would delete %s, which a tag needs", d)
	}
	return nil
}
