package observe

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// A copy is unfinished if a run stopped after it had copied the tree, and before it had attached everything. What it
// lacks has to come from another mirror, since the source is read only for the first.

// useOwnCopy takes a tree that the repository has whole. If it is not known what that has missed, a name that does not
// hold it yet waits for a later run. A history does not, since its digest may be lost by then.
func (l *look) useOwnCopy(ctx context.Context, h plan.Holding, own plan.Content, tagged bool, how want) (err error) {
	mayWait := how.needed && !tagged
	sure := true
	if !tagged || how.follows {
		own.Carried, sure, err = l.missedAttachments(ctx, h, mayWait)
	}
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	if !sure && mayWait {
		l.unsure = true
		return nil
	}
	l.Whole[h.Digest] = true
	l.Contents[h.Digest] = own
	l.MayLackAttachments[h.Digest] = !sure
	return nil
}

// missedAttachments gives what another mirror has attached to a tree that this one has whole, unless this one's copy
// was finished. It is not sure if a mirror that could not be read may have some.
func (l *look) missedAttachments(
	ctx context.Context, h plan.Holding, patient bool,
) (_ attach.BySubject, sure bool, _ error) {
	if finished, err := l.wasFinished(ctx, h); finished || err != nil {
		return nil, true, err
	}
	other, sure := l.othersCopy(ctx, h, patient)
	missed := attach.BySubject{}
	for subject, attachments := range other.Carried {
		for _, a := range attachments {
			repeats, err := l.repeats(ctx, a, attachments)
			if err != nil {
				return nil, false, err
			}
			if !repeats {
				missed[subject] = append(missed[subject], a)
			}
		}
	}
	return missed, sure, nil
}

// wasFinished goes by the root's .sig, or else by a history tag, or by a name that is about to leave the digest.
// A rollback therefore needs no other mirror.
func (l *look) wasFinished(ctx context.Context, h plan.Holding) (bool, error) {
	if signed, err := l.hasOurSig(ctx, h); signed || err != nil {
		return signed, err
	}
	if _, name := config.SplitName(h.Name); name != h.Tag {
		return anyHolds(ctx, l.from, h, name)
	}
	return anyHolds(ctx, l.from, h, resolve.HistoryTag(h.Tag, h.Digest), resolve.FormerHistoryTag(h.Tag, h.Digest))
}

// hasOurSig reports whether the root has a .sig, and is signed for some name. A .sig is attached last, while a
// bundle may come before upstream's attachments.
func (l *look) hasOurSig(ctx context.Context, h plan.Holding) (bool, error) {
	if !l.Formats.Sig || len(l.Verifiers) == 0 || h.Unsigned {
		return false, nil
	}
	if sig, err := store.Lookup(ctx, l.from, digesttag.Of(h.Digest, attach.Signatures)); sig == "" || err != nil {
		return false, err
	}
	return all(l.Verifiers, func(v attach.Verifier) (bool, error) {
		return l.Finder.Signed(ctx, l.from, h.Digest, v, nil)
	})
}

// repeats reports whether one of another mirror's attachments only signs again what this mirror has signed. No two
// signatures are alike, so carrying it would double them.
func (l *look) repeats(ctx context.Context, a attach.Attachment, among []attach.Attachment) (bool, error) {
	switch {
	case a.Suffix == attach.Signatures:
		return l.repeatsSig(ctx, a)
	case a.Suffix == "" && attach.IsBundle(a.Node):
		return l.repeatsBundle(ctx, a, among)
	}
	return false, nil
}

// repeatsSig compares the layers' digests, which say what is signed.
func (l *look) repeatsSig(ctx context.Context, a attach.Attachment) (bool, error) {
	own, err := attach.Open(ctx, l.from, a.Tag())
	if own == nil || err != nil {
		return false, err
	}
	signed := filter.Map(own.Layers, func(layer ocispec.Descriptor) digest.Digest { return layer.Digest })
	isNew := func(layer ocispec.Descriptor) bool { return !slices.Contains(signed, layer.Digest) }
	return !slices.ContainsFunc(a.Node.Layers, isNew), nil
}

// repeatsBundle compares how many bundles of its predicate type the two mirrors have on its subject.
func (l *look) repeatsBundle(ctx context.Context, a attach.Attachment, among []attach.Attachment) (bool, error) {
	isAlike := func(n *image.Node) bool {
		return attach.IsBundle(n) &&
			n.Annotations[attach.BundlePredicateKey] == a.Node.Annotations[attach.BundlePredicateKey]
	}
	theirs := filter.Where(among, func(b attach.Attachment) bool { return b.Subject == a.Subject && isAlike(b.Node) })
	own, err := l.Finder.Bundles(ctx, l.from, a.Subject)
	return len(filter.Where(own, isAlike)) >= len(theirs), err
}

// finishedFirst opens the holding's repository on other mirrors. The first in which a tag holds the digest goes ahead.
func finishedFirst(ctx context.Context, others []resolve.Mirror, h plan.Holding) (opened []store.Reader) {
	for _, other := range others {
		opened = append(opened, other.Open(other.Address.At(h.Name)))
	}
	if len(opened) < 2 {
		return opened
	}
	_, name := config.SplitName(h.Name)
	for i, from := range opened {
		// The name is asked first, since it moves only once its digest has a history tag. An error comes again when the
		// copy is read.
		if finished, _ := anyHolds(ctx, from, h, filter.Distinct([]string{name, h.Tag, h.Former})...); finished {
			return slices.Concat(opened[i:], opened[:i])
		}
	}
	return opened
}

// anyHolds reports whether one of the tags holds the holding's digest. It passes over an empty tag.
func anyHolds(ctx context.Context, from store.Reader, h plan.Holding, tags ...string) (bool, error) {
	for _, tag := range tags {
		if tag == "" {
			continue
		}
		if current, err := store.Lookup(ctx, from, tag); current == h.Digest || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}
