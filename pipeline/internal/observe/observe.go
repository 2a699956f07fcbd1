// Package observe reads what a mirror holds, as far as a plan needs it. It writes nothing. Whatever it cannot read
// is an error, so that nothing is taken to be unused.
package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Mirror observes one mirror for a whole run.
type Mirror struct {
	resolve.Mirror
	Fetcher *blob.Fetcher
	Finder  *attach.Finder
	// Gaps are those of all mirrors. A copy counts only if it was whole before the run, since a plan that is only
	// printed sees no other.
	Gaps *store.Gaps
	// Formats and Verifiers say how the mirror should be signed.
	Formats   attach.Formats
	Verifiers []attach.Verifier

	// The many tags of one digest ask the same about it.
	whole   sched.Once[store.Place, bool]
	carried sched.Once[carriedIn, bool]
	copies  sched.Recent[copyIn, plan.Content]
	// copyFinder is not the run's, which may remember another mirror from before it was signed.
	copyFinder attach.Finder
}

// Depth says how far the lock is believed.
type Depth int

// The depths.
const (
	// Trusting believes a name's signature to stand for all under it, and for its history unless that has changed.
	Trusting Depth = iota
	// Checked is Trusting where the signatures of the names that follow their source have been checked already.
	Checked
	// Fresh looks at every manifest, blob and signature of the image that was read from its source.
	Fresh
	// Thorough does so for every name and its history.
	Thorough
)

// Names is a request to observe what serving some names needs.
type Names struct {
	Wanted plan.Wanted
	Depth  Depth
	// Content is what the source gave, and may be zero.
	Content plan.Content
	// Elsewhere is where else a digest may be had.
	Elsewhere Elsewhere
}

// look is one request under way.
type look struct {
	*Mirror
	Names
	plan.Observed
	from store.Reader
	// moves means that a name leaves a digest, which the history of another may keep.
	moves bool
	// unsure means that a mirror which could not be read may have a copy that was not found, and denied
	// that this one has refused to be read.
	unsure, denied bool
}

// Names gives what a repository holds of some names. unsure means that a mirror which could not be read may have
// content that the result lacks.
func (m *Mirror) Names(ctx context.Context, request Names) (_ plan.Observed, unsure bool, _ error) {
	l := &look{Mirror: m, Names: request, Observed: plan.NewObserved()}
	isMoved := func(name plan.Served) bool { return name.State() == plan.Moved }
	l.moves = slices.ContainsFunc(request.Wanted.Serve, isMoved)
	for _, name := range request.Wanted.Serve {
		l.from = name.Found.Reader
		if err := l.name(ctx, name); err != nil {
			return l.Observed, false, err
		}
	}
	return l.Observed, l.unsure, nil
}

func (l *look) name(ctx context.Context, name plan.Served) error {
	found := name.Found
	if found.Current != "" {
		l.Tags[name.Tag] = found.Current
	}
	state := name.State()
	if state == plan.Held {
		return nil
	}
	known := found.Locked.Digest == name.Digest || found.Locked.Had(name.Digest)
	how := want{mayHave: known, follows: name.Follows, needed: true}
	how.grown = name.ForeignLayers && (!found.Locked.ForeignLayers || found.Locked.Behind)
	if err := l.holding(ctx, name.Holding, how); err != nil {
		return err
	}
	// The name's signature is written last, so it stands for the history that the lock had then.
	sameHistory := found.Locked.Digest == name.Digest && !found.Locked.Behind &&
		found.Locked.OriginalDigest() == name.Beside.Digest
	if sameHistory && !l.moves && l.Vouched[plan.TagOf{Name: name.Name, Tag: name.Tag}] {
		for _, earlier := range append([]plan.Holding{name.Beside}, name.History...) {
			l.Vouched[plan.TagOf{Name: earlier.Name, Tag: earlier.Tag}] = true
		}
		return nil
	}
	for _, earlier := range name.History {
		if err := l.lookUpEither(ctx, earlier); err != nil {
			return err
		}
		if err := l.holding(ctx, earlier.Among(l.Tags), want{}); err != nil {
			return fmt.Errorf("keeping the history of %s: %w", name.Name, err)
		}
	}
	if err := l.original(ctx, name.Beside, how.grown); err != nil {
		return plan.OriginalError(err)
	}
	if state != plan.Moved {
		return nil
	}
	return l.movingOff(ctx, name)
}

// original reads what the tag of a name's original holds, and should.
func (l *look) original(ctx context.Context, h plan.Holding, grown bool) error {
	if h.Digest == "" {
		return nil
	}
	if err := l.lookUp(ctx, h.Tag); err != nil {
		return err
	}
	if err := l.holding(ctx, h, want{grown: grown}); err != nil {
		return err
	}
	old := l.Tags[h.Tag]
	if _, read := l.Graph[old]; old == "" || old == h.Digest || read || l.Damaged[old] {
		return nil
	}
	return l.mayKeep(ctx, h.Tag, old)
}

func (l *look) lookUp(ctx context.Context, tag string) error {
	current, _, err := store.LookupOrAssume(ctx, l.from, tag)
	if current != "" {
		l.Tags[tag] = current
	}
	return err
}

// lookUpEither asks for a history's former tag only if it lacks its own.
func (l *look) lookUpEither(ctx context.Context, h plan.Holding) error {
	if err := l.lookUp(ctx, h.Tag); err != nil || l.Tags[h.Tag] != "" || h.Former == "" {
		return err
	}
	return l.lookUp(ctx, h.Former)
}

// want says more of a holding.
type want struct {
	// mayHave means that the repository may have the digest, though no tag that was looked up holds it.
	mayHave bool
	// follows means that it is a name which follows its source, and needed that the plan fails without it.
	follows, needed bool
	// grown means that its signature may be older than the wish for its foreign layers.
	grown bool
}

func (l *look) holding(ctx context.Context, h plan.Holding, how want) error {
	given, fresh := l.Content.Of(h.Digest)
	if l.Tags[h.Tag] == h.Digest && !how.grown && l.Depth != Thorough && (l.Depth != Fresh || !fresh) {
		vouched, err := l.vouches(ctx, h, how)
		l.Vouched[plan.TagOf{Name: h.Name, Tag: h.Tag}] = vouched
		if vouched || err != nil {
			return err
		}
	}
	tagged := slices.Contains(slices.Collect(maps.Values(l.Tags)), h.Digest)
	var err error
	switch {
	case !fresh:
		err = l.findCopy(ctx, h, tagged, how)
	case h.Digest != plan.Unbuilt && (tagged || how.mayHave):
		l.Contents[h.Digest] = given
		l.Whole[h.Digest], err = l.holdsWhole(ctx, given.Root)
	default:
		l.Contents[h.Digest] = given // it is new, so asking would only cost requests
	}
	content, available := l.Contents[h.Digest]
	if err != nil || !available || !tagged && !l.Whole[h.Digest] {
		return err
	}
	l.Graph.Add(content.Root)
	return l.signatures(ctx, h, content)
}

func (l *look) vouches(ctx context.Context, h plan.Holding, how want) (bool, error) {
	if len(l.Verifiers) == 0 || h.Unsigned || how.follows && l.Depth == Checked {
		return true, nil
	}
	gaps, err := l.Finder.Lacks(ctx, l.from, h.Digest, l.requirement(h, false))
	return len(gaps) == 0 && err == nil, err
}

func (m *Mirror) requirement(h plan.Holding, thorough bool) attach.Requirement {
	return attach.Requirement{Formats: m.Formats, Verifiers: m.Verifiers, Identities: h.Identities, Thorough: thorough}
}

// movingOff reads the digest that a name leaves, and the tags under which that may be set aside.
func (l *look) movingOff(ctx context.Context, name plan.Served) error {
	old := name.Found.Current
	if name.InPlace {
		if err := l.lookUp(ctx, name.Tag+resolve.OriginalSuffix); err != nil {
			return err
		}
	}
	if _, read := l.Graph[old]; read || l.Damaged[old] {
		return nil
	}
	mayKeep := name.KeepsHistory && slices.Contains(name.Expired, old) || len(l.Wanted.InUse.Read) > 0
	if !mayKeep {
		return l.readTree(ctx, old)
	}
	return l.mayKeep(ctx, name.Tag, old)
}

// mayKeep reads a digest that a tag leaves, and that may get a history tag.
func (l *look) mayKeep(ctx context.Context, tag string, old digest.Digest) error {
	own, err := l.ownCopy(ctx, plan.Holding{Digest: old})
	if err != nil {
		return err
	}
	l.Damaged[old] = own.Root == nil
	return cmp.Or(l.lookUp(ctx, resolve.HistoryTag(tag, old)), l.readTree(ctx, old))
}

// readTree takes a manifest that cannot be used for one with nothing under it.
func (l *look) readTree(ctx context.Context, d digest.Digest) error {
	root, err := image.Load(ctx, l.from, d.String())
	if isBroken(err) {
		return nil
	}
	if err == nil {
		l.Graph.Add(root)
	}
	return err
}

func isBroken(err error) bool {
	return fault.IsUnusable(err) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt)
}

// holdsWhole reports whether the repository has every manifest and blob of a tree.
func (l *look) holdsWhole(ctx context.Context, root *image.Node) (bool, error) {
	hasBlob := func(blob ocispec.Descriptor) (bool, error) { return l.Fetcher.Has(ctx, l.from, blob) }
	return all(slices.Collect(root.All()), func(n *image.Node) (bool, error) {
		return l.whole.Do(ctx, store.In(l.from, n.Digest), func() (bool, error) {
			if found, err := l.Gaps.LookUp(ctx, l.from, n.Descriptor()); !found {
				return false, err
			}
			return all(n.Blobs(), hasBlob)
		})
	})
}

// all asks about every item at once.
func all[T any](items []T, holds func(T) (bool, error)) (bool, error) {
	answers, err := sched.Map(items, holds)
	return !slices.Contains(answers, false), err
}
