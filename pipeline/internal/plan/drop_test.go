package plan

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// named gives a digest that nicknames knows.
func named(nickname string) digest.Digest { return node(nickname).Digest }

func TestDrop(t *testing.T) {
	old, own, shared, kept := named("old"), named("own"), named("shared"), named("kept")
	signature, bundle, config := named("signature"), named("bundle"), named("config")
	sign := func(o *Observed, subject, manifest digest.Digest, identities ...string) {
		tag := digesttag.Of(subject, ".sig")
		o.Tags[tag], o.Attached[tag] = manifest, subject
		var links image.Links
		for _, identity := range identities {
			links.Blobs = append(links.Blobs, attach.SignedNameDigest(identity, subject))
		}
		o.Graph[manifest] = links
	}
	const all = "untag 1, delete old, delete own"
	for name, test := range map[string]struct {
		change func(*Wanted, *Observed)
		want   string
	}{
		"an index goes before its own child, and a shared child stays": {func(*Wanted, *Observed) {}, all},
		"signatures go after the tag, and only those of what goes": {
			func(_ *Wanted, o *Observed) { sign(o, own, signature); sign(o, shared, bundle) },
			"untag 1, untag OWN.sig, delete old, delete own, delete signature",
		},
		"the name leaves the signature of a shared child": {
			func(_ *Wanted, o *Observed) { sign(o, shared, signature, "app:1", "app:2") },
			"untag 1, unsign shared for app:1, delete old, delete own",
		},
		"unless the child would then have no name": {func(_ *Wanted, o *Observed) { sign(o, shared, signature, "app:1") }, all},
		"or a tag that the lock does not know may need it": {
			func(_ *Wanted, o *Observed) { sign(o, shared, signature, "app:1", "app:2"); o.Tags["theirs"] = kept }, all,
		},
		"a mirror that missed the name's last move": {
			func(w *Wanted, _ *Observed) { w.Drop[0].Digest, w.Drop[0].Earlier = config, []digest.Digest{old} }, all,
		},
		"a referrer goes before its subject": {
			func(_ *Wanted, o *Observed) { o.Graph[bundle] = image.Links{Subject: old} },
			"untag 1, delete bundle, delete old, delete own",
		},
		"a tag on a referrer needs its subject": {
			func(_ *Wanted, o *Observed) { o.Graph[bundle], o.Tags["sbom"] = image.Links{Subject: old}, bundle },
			"leave 1 (last tag)",
		},
		"another tag on the digest": {func(_ *Wanted, o *Observed) { o.Tags["theirs"] = old }, "untag 1 alone"},
		"a tag that is only named after it": {
			func(_ *Wanted, o *Observed) { o.Tags[digesttag.Of(old, "")] = old }, "untag 1 alone",
		},
		"another tag on a child":     {func(_ *Wanted, o *Observed) { o.Tags["arm"] = own }, "untag 1, delete old"},
		"a tag that somebody moved":  {func(_ *Wanted, o *Observed) { o.Tags["1"] = kept }, "leave 1 (owner)"},
		"a tag that is gone already": {func(_ *Wanted, o *Observed) { delete(o.Tags, "1") }, "delete old, delete own"},
		"a digest that is gone already": {
			func(_ *Wanted, o *Observed) { delete(o.Tags, "1"); o.Graph[old] = image.Links{Gone: true} }, "",
		},
		"what a killed run left": {
			func(w *Wanted, o *Observed) {
				delete(o.Tags, "1")
				o.Graph[old], w.Unfinished = image.Links{Gone: true}, []digest.Digest{own, shared}
			}, "delete own",
		},
		"a platform on the keep list": {func(w *Wanted, _ *Observed) { w.InUse.Kept[own] = true }, "leave 1 (keep list)"},
		"its config on the keep list": {
			func(w *Wanted, o *Observed) {
				w.InUse.Kept[config], o.Graph[own] = true, image.Links{Blobs: []digest.Digest{config}}
			}, "leave 1 (keep list)",
		},
		"an index with no tag above what is kept": {
			func(w *Wanted, o *Observed) { w.InUse.Kept[own] = true; delete(o.Tags, "1") }, "leave 1 (keep list)",
		},
		"a tag that images.yaml reads":  {func(w *Wanted, _ *Observed) { w.InUse.Tags["1"] = Config }, "leave 1 (config)"},
		"a digest that it reads":        {func(w *Wanted, _ *Observed) { w.InUse.Read[own] = true }, "leave 1 (last tag)"},
		"one that another tag leads to": {func(w *Wanted, _ *Observed) { w.InUse.Read[shared] = true }, all},
		"its successor is not there":    {func(_ *Wanted, o *Observed) { o.Awaited["app:1"] = "app:3" }, "leave 1 (last copy)"},
		"another name has lost its tag": {func(_ *Wanted, o *Observed) { delete(o.Tags, "2") }, "leave 1 (last tag)"},
	} {
		wanted := Wanted{
			Drop:  []Stale{{Holding: Holding{Name: "app:1", Tag: "1", Digest: old, Identities: []string{"app:1"}}}},
			Stay:  []Holding{{Name: "app:2", Tag: "2", Digest: kept, Identities: []string{"app:2"}}},
			InUse: InUse{map[string]User{}, map[digest.Digest]bool{}, map[digest.Digest]bool{}},
		}
		observed := NewObserved()
		observed.Tags = map[string]digest.Digest{"1": old, "2": kept}
		observed.Graph = image.Graph{
			old: {Children: []digest.Digest{own, shared}}, kept: {Children: []digest.Digest{shared}}, own: {}, shared: {},
		}
		test.change(&wanted, &observed)
		if got := spell(Make(wanted, observed)); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}
