package plan

import (
	"encoding/json"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// publishing is a publish of index, which a test changes before it is planned.
type publishing struct {
	source   resolve.Image
	content  Content
	signing  *config.Signing
	history  int
	read     map[digest.Digest]bool
	observed Observed
}

// holds says that the repository has a tree whole, and signed for app:1.
func (p *publishing) holds(root *image.Node) {
	p.observed.Graph.Add(root)
	p.observed.Whole[root.Digest] = true
	p.observed.Contents[root.Digest] = Content{Root: root}
	for n := range root.All() {
		p.observed.Signed[ManifestUnder{"app:1", root.Digest, n.Digest}] = true
	}
}

func (p *publishing) plan(tags ...resolve.Tag) Plan {
	p.source.Tags = tags
	fresh := lock.Entry{Digest: p.content.Root.Digest, SourceDigest: p.content.Root.Digest}
	names, _ := Advance(p.source, fresh, p.history, false)
	goal := Image{Source: upstream, Names: names, Signing: p.signing, KeepsHistory: p.history > 0}
	for _, t := range tags {
		if t.Current != "" {
			p.observed.Tags[t.Ref.Tag] = t.Current
		}
	}
	p.observed.Contents[fresh.Digest] = p.content
	wanted := goal.On(tags, mirror)[0]
	wanted.InUse.Read = p.read
	return Make(wanted, p.observed)
}

func TestServe(t *testing.T) {
	older, own := node("older"), node("own")
	previous := node("previous", child, own)
	signed := func(p *publishing) { p.signing = &config.Signing{Key: "cosign.key"} }
	madeFrom := func(original *image.Node) func(*publishing) {
		return func(p *publishing) { p.source.Parts = []resolve.Part{{Digest: original.Digest, InPlace: "app:1"}} }
	}
	behind := locked(tag("app:1", previous), index)
	behind.Locked.Expired = []digest.Digest{previous.Digest}
	onReplica := tag("app:1", nil)
	onReplica.Mirror = config.Mirror{Host: "replica.example"}
	for name, test := range map[string]struct {
		tags   []resolve.Tag
		change func(*publishing)
		want   string
	}{
		"a new tag": {[]resolve.Tag{tag("app:1", nil)}, nil, "copy index but its root, tag index as 1"},
		"a tag that the lock vouches for": {
			[]resolve.Tag{locked(tag("app:1", index), index)},
			func(p *publishing) { p.observed.Vouched[TagOf{"app:1", "1"}] = true }, "",
		},
		"a tag that is right, over content that is not whole": {[]resolve.Tag{tag("app:1", index)}, nil, "copy index"},
		"a tag that is right, whole and signed": {
			[]resolve.Tag{tag("app:1", index)}, func(p *publishing) { signed(p); p.holds(index) }, "",
		},
		"one child has lost its signature": {
			[]resolve.Tag{tag("app:1", index)},
			func(p *publishing) {
				signed(p)
				p.holds(index)
				delete(p.observed.Signed, ManifestUnder{"app:1", index.Digest, child.Digest})
			},
			"sign index [child: app:1]",
		},
		"children are signed first, for all names, and before any tag": {
			[]resolve.Tag{tag("app:2", nil), tag("app:1", nil)},
			func(p *publishing) { signed(p); p.content.Repair = json.RawMessage("{}") },
			"copy index, sign index [child: app:1 app:2] [index: app:1 app:2 +repair], tag index as 2, tag index as 1",
		},
		"a replica is signed for the first mirror's name too": {
			[]resolve.Tag{onReplica}, func(p *publishing) { signed(p); p.content.Root = child },
			"copy child, sign child [child: replica.example/app:1 app:1], tag child as 1",
		},
		"an unsigned mirror still carries attachments": {
			[]resolve.Tag{tag("app:1", nil)},
			func(p *publishing) { p.content.Carried = attach.BySubject{child.Digest: {{}}} },
			"copy index, sign index [child:  +carried], tag index as 1",
		},
		"a stranger's tag that may not move is not signed": {[]resolve.Tag{fixed(tag("app:1", other))}, signed, ""},
		"our own stays signed": {
			[]resolve.Tag{locked(fixed(tag("app:1", other)), other)},
			func(p *publishing) { signed(p); p.holds(other); clear(p.observed.Signed) }, "sign other [other: app:1]",
		},
		"the history has its tag before the name moves": {
			[]resolve.Tag{locked(tag("app:1", previous), previous)}, func(p *publishing) { p.holds(previous) },
			"copy index but its root, tag previous as history-1-PREVIOUS, tag index as 1",
		},
		"a history that the mirror has missed comes from another": {
			[]resolve.Tag{locked(tag("app:1", index), index, older)},
			func(p *publishing) { p.holds(index); p.observed.Contents[older.Digest] = Content{Root: older} },
			"copy older but its root, tag older as history-1-OLDER",
		},
		"a history that nobody has stops nothing": {
			[]resolve.Tag{locked(tag("app:1", nil), index, older)}, nil, "copy index but its root, tag index as 1, lack older",
		},
		"a mirror that has missed more moves than the history keeps what it served": {
			[]resolve.Tag{behind}, func(p *publishing) { p.holds(previous) },
			"copy index but its root, tag previous as history-1-PREVIOUS, tag index as 1",
		},
		"with no history the old digest is released, but for what the new one shares": {
			[]resolve.Tag{locked(tag("app:1", previous), previous)}, func(p *publishing) { p.history = 0; p.holds(previous) },
			"copy index but its root, tag index as 1, release previous (no-history), release own (no-history)",
		},
		"unless images.yaml reads a part of it": {
			[]resolve.Tag{locked(tag("app:1", previous), previous)},
			func(p *publishing) {
				p.history = 0
				p.holds(previous)
				p.read = map[digest.Digest]bool{own.Digest: true}
			},
			"copy index but its root, tag previous as history-1-PREVIOUS, tag index as 1",
		},
		"with no lock": {
			[]resolve.Tag{tag("app:1", other)}, nil, "copy index but its root, tag index as 1, release other (not-locked)",
		},
		"somebody else had moved it": {
			[]resolve.Tag{locked(tag("app:1", other), index)}, func(p *publishing) { p.holds(index) },
			"tag index as 1, release other (foreign)",
		},
		"the old digest is past saving": {
			[]resolve.Tag{locked(tag("app:1", other), other)}, func(p *publishing) { p.observed.Damaged[other.Digest] = true },
			"copy index but its root, tag index as 1, release other (damaged), lack other",
		},
		"a repair in place keeps its original": {
			[]resolve.Tag{tag("app:1", other)}, madeFrom(other),
			"copy index but its root, tag other as 1-original, tag index as 1",
		},
		"and the original before that": {
			[]resolve.Tag{tag("app:1", other)},
			func(p *publishing) { madeFrom(other)(p); p.observed.Tags["1-original"] = older.Digest },
			"copy index but its root, tag older as 1-original-OLDER, tag other as 1-original, tag index as 1",
		},
		"and sets its owner's unseen push aside": {
			[]resolve.Tag{tag("app:1", other)}, madeFrom(child),
			"copy index but its root, tag other as 1-original-OTHER, tag index as 1",
		},
		"but not its own earlier repair": {
			[]resolve.Tag{locked(tag("app:1", other), other)}, func(p *publishing) { madeFrom(child)(p); p.history = 0 },
			"copy index but its root, tag index as 1, release other (no-history)",
		},
	} {
		p := &publishing{source: withTags(), content: Content{Root: index}, history: 1, observed: NewObserved()}
		if test.change != nil {
			test.change(p)
		}
		if got := spell(p.plan(test.tags...)); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}
