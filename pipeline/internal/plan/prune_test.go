package plan

import (
	_ "crypto/sha512"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// named gives a digest that nicknames knows.
func named(nickname string) digest.Digest { return node(nickname).Digest }

func spell(d Deletion) string {
	var words []string
	for _, tag := range append(d.Tags, d.Attachments...) {
		word := "-" + tag.Tag
		if subject := subjectOf(tag.Tag); subject != "" {
			word = "-sig(" + nicknames[digest.Digest(strings.Replace(subject, "-", ":", 1))] + ")"
		}
		if tag.Shared {
			word += "(shared)"
		}
		words = append(words, word)
	}
	for _, manifest := range d.Manifests {
		words = append(words, nicknames[manifest])
	}
	for _, tag := range d.Foreign {
		words = append(words, "foreign:"+tag)
	}
	return strings.Join(words, " ")
}

func TestPrune(t *testing.T) {
	old, own, shared, kept := named("old"), named("own"), named("shared"), named("kept")
	signature, bundle := named("signature"), named("bundle")
	sig := func(d digest.Digest) string { return "sha256-" + d.Encoded() + ".sig" }
	for name, test := range map[string]struct {
		change func(r *PruneRequest)
		want   string
	}{
		"an index goes before its own child, and a shared child stays": {
			func(*PruneRequest) {}, "-1 old own",
		},
		"signatures go after the tag, and only those of what goes": {
			func(r *PruneRequest) { r.Contents.Tags[sig(own)], r.Contents.Tags[sig(shared)] = signature, bundle },
			"-1 -sig(own) old own signature",
		},
		"a referrer goes before its subject": {
			func(r *PruneRequest) { r.Contents.Graph[bundle] = image.Links{Subject: old} }, "-1 bundle old own",
		},
		"a tag on a referrer needs its subject": {
			func(r *PruneRequest) {
				r.Contents.Graph[bundle] = image.Links{Subject: old}
				r.Contents.Tags["sbom"] = bundle
			}, "-1(shared)",
		},
		"another tag on the digest":  {func(r *PruneRequest) { r.Contents.Tags["theirs"] = old }, "-1(shared)"},
		"another tag on a child":     {func(r *PruneRequest) { r.Contents.Tags["arm"] = own }, "-1 old"},
		"a spared digest":            {func(r *PruneRequest) { r.Spared = []digest.Digest{old} }, "-1(shared)"},
		"a tag that somebody moved":  {func(r *PruneRequest) { r.Contents.Tags["1"] = kept }, "foreign:1"},
		"a tag that is gone already": {func(r *PruneRequest) { delete(r.Contents.Tags, "1") }, "old own"},
		"what a killed run left": {
			func(r *PruneRequest) {
				r.Unwanted, r.Unfinished = nil, []digest.Digest{own, shared}
				delete(r.Contents.Tags, "1")
			}, "own",
		},
	} {
		request := PruneRequest{Unwanted: []Unwanted{{"1", old}}, Contents: resolve.Contents{
			Tags:  map[string]digest.Digest{"1": old, "2": kept},
			Graph: image.Graph{old: {Children: []digest.Digest{own, shared}}, kept: {Children: []digest.Digest{shared}}},
		}}
		test.change(&request)
		if got := spell(Prune(request)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestTheSignatureOfALongerDigestGoesWithIt(t *testing.T) {
	old, signature := digest.SHA512.FromString("old"), named("signature")
	sig := "sha512-" + old.Encoded()[:64] + ".sig"
	d := Prune(PruneRequest{Unwanted: []Unwanted{{"1", old}}, Contents: resolve.Contents{
		Tags: map[string]digest.Digest{"1": old, sig: signature, strings.TrimSuffix(sig, ".sig") + "-theirs": named("kept")},
	}})
	if len(d.Attachments) != 1 || d.Attachments[0].Tag != sig || len(d.Manifests) != 2 {
		t.Errorf("got %+v", d)
	}
}
