package plan

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// Unwanted is a tag that the lock says fixarch wrote, with the digest that it wrote there.
type Unwanted struct {
	Tag    string
	Digest digest.Digest
}

// UnwantedTags lists what a stale name has to prune. inUse are references that pods still ask for.
func UnwantedTags(stale resolve.Stale, inUse []config.Reference) (unwanted []Unwanted, spared bool) {
	entry := stale.Entry
	_, tag := config.SplitName(stale.Name)
	earlier := entry.Expired
	if stale.Dropped {
		// A pod that names the tag may run any of its digests.
		if slices.ContainsFunc(inUse, func(ref config.Reference) bool { return asksFor(ref, stale) }) {
			return nil, true
		}
		// An image that was repaired in place is its owner's, whatever became of images.yaml.
		if !entry.InPlace {
			unwanted = []Unwanted{{tag, entry.Digest}}
		}
		for _, step := range entry.Timeline() {
			earlier = append(slices.Clone(earlier), step.Digest)
		}
	}
	for _, d := range earlier {
		names := func(ref config.Reference) bool { return ref.Digest == d || ref.Tag == resolve.HistoryTag(tag, d) }
		if slices.ContainsFunc(inUse, names) {
			spared = true
		} else {
			unwanted = append(unwanted, Unwanted{resolve.HistoryTag(tag, d), d})
		}
	}
	return unwanted, spared
}

// asksFor errs towards yes: a pod may name the image as upstream does, as a mirror does, or by a digest.
func asksFor(ref config.Reference, stale resolve.Stale) bool {
	return slices.ContainsFunc(stale.Entry.Timeline(), func(entry lock.Entry) bool {
		digests := []digest.Digest{entry.Digest, entry.SourceDigest}
		for _, p := range entry.Platforms {
			digests = append(digests, p.Digest)
		}
		short := path.Base(ref.Repository) + ":" + ref.Tag
		if ref.Tag == "" && ref.Digest == "" {
			short += "latest"
		}
		return short == path.Base(stale.Name) || short == path.Base(entry.Source) ||
			ref.Digest != "" && slices.Contains(digests, ref.Digest)
	})
}

// Deletion is what to delete from one repository, in the order of its fields. At
// every point of that order, each tag that is still there is whole and signed.
type Deletion struct {
	Repository config.Reference
	// Tags are the images' own, and Attachments those of their signatures and the like.
	Tags, Attachments []Untag
	// Manifests has an index before its children, and a referrer before its subject.
	Manifests []digest.Digest
	// Foreign are the unwanted tags that stay, because they hold another digest than fixarch wrote,
	// or an image that was repaired in place.
	Foreign []string
}

// Untag is a tag to delete.
type Untag struct {
	Unwanted
	// Shared means that something which stays needs the digest, so the tag may go only alone.
	Shared bool
}

// PruneRequest is all that a Deletion is made from.
type PruneRequest struct {
	Repository config.Reference
	Contents   resolve.Contents
	Unwanted   []Unwanted
	// Unfinished are the manifests that an earlier prune set out to delete.
	Unfinished []digest.Digest
	// Spared digests stay even without a tag.
	Spared []digest.Digest
}

// attachmentKind is what follows the stem in the tag of an attachment. Other tags that begin alike are not ours.
var attachmentKind = regexp.MustCompile(`^(\.[a-z]+)?$`)

// subjectOf gives the stem of a tag such as sha256-HEX.sig, or "".
func subjectOf(tag string) string {
	stem, kind, _ := digesttag.Parse(tag)
	if !attachmentKind.MatchString(kind) {
		return ""
	}
	return stem
}

// Prune deletes the unwanted tags, and whatever under them no other tag needs.
func Prune(r PruneRequest) Deletion {
	d := Deletion{Repository: r.Repository}
	remaining := maps.Clone(r.Contents.Tags)
	roots := slices.Clone(r.Unfinished)
	needs := slices.Clone(r.Spared)
	for _, unwanted := range r.Unwanted {
		switch current, exists := remaining[unwanted.Tag]; {
		// A lock from before in-place was recorded leaves only the original's tag to tell.
		case exists && (current != unwanted.Digest || remaining[unwanted.Tag+resolve.OriginalSuffix] != ""):
			d.Foreign, needs = append(d.Foreign, unwanted.Tag), append(needs, unwanted.Digest)
			continue
		case exists:
			d.Tags = append(d.Tags, Untag{Unwanted: unwanted})
			delete(remaining, unwanted.Tag)
		}
		roots = append(roots, unwanted.Digest)
	}
	g := newGraph(r.Contents)
	candidates := g.reach(roots, false)
	mayGo := stemsOf(candidates)
	for tag, tagged := range remaining {
		if !mayGo[subjectOf(tag)] {
			needs = append(needs, tagged)
		}
	}
	needed := g.reach(needs, true)
	maps.DeleteFunc(candidates, func(d digest.Digest, _ bool) bool { return needed[d] })

	d.Manifests = g.usersFirst(candidates)
	going := stemsOf(candidates)
	for _, tag := range slices.Sorted(maps.Keys(remaining)) {
		if going[subjectOf(tag)] {
			d.Attachments = append(d.Attachments, Untag{Unwanted: Unwanted{tag, remaining[tag]}})
		}
	}
	// A registry that deletes only by digest takes the manifest with the tag, so the tags go in that order too.
	for _, tags := range [][]Untag{d.Tags, d.Attachments} {
		for i := range tags {
			tags[i].Shared = needed[tags[i].Digest]
		}
		slices.SortStableFunc(tags, func(a, b Untag) int {
			return cmp.Compare(slices.Index(d.Manifests, a.Digest), slices.Index(d.Manifests, b.Digest))
		})
	}
	return d
}
