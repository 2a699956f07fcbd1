package pipeline

import (
	"context"
	"fmt"
	"slices"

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
	if !keeps {
		beside.notes = slices.Concat(beside.notes, lost, leftBehind(source, root, found, tree))
		return beside, nil
	}
	beside.original = &plan.Content{Root: root}
	beside.original.Carried, beside.notes = plan.Carry(found, slices.Collect(root.All()))
	return beside, nil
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
