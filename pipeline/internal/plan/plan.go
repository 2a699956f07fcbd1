// Package plan decides what to repair, copy, sign and tag. It is pure: verdicts and
// the state of a mirror go in, and a value comes out. `fixarch plan` prints that
// value, and package apply carries it out.
package plan

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// Plan is what to do with one image on one mirror, in the order of its fields.
type Plan struct {
	// Root is the tree to publish. It is nil while a platform is still to be built.
	Root *image.Node
	// Copy has the repositories that get the tree.
	Copy []config.Reference
	// RootByDigest stores the root manifest before any tag. Otherwise a tag's own write brings it.
	RootByDigest bool
	// Attach is in the order of writing: children before their index.
	Attach []Attachment
	Keep   []Keep
	Tags   []Tag
	Notes  []string
}

// Attachment is what to attach to one digest in one repository.
type Attachment struct {
	attach.Wanted
	Repository config.Reference
	Subject    ocispec.Descriptor
	// IsRoot is true for the manifest that a tag holds. Its signature stands for its children's.
	IsRoot bool
}

// Request is all that a plan is made from.
type Request struct {
	// Image has the tags of the mirror to plan for, with their current digests.
	Image resolve.Image
	Root  *image.Node
	// Signing is nil if the run signs nothing.
	Signing *config.Signing
	// Carried are the source's attachments.
	Carried attach.BySubject
	// Repair is the predicate of the repair attestation, or nil.
	Repair json.RawMessage
	// Pinned has the trees that KeepSigned asks for, by name.
	Pinned map[string]*image.Node
}

// Publish plans for a tree to be served under an image's names.
func Publish(r Request) Plan {
	var published digest.Digest
	if r.Root != nil {
		published = r.Root.Digest
	}
	p := Plan{Root: r.Root, Tags: Tags(r.Image.Tags, published)}
	p.Keep = keepOriginals(r.Image, p.Tags)
	// A tag that is right does not show that all under it is still there.
	p.Copy = resolve.Repositories(In(p.Tags, Created, Moved, Unchanged))
	if r.Root != nil {
		p.Attach = r.attachments(r.Root, In(p.Tags, Created, Moved, Unchanged), r.Carried, r.Repair)
	}
	for _, tag := range In(p.Tags, Held) {
		p.Notes = append(p.Notes, fmt.Sprintf("%s stays at %s, because overwrite is false.", tag.Name, tag.Current))
		if tree := r.Pinned[tag.Name]; tree != nil {
			held := tag.Serving(tag.Locked, r.Image.Source)
			p.Attach = append(p.Attach, r.attachments(tree, []resolve.Tag{held}, nil, nil)...)
		}
	}
	p.RootByDigest = len(p.Attach) > 0 || len(In(p.Tags, Unchanged)) > 0
	return p
}

// KeepSigned lists the tags that stay at another digest, and that the lock shows to be ours.
func KeepSigned(tags []resolve.Tag, published digest.Digest) []resolve.Tag {
	return slices.DeleteFunc(In(Tags(tags, published), Held), func(t resolve.Tag) bool {
		return t.Locked.Digest != t.Current
	})
}

func (r Request) attachments(
	root *image.Node, tags []resolve.Tag, carried attach.BySubject, repair json.RawMessage,
) (all []Attachment) {
	for _, group := range resolve.ByRepository(tags) {
		repository := resolve.Repositories(group)[0]
		identities := Identities(r.Signing, r.Image.Source, group)
		for n := range root.All() {
			a := Attachment{Repository: repository, Subject: n.Descriptor(), IsRoot: n == root}
			a.Identities, a.Carry = identities, carried[n.Digest]
			if a.IsRoot && repair != nil {
				a.Repairs = []json.RawMessage{repair}
			}
			if len(a.Identities)+len(a.Carry) > 0 {
				all = append(all, a)
			}
		}
	}
	return all
}
