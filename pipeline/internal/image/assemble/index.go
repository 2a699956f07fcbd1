package assemble

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Edits says what becomes of a tree's leaves. A leaf that is not named stays,
// and one that maps to nil is left out.
type Edits struct {
	Replace map[*image.Node]*image.Node
	// Add goes at the end of the root index.
	Add []*image.Node
}

// Tree applies edits and returns the root itself if they change nothing.
// Attestations whose image is gone or changed are dropped, and returned.
func Tree(root *image.Node, edits Edits) (result *image.Node, dropped []*image.Node, err error) {
	if root.Kind != image.Index {
		return loneImage(root, edits)
	}
	gone, kept := map[digest.Digest]bool{}, map[digest.Digest]bool{}
	for _, leaf := range root.Leaves() {
		if now := edits.of(leaf); now == nil || now.Digest != leaf.Digest {
			gone[leaf.Entry.Digest] = true
		} else {
			kept[leaf.Entry.Digest] = true
		}
	}
	edits.Replace = maps.Clone(edits.Replace)
	for _, leaf := range root.Leaves() {
		if gone[leaf.Attests()] && !kept[leaf.Attests()] {
			edits.Replace[leaf] = nil
			dropped = append(dropped, leaf)
		}
	}
	result, err = editIndex(root, edits)
	return result, dropped, err
}

func (e Edits) of(leaf *image.Node) *image.Node {
	if replacement, named := e.Replace[leaf]; named {
		return replacement
	}
	return leaf
}

// loneImage stays one manifest unless it gains a sibling.
func loneImage(root *image.Node, edits Edits) (result *image.Node, dropped []*image.Node, err error) {
	images := edits.Add
	if now := edits.of(root); now != nil && len(images) == 0 {
		return now, nil, nil
	} else if now != nil {
		images = append([]*image.Node{now.WithPlatform(now.Platform())}, images...)
	}
	result, err = NewIndex(images)
	return result, nil, err
}

// NewIndex makes an index of nodes that have their platform: a Docker one if all are Docker's, else OCI.
func NewIndex(children []*image.Node) (*image.Node, error) {
	empty := &image.Node{}
	raw := `{"schemaVersion":2,"mediaType":"` + store.DockerList + `","manifests":[]}`
	if err := empty.Parse(store.NewManifest([]byte(raw), "")); err != nil {
		return nil, err
	}
	return editIndex(empty, Edits{Add: children})
}

func editIndex(list *image.Node, edits Edits) (*image.Node, error) {
	body, err := parseObject(list.Raw)
	if err != nil {
		return nil, err
	}
	old, err := body.list("manifests")
	if err != nil || len(old) != len(list.Children) {
		return nil, errors.Join(errors.New("the index's entries cannot be told apart"), err)
	}
	var entries []json.RawMessage
	var children []*image.Node
	mediaType := list.MediaType
	changed := false
	for i, child := range slices.Concat(list.Children, edits.Add) {
		now := edits.of(child)
		entry := json.RawMessage(nil)
		if child.Kind == image.Index {
			if now, err = editIndex(child, Edits{Replace: edits.Replace}); err != nil {
				return nil, err
			}
		}
		if now == nil || now != child && now.Kind == image.Index && len(now.Children) == 0 {
			changed = true
			continue
		}
		// A rebuilt image has no entry yet, and does not inherit the old one's annotations.
		if i < len(old) && now.Entry.Digest == child.Entry.Digest {
			entry = old[i]
		}
		if entry == nil || now != child {
			if entry, err = editEntry(entry, child, now); err != nil {
				return nil, err
			}
			changed = changed || i >= len(old) || !slices.Equal(entry, old[i])
			if !image.IsDocker(now.MediaType) && (i >= len(old) || image.IsDocker(child.Entry.MediaType)) {
				mediaType = ocispec.MediaTypeImageIndex
			}
		}
		entries, children = append(entries, entry), append(children, now)
	}
	if !changed {
		return list, nil
	}
	body.set("manifests", array(entries))
	if mediaType != list.MediaType {
		body.setText("mediaType", mediaType)
	}
	return withChildren(list, store.NewManifest(body.bytes(), mediaType), children)
}

func withChildren(list *image.Node, m store.Manifest, children []*image.Node) (*image.Node, error) {
	edited := *list
	if err := edited.Parse(m); err != nil {
		return nil, err
	}
	for i, child := range children {
		entered := *child
		entered.Entry = edited.Children[i].Entry
		edited.Children[i] = &entered
	}
	return &edited, nil
}

// editEntry changes only what no longer describes the node.
func editEntry(raw json.RawMessage, was, now *image.Node) (json.RawMessage, error) {
	entry, err := parseObject(raw)
	if err != nil {
		return nil, err
	}
	if raw == nil || was.Entry.MediaType != now.MediaType {
		entry.setText("mediaType", now.MediaType)
	}
	if raw == nil || was.Entry.Digest != now.Digest || was.Entry.Size != int64(len(now.Raw)) {
		pointAt(&entry, now.Digest, int64(len(now.Raw)))
	}
	if raw == nil && now.IsAttestation() && len(now.Entry.Annotations) > 0 {
		var annotations object
		for _, name := range slices.Sorted(maps.Keys(now.Entry.Annotations)) {
			annotations.setText(name, now.Entry.Annotations[name])
		}
		entry.set("annotations", annotations.bytes())
	}
	if stated := now.EntryPlatform(); stated != nil &&
		(raw == nil || was.EntryPlatform() == nil || *was.EntryPlatform() != *stated) {
		err = entry.edit("platform", func(platform *object) error {
			setPlatform(platform, *stated)
			return nil
		})
	}
	return entry.bytes(), err
}
