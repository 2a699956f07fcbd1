package plan

import (
	"encoding/json"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// Image is what every mirror should hold of one image. Each command that writes names is a way to work this out.
type Image struct {
	Source config.Reference
	Names  []Name
	// Content is zero if only the mirrors' own copies can be had.
	Content Content
	// Signing is nil if the run signs nothing.
	Signing *config.Signing
	// KeepsHistory is false for `history: 0`.
	KeepsHistory bool
}

// Name is one of an image's names, with the entry that it should have in the lock.
type Name struct {
	Name  string
	Entry lock.Entry
	// Follows is false for a name that a rollback or `overwrite: false` keeps at an earlier source's digest.
	Follows bool
	// Foreign means that the name holds a digest of somebody else's on the first mirror, and is only reported.
	Foreign bool
	// InPlace means that the name is its own source on the first mirror. Original is the digest that it is made from.
	InPlace  bool
	Original digest.Digest
}

// Content is a tree that can be copied, with what travels with it.
type Content struct {
	Root    *image.Node
	Carried attach.BySubject
	// Repair is the predicate of the repair attestation, or nil.
	Repair json.RawMessage
	// Original is upstream's own tree, if that is kept beside a repair.
	Original *Content
}

// Of gives the content whose root is a digest: this one, or its original.
func (c Content) Of(d digest.Digest) (_ Content, found bool) {
	if c.Original != nil && c.Original.Root.Digest == d {
		return *c.Original, true
	}
	return c, c.Root != nil && c.Root.Digest == d
}

// With gives the content with each of its trees replaced.
func (c Content) With(replace func(root *image.Node) *image.Node) Content {
	c.Root = replace(c.Root)
	if c.Original != nil {
		c.Original = new(c.Original.With(replace))
	}
	return c
}

// Unbuilt stands for the digest of a tree that is known only once it has been built.
const Unbuilt digest.Digest = "unbuilt"

// Wanted is what one repository of one mirror should hold, and what it need not hold any more.
type Wanted struct {
	Repository config.Reference
	// Serve has the names to write. Stay has those that are left as they are, and Drop those that may go.
	Serve []Served
	Stay  []Holding
	Drop  []Stale
	// Unfinished are the manifests that an earlier prune set out to delete.
	Unfinished []digest.Digest
	InUse      InUse
}

// Holding is a tag with the digest that it should hold, for one of the lock's names.
type Holding struct {
	Name, Tag string
	Digest    digest.Digest
	// Identities are the names for which the digest must be signed. Also are signed along with them, and
	// only a look at every signature misses them.
	Identities, Also []string
	// Former is a history tag as earlier releases spelled it, or "".
	Former string
	// ForeignLayers means that the digest is whole only with its layers that have urls.
	ForeignLayers bool
	// Unsigned is for an original, which the mirror's key never signs.
	Unsigned bool
}

// Among gives the holding its former tag, if only that keeps the digest among a repository's tags.
func (h Holding) Among(tags map[string]digest.Digest) Holding {
	if tags[h.Tag] == "" && tags[h.Former] == h.Digest {
		h.Tag = h.Former
	}
	return h
}

// Served is a name on one mirror, with its history.
type Served struct {
	Holding
	// Found is the name as it was looked up, with its entry in the lock as that was read.
	Found   resolve.Tag
	History []Holding
	// Beside has upstream's own digest, or none. Those of earlier digests are in the History.
	Beside Holding
	// Expired are the digests that have left the history, and await a prune.
	Expired      []digest.Digest
	KeepsHistory bool
	// These are as in Name.
	Follows, Foreign, InPlace bool
	Original                  digest.Digest
}

// State says what serving does to the name.
func (s Served) State() State {
	if s.Foreign {
		return Held
	}
	return StateOf(s.Found, s.Digest)
}

// Stale is a tag that the lock lists, with the digest that it was given, and that is no longer asked for.
type Stale struct {
	Holding
	Reason Reason
	// Earlier are the lock's digests that the tag may still hold, if the lock says that a mirror missed a move.
	Earlier []digest.Digest
	// IfHeld is for a history tag that may never have been written: it counts only if it holds the digest.
	IfHeld bool
	// HasOriginal means that the tag of its original is the lock's too.
	HasOriginal bool
}

// InUse is what no plan may release, whatever the lock says.
type InUse struct {
	// Tags has, for each tag that must stay, who needs it.
	Tags map[string]User
	// Kept are on a keep list. Every index above one stays too.
	Kept map[digest.Digest]bool
	// Read are what images.yaml reads from the repository. A tag that leads to each must remain.
	Read map[digest.Digest]bool
}

// User is who needs a tag or a digest.
type User int

// The users.
const (
	KeepList User = iota + 1
	// Config reads it.
	Config
	// AnotherName has the same tag.
	AnotherName
	// Owner has moved the tag, or has it as the source of a repair in place.
	Owner
	// LastCopy is for the time until its successor is on the mirror.
	LastCopy
	// LastTag is for a tag without which no tag would lead to something that is needed.
	LastTag
)

// On gives what each of the image's repositories should hold on a mirror. tags are its names there.
func (i Image) On(tags []resolve.Tag, first config.Mirror) (all []Wanted) {
	names := map[string]Name{}
	for _, name := range i.Names {
		names[name.Name] = name
	}
	for _, group := range resolve.ByRepository(tags) {
		wanted := Wanted{Repository: resolve.Repositories(group)[0]}
		for _, tag := range group {
			if name, found := names[tag.Name]; found && (!name.Foreign || tag.Mirror == first) {
				wanted.Serve = append(wanted.Serve, i.served(name, tag, first))
			}
		}
		all = append(all, wanted)
	}
	return all
}

func (i Image) served(name Name, tag resolve.Tag, first config.Mirror) Served {
	entry := name.Entry
	if !name.Follows && entry.Source != "" {
		tag = tag.Serving(entry, i.Source)
	}
	tag.Overwrite = tag.Overwrite || entry.RolledBack() || tag.Locked.RolledBack()
	s := Served{
		Holding: i.holding(tag, entry, first), Found: tag, Expired: entry.Expired, KeepsHistory: i.KeepsHistory,
		Follows: name.Follows, Foreign: name.Foreign,
	}
	if tag.Mirror == first {
		s.InPlace, s.Original = name.InPlace, name.Original
	}
	for _, earlier := range entry.Kept() {
		h := i.holding(tag.History(earlier, i.Source), earlier, first)
		h.Former = resolve.FormerHistoryTag(s.Tag, earlier.Digest)
		s.History = append(s.History, h)
	}
	s.addOriginals(entry)
	return s
}

// holding signs a replica's copy for the first mirror's name too, since nodes may ask the replica in its place.
func (i Image) holding(tag resolve.Tag, entry lock.Entry, first config.Mirror) Holding {
	h := Holding{Name: tag.Name, Tag: tag.Ref.Tag, Digest: entry.Digest, ForeignLayers: entry.ForeignLayers}
	h.Identities = Identities(i.Signing, i.Source, []resolve.Tag{tag})
	if tag.Mirror != first {
		tag.Mirror = first
		h.Also = Identities(i.Signing, i.Source, []resolve.Tag{tag})
	}
	return h
}

// Advance gives the names of an image whose source has become a new entry. A name stays where it is if a rollback
// holds it, or `overwrite: false`. foreign are those that the latter holds at a digest which the lock does not know.
func Advance(source resolve.Image, fresh lock.Entry, history int, locked bool) (names []Name, foreign []resolve.Tag) {
	following, rolledBack := Following(source, locked)
	for _, tag := range following {
		switch {
		case StateOf(tag, fresh.Digest) != Held:
			names = append(names, nameOf(source, tag, fresh.After(tag.Locked, history), true))
		case tag.Locked.Digest == tag.Current:
			names = append(names, nameOf(source, tag, tag.Locked, false))
		default:
			foreign = append(foreign, tag)
		}
	}
	for _, tag := range rolledBack {
		names = append(names, nameOf(source, tag, tag.Locked, false))
	}
	return names, foreign
}

// AsLocked gives the names of an image as the lock has them.
func AsLocked(source resolve.Image) (names []Name) {
	for _, tag := range source.Tags {
		names = append(names, nameOf(source, tag, tag.Locked, !tag.Locked.RolledBack()))
	}
	return names
}

// MovedTo gives an image's one name at another entry of its timeline.
func MovedTo(source resolve.Image, entry lock.Entry) []Name {
	return []Name{nameOf(source, source.Tags[0], entry, false)}
}

func nameOf(source resolve.Image, tag resolve.Tag, entry lock.Entry, follows bool) Name {
	name := Name{Name: tag.Name, Entry: entry, Follows: follows}
	name.InPlace = entry.InPlace || tag.Locked.InPlace || tag.Ref == source.Source
	for _, part := range source.Parts {
		if part.InPlace == tag.Name {
			name.InPlace, name.Original = true, part.Digest
		}
	}
	return name
}
