package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// This file has the steps that publish and plan share, from a resolved source
// to the tree that should be on the mirror.

// endIfCurrent ends the job if the lock and a look at each tag show that there is nothing to do.
func (j *job) endIfCurrent(ctx context.Context) error {
	same, err := j.matchesLock(ctx)
	entry := j.lock.Names[j.names[0].text]
	if err != nil || !same || j.Recheck || j.Run && (j.Image.Run != nil || entry.Digest != entry.SourceDigest) {
		return err
	}
	// The top is signed after its children, so its signature stands for theirs.
	if signed, err := j.signedFor(ctx, j.names, entry.Digest); err != nil || !signed {
		return err
	}
	j.recall(entry)
	for i := range j.result.Names {
		j.result.Names[i].State = Unchanged
	}
	j.end(nil)
	return nil
}

func (j *job) signedFor(ctx context.Context, names []*name, subject digest.Digest) (bool, error) {
	groups := byRepository(names)
	gaps := make([][]string, len(groups))
	err := together.Each(groups, func(i int, group []*name) (err error) {
		if len(j.verifiers) > 0 {
			gaps[i], err = j.finder.Lacks(ctx, group[0].reader, subject, j.demand(group, j.Recheck))
		}
		return err
	})
	return len(slices.Concat(gaps...)) == 0, err
}

// decided is the tree to publish, and what it was made from.
type decided struct {
	source *image.Node
	// root is nil in a plan that has something to build; leaves are what is known of it.
	root   *image.Node
	leaves []*image.Node
}

func (j *job) decide(ctx context.Context) (d decided, err error) {
	if err := j.checkSource(ctx); err != nil {
		return d, err
	}
	j.step("reading manifests")
	var mirrored []*image.Node
	e := examiner{job: j, policy: j.policy()}
	err = together.All(
		func() (err error) { d.source, err = j.loadSource(ctx); return err },
		func() (err error) { mirrored, err = j.loadMirrored(ctx, &e.policy); return err },
	)
	if err != nil {
		return d, err
	}
	if d.source == nil && len(e.policy.Platforms.Required)+len(e.policy.Served) == 0 {
		return d, refuse("the source does not exist, so it cannot say which platforms to rebuild: name them in `platforms`")
	}
	if j.writes {
		e.early = func(leaf *image.Node) (layers, config []store.Writer) { return j.earlyUploads(leaf, e.policy) }
	}
	var found examination
	err = together.All(
		func() (err error) { found, err = e.examine(ctx, d.source); return err },
		func() error { return j.surveyAttachments(ctx) },
	)
	if err != nil {
		return d, err
	}
	if d.root, d.leaves, err = j.mend(ctx, d.source, found, mirrored); err != nil || d.root == nil {
		return d, err
	}
	for _, n := range j.names {
		if locked := j.lock.Names[n.text].Digest; j.Locked && locked != d.root.Digest {
			return d, refuse("the result is %s, and the lock says %s: publish once without --locked to accept that", d.root.Digest, locked)
		}
	}
	j.result.Digest = d.root.Digest
	return d, nil
}

// loadMirrored reads what the tags hold now, and adds the platforms that must stay to the policy.
func (j *job) loadMirrored(ctx context.Context, policy *diagnose.Policy) (trees []*image.Node, err error) {
	seen := map[digest.Digest]bool{"": true, j.result.SourceDigest: true}
	for _, n := range j.names {
		if seen[n.held] {
			continue
		}
		seen[n.held] = true
		tree, err := image.Load(ctx, n.reader, n.held.String())
		if _, isFault := formatFault(err); isFault || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
			continue // it serves nothing, and is replaced
		}
		if err != nil {
			return nil, err
		}
		trees = append(trees, tree)
		for _, leaf := range imagesOf(tree) {
			if leaf.Label() != nil && j.movable(n) {
				policy.Served = append(policy.Served, *leaf.Label())
			}
		}
	}
	return trees, nil
}

// earlyUploads sends blobs ahead of the verdict, except where a mirror that is
// right may lack them: a run that changes nothing must write nothing.
func (j *job) earlyUploads(leaf *image.Node, policy diagnose.Policy) (layers, configs []store.Writer) {
	writers, label := writersOf(where(j.names, j.movable)), leaf.Platform().Respelled()
	switch {
	case leaf.Label() != nil && !policy.Wants(label), policy.Strategy == config.Rebuild:
		return nil, nil
	case !slices.ContainsFunc(j.names, func(n *name) bool { return n.held != "" }):
		return writers, writers
	case policy.CanRebuild && policy.Strategy == config.Auto, policy.MayLeaveOut(label), leaf.Label() == nil && len(policy.Platforms.Required) > 1:
		return nil, nil
	}
	return writers, nil
}

// state says what publishing does to a name.
func (j *job) state(n *name) Name {
	switch reference := n.shown; {
	case n.held == "":
		return Name{reference, Created, ""}
	case n.held == j.result.Digest:
		return Name{reference, Unchanged, ""}
	case j.movable(n):
		return Name{reference, Moved, n.held}
	default:
		return Name{reference, Held, n.held}
	}
}

// namesIn lists the names that get one of the states.
func (j *job) namesIn(states ...TagState) []*name {
	return where(j.names, func(n *name) bool { return slices.Contains(states, j.state(n).State) })
}
