package guard

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

var (
	old, own, shared, kept = digest.FromString("old"), digest.FromString("own"), digest.FromString("shared"), digest.FromString("kept")
	fresh, signatures      = digest.FromString("fresh"), digest.FromString("signatures")
	ownSignature           = digesttag.Of(own, ".sig")
)

// situation is a plan that is sound, until a test changes it or the facts.
type situation struct {
	wanted   plan.Wanted
	observed plan.Observed
	plan     plan.Plan
}

// newSituation has the tags 1 and 2 on two indexes that share a child. The other child of 1 is signed.
func newSituation() *situation {
	s := &situation{observed: plan.NewObserved()}
	s.wanted.InUse = plan.InUse{Tags: map[string]plan.User{}, Kept: map[digest.Digest]bool{}, Read: map[digest.Digest]bool{}}
	s.observed.Tags = map[string]digest.Digest{"1": old, "2": kept, ownSignature: signatures}
	s.observed.Attached[ownSignature] = own
	s.observed.Graph = image.Graph{
		old: {Children: []digest.Digest{own, shared}}, kept: {Children: []digest.Digest{shared}},
		own: {}, shared: {}, signatures: {},
	}
	s.release(old, own, signatures)
	return s
}

func (s *situation) release(digests ...digest.Digest) {
	for _, d := range digests {
		s.plan.Released = append(s.plan.Released, plan.Release{Digest: d})
	}
}

// pruning takes the tag 1 away.
func pruning() *situation {
	s := newSituation()
	s.wanted.Drop = []plan.Stale{{Holding: plan.Holding{Name: "app:1", Tag: "1", Digest: old, Identities: []string{"app:1"}}}}
	s.wanted.Stay = []plan.Holding{{Name: "app:2", Tag: "2", Digest: kept, Identities: []string{"app:2"}}}
	s.plan.Drop = []plan.Step{
		{Action: plan.Untag, Tag: "1", Digest: old}, {Action: plan.Untag, Tag: ownSignature, Digest: signatures},
		{Action: plan.Delete, Digest: old}, {Action: plan.Delete, Digest: own}, {Action: plan.Delete, Digest: signatures},
		{Action: plan.Unsign, Digest: shared, Identities: []string{"app:1"}},
	}
	return s
}

// moving moves the tag 1, which has no history.
func moving() *situation {
	s := newSituation()
	s.wanted.Serve = []plan.Served{{
		Holding: plan.Holding{Name: "app:1", Tag: "1", Digest: fresh, Identities: []string{"app:1"}},
		Found:   resolve.Tag{Current: old, Overwrite: true, Locked: lock.Entry{Digest: old}},
	}}
	tree := &image.Node{Manifest: store.Manifest{Digest: fresh}}
	s.plan.Copy = []plan.Step{{Action: plan.Copy, Digest: fresh, Tree: tree}}
	s.plan.Serve = []plan.Step{
		{Action: plan.Sign, Digest: fresh, Attach: []plan.Attachment{{Subject: tree.Descriptor(), Own: []string{"app:1"}}}},
		{Action: plan.SetTag, Tag: "1", Digest: fresh},
	}
	return s
}

func (s *situation) name() *plan.Served { return &s.wanted.Serve[0] }

func TestSoundPlansPass(t *testing.T) {
	keeping := moving()
	keeping.name().KeepsHistory = true
	keeping.name().History = []plan.Holding{{Name: "app:1", Tag: "history", Digest: old}}
	keeping.observed.Whole[old] = true
	keeping.plan.Keep, keeping.plan.Released = []plan.Step{{Action: plan.SetTag, Tag: "history", Digest: old}}, nil
	for name, s := range map[string]*situation{"pruning": pruning(), "moving": moving(), "keeping": keeping} {
		if err := Check(s.wanted, s.observed, s.plan); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEachKindOfLossIsRefused(t *testing.T) {
	for name, test := range map[string]struct {
		sound  func() *situation
		change func(*situation)
		reason string
	}{
		"its owner's newest push is overwritten": {moving, func(s *situation) {
			s.name().InPlace, s.name().Found.Locked.Digest = true, kept
		}, "nothing allows"},
		"though it has lost a layer": {moving, func(s *situation) {
			s.name().InPlace, s.name().Found.Locked.Digest, s.observed.Damaged[old] = true, kept, true
		}, "nothing allows"},
		"the source of a repair in place is overwritten": {moving, func(s *situation) {
			s.name().InPlace, s.name().Original = true, old
		}, "nothing allows"},
		"the history is skipped": {moving, func(s *situation) { s.name().KeepsHistory = true }, "nothing allows"},
		"a mirror that is behind loses what it served": {moving, func(s *situation) {
			s.name().KeepsHistory, s.name().Found.Locked.Digest, s.name().Expired = true, fresh, []digest.Digest{old}
		}, "nothing allows"},
		"a digest is lost and not released": {moving, func(s *situation) { s.plan.Released = s.plan.Released[:1] }, "would lose"},
		"the history is tagged too late": {moving, func(s *situation) {
			s.plan.Released = nil
			s.plan.Serve = append(s.plan.Serve, plan.Step{Action: plan.SetTag, Tag: "history", Digest: old})
		}, "would lose"},
		"a name moves off what images.yaml reads": {moving, func(s *situation) { s.wanted.InUse.Read[own] = true }, "images.yaml reads"},
		"a tag comes before its content":          {moving, func(s *situation) { s.plan.Copy = nil }, "before it is whole"},
		"a tag comes before its signature":        {moving, func(s *situation) { slices.Reverse(s.plan.Serve) }, "before it is signed"},
		"a tag gets another digest":               {moving, func(s *situation) { s.plan.Serve[1].Digest = kept }, "in place of"},
		"overwrite is false":                      {moving, func(s *situation) { s.name().Found.Overwrite = false }, "may not be overwritten"},

		"somebody's tag is taken for an attachment": {pruning, func(s *situation) { clear(s.observed.Attached) }, "nothing allows"},
		"somebody's tag is deleted": {pruning, func(s *situation) {
			s.observed.Tags["theirs"] = old
			s.plan.Drop = slices.Insert(s.plan.Drop, 0, plan.Step{Action: plan.Untag, Tag: "theirs", Digest: old})
		}, "does not list"},
		"a tag that somebody moved is deleted":    {pruning, func(s *situation) { s.wanted.Drop[0].Digest = fresh }, "nothing allows"},
		"a digest goes with somebody's tag on it": {pruning, func(s *situation) { s.observed.Tags["theirs"] = old }, "still needed"},
		"a child of a manifest of unknown kind goes": {pruning, func(s *situation) {
			s.observed.Tags["unknown"], s.observed.Graph[fresh] = fresh, image.Links{Children: []digest.Digest{own}}
		}, "which stays"},
		"an index above a kept platform goes": {pruning, func(s *situation) {
			s.wanted.InUse.Kept[own] = true
			delete(s.observed.Tags, "1")
			s.plan.Drop, s.plan.Released = s.plan.Drop[2:3], s.plan.Released[:1]
		}, "keep list"},
		"a tag that images.yaml reads goes":    {pruning, func(s *situation) { s.wanted.InUse.Tags["1"] = plan.Config }, "in use"},
		"a digest that images.yaml reads goes": {pruning, func(s *situation) { s.wanted.InUse.Read[old] = true }, "images.yaml reads"},
		"the last copy goes":                   {pruning, func(s *situation) { s.observed.Awaited["app:1"] = "app:3" }, "last copy"},
		"a tag goes that another name, or another mirror's, has too": {pruning, func(s *situation) {
			s.wanted.Stay = append(s.wanted.Stay, plan.Holding{Name: "other:1", Tag: "1", Digest: fresh})
		}, "in use"},
		"a history's digest goes": {pruning, func(s *situation) {
			s.wanted.Stay = append(s.wanted.Stay, plan.Holding{Name: "app:2", Tag: "history", Digest: old})
		}, "still needs"},
		"a shared child goes": {pruning, func(s *situation) {
			s.wanted.Stay = nil
			s.release(shared)
			s.plan.Drop[5] = plan.Step{Action: plan.Delete, Digest: shared}
		}, "a tag needs"},
		"a signature goes before its image":             {pruning, func(s *situation) { slices.Reverse(s.plan.Drop[:2]) }, "which stays"},
		"a manifest goes before its tag":                {pruning, func(s *situation) { slices.Reverse(s.plan.Drop[:3]) }, "a tag needs"},
		"a tag that the lock does not know is unsigned": {pruning, func(s *situation) { s.wanted.Stay = nil }, "does not know"},
		"a name that stays is unsigned":                 {pruning, func(s *situation) { s.plan.Drop[5].Identities = []string{"app:2"} }, "unsigned"},
	} {
		s := test.sound()
		test.change(s)
		if err := Check(s.wanted, s.observed, s.plan); err == nil || !strings.Contains(err.Error(), test.reason) {
			t.Errorf("%s: got %v, want %q", name, err, test.reason)
		}
	}
}
