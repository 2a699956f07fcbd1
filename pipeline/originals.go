package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// fromUpstream is what goes to the mirror beside a tree: upstream's attachments, and its own image.
type fromUpstream struct {
	carried  attach.BySubject
	original *plan.Content
	notes    []string
}

// besideTree reads what travels with a tree. root is the source's, and may be nil.
func (s stages) besideTree(
	ctx context.Context, source resolve.Image, root *image.Node, tree repair.Tree,
) (beside fromUpstream, err error) {
	changed := root == nil || tree.Root == nil || tree.Root.Digest != root.Digest
	asked := changed && s.resolver.Config.KeepsOriginals(source.Image) && !source.Entry.InPlace
	keeps := asked && root != nil && root.Digest == source.Entry.SourceDigest
	if asked && !keeps {
		beside.notes = []string{"No original is kept, because the image is not made from one image of upstream's."}
	}
	if root == nil {
		return beside, nil
	}
	if keeps {
		if err := root.ReadAll(ctx); err != nil {
			return beside, plan.OriginalError(err)
		}
	}
	var found attach.BySubject
	if s.resolver.CarriesAttachments() {
		if found, err = inspect.SourceAttachments(ctx, s.signatures.Finder, root); err != nil {
			return beside, err
		}
	}
	carried, lost := plan.Carry(found, tree.Nodes())
	beside.carried = carried
	if !s.resolver.Config.KeepsAttestations(source.Image) {
		beside.carried = carried.WithoutBuildAttestations()
	}
	if !keeps {
		beside.notes = slices.Concat(beside.notes, lost, leftBehind(source, root, found, tree))
		return beside, nil
	}
	beside.original = &plan.Content{Root: root}
	beside.original.Carried, beside.notes = plan.Carry(found, slices.Collect(root.All()))
	beside.notes = append(beside.notes, s.signedEarlier(ctx, source.Tags, root.Digest)...)
	return beside, nil
}

// signedEarlier tells of an original that the mirror once published as it is. A mirror that cannot say fails later.
func (s stages) signedEarlier(ctx context.Context, tags []resolve.Tag, original digest.Digest) []string {
	var finder attach.Finder
	for _, group := range resolve.ByRepository(tags) {
		for _, verifier := range s.signatures.Verifiers {
			if signed, _ := finder.Signed(ctx, group[0].Reader, original, verifier, nil); signed {
				return []string{"The original was once published as it is, and keeps the mirror's signature from then."}
			}
		}
	}
	return nil
}

// leftBehind counts what a repair does not carry, and says how to keep it where that can be done.
func leftBehind(source resolve.Image, root *image.Node, found attach.BySubject, tree repair.Tree) []string {
	counted := plan.LeftBehind(root, found, tree.Nodes())
	if counted == "" {
		return nil
	}
	note := fmt.Sprintf("Upstream's signatures and attachments are not carried for digests that changed or were "+
		"left out: %s.", counted)
	if root.Digest == source.Entry.SourceDigest && !source.Entry.InPlace {
		note += " `originals: true` keeps them, with upstream's own image."
	}
	return []string{note}
}
