package repair

import (
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/repair/patch"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// Summary says what was found and done. It has one of the platforms for each verdict of the diagnosis.
func Summary(found inspect.Diagnosis, platforms []Platform) (s stage.Summary) {
	for i, p := range platforms {
		row := found.Platform(i)
		row.Action = p.Action
		row.Build = p.Record
		row.Patch = p.Patch
		row.Run = p.SmokeTest
		if p.Patch != nil {
			s.Notes = append(s.Notes, patch.Notes(p.Patch)...)
		}
		if p.Result != nil {
			row.Digest = p.Result.Digest
		}
		s.Platforms = append(s.Platforms, row)
		s.Findings = append(s.Findings, p.Findings...)
		s.Notes = append(s.Notes, p.Notes...)
		s.RunNotes = append(s.RunNotes, p.RunNotes...)
	}
	s.Findings = append(s.Findings, found.General...)
	return s
}

// Tree is the image to publish.
type Tree struct {
	// Root is nil while a platform is still to be built.
	Root *image.Node
	// Leaves are those that are known.
	Leaves []*image.Node
	Notes  []string
}

// Nodes lists all that is known of the tree.
func (t Tree) Nodes() []*image.Node {
	if t.Root == nil {
		return t.Leaves
	}
	return slices.Collect(t.Root.All())
}

// Assemble puts the repaired platforms in the place of the source's. source may be nil.
func Assemble(source *image.Node, platforms []Platform, keepAttestations bool) (tree Tree, err error) {
	edits := assemble.Edits{Replace: map[*image.Node]*image.Node{}}
	for _, p := range platforms {
		if p.Result != nil {
			tree.Leaves = append(tree.Leaves, p.Result)
		}
		if p.Source != nil {
			edits.Replace[p.Source] = p.Result
		} else if p.Result != nil {
			edits.Add = append(edits.Add, p.Result)
		}
	}
	switch {
	case slices.ContainsFunc(platforms, Platform.awaitsBuilder):
		return tree, nil
	case len(tree.Leaves) == 0:
		return tree, fault.Refuse("no platform is left to publish")
	case source == nil:
		tree.Root, err = assemble.NewIndex(edits.Add)
		return tree, err
	}
	for was, now := range edits.Replace {
		// An index's only entry may go without a platform, and one of several may not.
		if len(edits.Add) > 0 && now != nil && now.Kind == image.Image && now.EntryPlatform() == nil {
			edits.Replace[was] = now.WithPlatform(now.Platform())
		}
	}
	var unwanted []*image.Node
	if !keepAttestations {
		unwanted = filter.Where(source.Leaves(), (*image.Node).IsAttestation)
	}
	for _, attestation := range unwanted {
		edits.Replace[attestation] = nil
	}
	root, dropped, err := assemble.Tree(source, edits)
	if err != nil {
		return tree, err
	}
	tree.Root = root
	tree.Leaves = root.Leaves()
	if len(unwanted) > 0 {
		tree.Notes = []string{fmt.Sprintf("Attestation entries left out by `attestations: false`: %d.", len(unwanted))}
	} else if len(dropped) > 0 {
		tree.Notes = []string{
			fmt.Sprintf("Attestation entries dropped, because their image changed or was left out: %d.", len(dropped)),
		}
	}
	return tree, nil
}
