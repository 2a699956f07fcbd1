package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// addOriginals gives a name those of its entry and of its history.
func (s *Served) addOriginals(entry lock.Entry) {
	tag := s.Found.Original()
	holding := func(in string, of lock.Entry) Holding {
		return Holding{
			Name: tag.Name, Tag: in, Digest: of.OriginalDigest(), Unsigned: true, ForeignLayers: of.ForeignLayers,
		}
	}
	for _, earlier := range entry.KeptWithOriginals() {
		s.History = append(s.History, holding(resolve.HistoryTag(tag.Ref.Tag, earlier.OriginalDigest()), earlier))
	}
	if entry.OriginalDigest() != "" {
		s.Beside = holding(tag.Ref.Tag, entry)
	}
}

// keepOriginal comes after the name's history, which has the tag for the original that is left.
func (s *server) keepOriginal(name Served) {
	h := name.Beside
	if h.Digest == "" || s.isVouched(h) {
		return
	}
	if _, available := s.observed.Contents[h.Digest]; !available {
		s.Unavailable = append(s.Unavailable, h)
		return
	}
	old := s.tags[h.Tag]
	if old != "" && old != h.Digest {
		s.moveOriginalOff(name, old)
	}
	if old != h.Digest {
		s.note("Upstream's own image is kept as %s.", h.Tag)
	}
	s.hold(&s.Keep, h, false)
}

// moveOriginalOff is moveOff for the tag of a name's original.
func (s *server) moveOriginalOff(name Served, old digest.Digest) {
	tag, locked := name.Beside.Tag, name.Found.Locked
	release := func(reason Reason) {
		s.movedOff = append(s.movedOff, Release{Digest: old, Name: name.Name, Reason: reason})
	}
	switch {
	case s.observed.Damaged[old]:
		release(Damaged)
	case slices.ContainsFunc(name.History, func(h Holding) bool { return h.Digest == old }):
	case locked.HadOriginal(old) && name.KeepsHistory, s.leadsToWhatIsRead(old):
		s.setAside(name, old, resolve.HistoryTag(tag, old))
	case locked.HadOriginal(old):
		release(NoHistory)
	case !name.Found.InLock() && name.Found.Current != "":
		release(NotLocked)
	default: // it may be the only copy of what was once repaired in place
		s.setAside(name, old, SetAsideTag(tag, old))
	}
}

// OriginalError is for an original that cannot be had whole.
func OriginalError(err error) error {
	return fmt.Errorf("keeping upstream's own image (`originals: false` on the image turns this off): %w", err)
}

// LeftBehind counts upstream's attachments on the digests that are not published, and the attestations that its
// index has for those. It gives "" if there are none.
func LeftBehind(source *image.Node, found attach.BySubject, published []*image.Node) string {
	isPublished := map[digest.Digest]bool{}
	for _, n := range published {
		isPublished[n.Digest] = true
	}
	counts := map[attach.Kind]int{}
	for _, d := range filter.Distinct(filter.Map(slices.Collect(source.All()), (*image.Node).KnownDigest)) {
		for _, a := range found[d] {
			if kind, count := a.Holds(); !isPublished[d] && !a.Lost {
				counts[kind] += count
			}
		}
	}
	var parts []string
	for _, kind := range attach.Kinds {
		if counts[kind] > 0 {
			parts = append(parts, text.Plural(counts[kind], string(kind)))
		}
	}
	isLeft := func(n *image.Node) bool { return n.IsAttestation() && !isPublished[n.KnownDigest()] }
	if entries := len(filter.Where(source.Leaves(), isLeft)); entries > 0 {
		parts = append(parts, text.Plural(entries, "attestation manifest")+" of the index")
	}
	return strings.Join(parts, ", ")
}
