// Package plan decides what to repair, copy, sign, tag and delete. It is pure. Each command works out what a mirror
// should hold (Wanted), package observe reads what it holds (Observed), and Make gives the steps from the one to the
// other. Package guard checks that value, `fixarch plan` prints it, and package apply carries it out.
package plan

import (
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// Plan is what to do in one repository of one mirror.
type Plan struct {
	Repository config.Reference
	// Copy stores content by digest. Keep signs and tags earlier digests, Serve signs and moves the names, and Drop
	// takes away. They are carried out in this order, so a name's signature stands for its history too.
	Copy, Keep, Serve, Drop []Step
	// Released has each digest to which no tag leads once the steps are done.
	Released []Release

	// Names say what becomes of each name that is to be served.
	Names []Tag
	// Unavailable has what is wanted, and can be had from nowhere.
	Unavailable []Holding
	// Left has the stale tags that stay.
	Left  []Left
	Notes []string
}

// Steps lists all of them, in order.
func (p Plan) Steps() []Step { return slices.Concat(p.Copy, p.Keep, p.Serve, p.Drop) }

// Action is a kind of step.
type Action string

// The actions, as reports name them.
const (
	// Copy stores a tree by digest. What the repository has already is not sent again.
	Copy Action = "copy"
	// Sign adds the signatures and other attachments that a tree lacks.
	Sign Action = "sign"
	// SetTag creates or moves a tag.
	SetTag Action = "tag"
	// Untag deletes a tag.
	Untag Action = "untag"
	// Unsign takes names out of the .sig of a digest that stays.
	Unsign Action = "unsign"
	// Delete deletes a manifest.
	Delete Action = "delete"
)

// Step is one thing to do about a digest.
type Step struct {
	Action Action
	Digest digest.Digest
	Tag    string
	// Name is the lock's name for whose sake the step is taken.
	Name string

	// Tree is what a Copy stores. With RootByTag, a later step's tag brings the root manifest.
	Tree      *image.Node
	RootByTag bool
	// Attach is what a Sign adds: children before their index.
	Attach []Attachment
	// Root has only the manifest that a SetTag writes, and is nil if the repository is to be asked for that. From is
	// what the tag held when it was observed. Recheck means that the write is off if it holds anything else by then.
	Root    *image.Node
	From    digest.Digest
	Recheck bool
	// Shared means that something which stays needs an Untag's digest, so the tag may go only alone. Attached are
	// then the tags of its attachments, which some registries drop with a digest's last tag.
	Shared   bool
	Attached []string
	// Identities are what an Unsign takes out. It does so only if all of the tags in After are gone.
	Identities, After []string
}

// Attachment is what to attach to one digest.
type Attachment struct {
	attach.Wanted
	Subject ocispec.Descriptor
	// Own are those of the identities without which the step fails, and Also the rest.
	Own, Also []string
}

// Release is a digest that a plan lets the registry's garbage collector have.
type Release struct {
	Digest digest.Digest
	// Name is the lock's name that led to it.
	Name   string
	Reason Reason
	// Gone means that the manifest is gone already, though its attachments may not be.
	Gone bool
}

// Reason says why a digest is released.
type Reason string

// The reasons, as reports give them.
const (
	Dropped   Reason = "dropped"
	Expired   Reason = "expired"
	NoHistory Reason = "no-history"
	NotLocked Reason = "not-locked"
	Foreign   Reason = "foreign"
	Damaged   Reason = "damaged"
)

// Make gives the steps that take a repository from what it holds to what it should hold.
func Make(wanted Wanted, observed Observed) Plan {
	p := Plan{Repository: wanted.Repository}
	p.serve(wanted, observed)
	p.drop(wanted, observed)
	return p
}
