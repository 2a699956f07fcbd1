package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// server adds to a plan the steps that serve names.
type server struct {
	*Plan
	observed Observed
	inUse    InUse
	// tags are the repository's after the steps so far.
	tags map[string]digest.Digest
	// movedOff has the digests that tags have left for good.
	movedOff []Release
}

func (p *Plan) serve(wanted Wanted, observed Observed) {
	if len(wanted.Serve) == 0 {
		return
	}
	s := &server{Plan: p, observed: observed, inUse: wanted.InUse, tags: maps.Clone(observed.Tags)}
	for _, name := range wanted.Serve {
		s.add(name)
	}
	// Signatures come before the tags that they are for.
	rank := map[Action]int{Sign: 1, SetTag: 2}
	for _, steps := range [][]Step{p.Keep, p.Serve} {
		slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(rank[a.Action], rank[b.Action]) })
	}
	for i, step := range p.Copy {
		later := filter.Where(slices.Concat(p.Keep, p.Serve), func(s Step) bool { return s.Digest == step.Digest })
		signed := slices.ContainsFunc(later, func(s Step) bool { return s.Action == Sign })
		p.Copy[i].RootByTag = len(later) > 0 && !signed
	}
	s.release()
}

func (s *server) add(name Served) {
	state := name.State()
	_, available := s.observed.Contents[name.Digest]
	if state != Held && !available && !s.isVouched(name.Holding) {
		s.Unavailable = append(s.Unavailable, name.Holding)
		return
	}
	s.Names = append(s.Names, Tag{Tag: name.Found, State: state, To: name.Digest})
	if state == Held {
		s.note("%s stays at %s, because overwrite is false.", name.Name, name.Found.Current)
		return
	}
	for _, earlier := range name.History {
		s.keepEarlier(earlier.Among(s.observed.Tags))
	}
	s.keepOriginal(name)
	if state == Moved {
		s.moveOff(name)
	}
	s.hold(&s.Serve, name.Holding, name.InPlace || !name.Found.Overwrite)
}

func (s *server) isVouched(h Holding) bool { return s.observed.Vouched[TagOf{h.Name, h.Tag}] }

func (s *server) keepEarlier(h Holding) {
	_, available := s.observed.Contents[h.Digest]
	switch current := s.tags[h.Tag]; {
	case s.isVouched(h):
		return
	case !available:
		s.Unavailable = append(s.Unavailable, h)
		return
	case current == h.Digest && !s.observed.Whole[h.Digest]:
		s.note("The history of %s has lost part of %s, which is restored.", h.Name, h.Digest)
	case current != h.Digest:
		s.note("The tag %s keeps %s.", h.Tag, h.Digest)
		s.movedOff = append(s.movedOff, Release{Digest: current, Name: h.Name, Reason: Foreign})
	}
	s.hold(&s.Keep, h, false)
}

// hold adds the steps that make a tag hold its digest, whole and signed.
func (s *server) hold(steps *[]Step, h Holding, recheck bool) {
	if s.isVouched(h) {
		return
	}
	content := s.observed.Contents[h.Digest]
	copied := slices.ContainsFunc(s.Copy, func(step Step) bool { return step.Digest == h.Digest })
	if !s.observed.Whole[h.Digest] && !copied {
		s.Copy = append(s.Copy, Step{Action: Copy, Digest: h.Digest, Name: h.Name, Tree: content.Root})
	}
	if s.observed.MayLackAttachments[h.Digest] {
		s.note("On %s, %s may lack attachments that only a mirror which cannot be read has.", s.Repository, h.Digest)
	}
	s.sign(steps, h, content)
	root := &image.Node{Manifest: content.Root.Manifest}
	s.setTag(steps, Step{Name: h.Name, Tag: h.Tag, Digest: h.Digest, Root: root, Recheck: recheck})
}

func (s *server) setTag(steps *[]Step, step Step) {
	step.Action = SetTag
	step.From = s.tags[step.Tag]
	step.Recheck = step.Recheck || step.From != ""
	if step.From != step.Digest {
		*steps = append(*steps, step)
		s.tags[step.Tag] = step.Digest
	}
}

// sign gives the names of one digest one step.
func (s *server) sign(steps *[]Step, h Holding, content Content) {
	for n := range content.Root.All() {
		carried := content.Carried[n.Digest]
		if s.observed.Signed[h.Under(n.Digest)] || len(h.Identities)+len(carried) == 0 {
			continue
		}
		a := attachmentOn(steps, h, n)
		a.Own = filter.SortedSet(a.Own, h.Identities)
		a.Also = filter.SortedSet(a.Also, h.Also)
		a.Identities = filter.AppendNew(slices.Clone(a.Own), a.Also...)
		a.Carry = carried
		if n == content.Root && content.Repair != nil {
			a.Repairs = []json.RawMessage{content.Repair}
		}
	}
}

// attachmentOn finds or adds the part of a digest's Sign step that is about one of its manifests.
func attachmentOn(steps *[]Step, h Holding, n *image.Node) *Attachment {
	at := slices.IndexFunc(*steps, func(step Step) bool { return step.Action == Sign && step.Digest == h.Digest })
	if at < 0 {
		at = len(*steps)
		*steps = append(*steps, Step{Action: Sign, Digest: h.Digest, Name: h.Name})
	}
	step := &(*steps)[at]
	at = slices.IndexFunc(step.Attach, func(a Attachment) bool { return a.Subject.Digest == n.Digest })
	if at < 0 {
		at = len(step.Attach)
		step.Attach = append(step.Attach, Attachment{Subject: n.Descriptor()})
	}
	return &step.Attach[at]
}

// moveOff gives another tag to the digest that a name leaves, or else releases it.
func (s *server) moveOff(name Served) {
	old, locked := name.Found.Current, name.Found.Locked
	original := name.Tag + resolve.OriginalSuffix
	inHistory := slices.ContainsFunc(name.History, func(h Holding) bool { return h.Digest == old })
	isOurRepair := old == locked.Digest && old != locked.SourceDigest
	release := func(reason Reason) {
		s.movedOff = append(s.movedOff, Release{Digest: old, Name: name.Name, Reason: reason})
	}
	switch {
	case name.InPlace && old == name.Original:
		if earlier := s.tags[original]; earlier != "" && earlier != old {
			s.setAside(name, earlier, SetAsideTag(original, earlier))
		}
		s.setAside(name, old, original)
	case inHistory && !s.observed.Damaged[old]:
	case name.InPlace && !isOurRepair:
		s.setAside(name, old, SetAsideTag(original, old))
	case s.observed.Damaged[old]:
		release(Damaged)
	case name.KeepsHistory && slices.Contains(name.Expired, old), s.leadsToWhatIsRead(old):
		s.setAside(name, old, resolve.HistoryTag(name.Tag, old))
	case !name.Found.InLock():
		release(NotLocked)
	case old == locked.Digest || locked.Had(old):
		release(NoHistory)
	default:
		release(Foreign)
	}
}

// setAside gives one more tag to a digest that a tag holds. Its signatures stay as they are.
func (s *server) setAside(name Served, d digest.Digest, tag string) {
	if s.tags[tag] != d {
		s.note("%s is kept as %s.", d, tag)
	}
	s.setTag(&s.Keep, Step{Name: name.Name, Tag: tag, Digest: d})
}

// SetAsideTag names the tag for a digest that makes way for another.
func SetAsideTag(tag string, d digest.Digest) string {
	const room = 128 - len("-") - 12
	return tag[:min(len(tag), room)] + "-" + d.Encoded()[:12]
}

func (s *server) leadsToWhatIsRead(root digest.Digest) bool {
	for d := range newGraph(s.observed).reach([]digest.Digest{root}) {
		if s.inUse.Read[d] {
			return true
		}
	}
	return false
}

// release lists what is under the digests that tags have left, unless another tag leads to it.
func (s *server) release() {
	g := newGraph(s.observed)
	tagged := slices.Collect(maps.Values(s.tags))
	for _, step := range s.Copy {
		for n := range step.Tree.All() {
			tagged = append(tagged, n.Digest)
		}
	}
	s.Released = g.released(s.movedOff, g.reach(tagged))
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}
