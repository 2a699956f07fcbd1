package plan

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
)

// signature is a name that is signed on a manifest.
type signature struct {
	subject  digest.Digest
	identity string
}

// unsign takes the names that go out of the signatures of the manifests that our other names still hold.
func (d *dropper) unsign() (steps []Step) {
	present := d.signatures()
	needed, signed := d.stayingSignatures(present)
	at := map[digest.Digest]int{}
	for _, stale := range d.going {
		for _, subject := range slices.Sorted(maps.Keys(d.graph.trees(stale.Digest))) {
			identities := filter.Where(stale.Identities, func(identity string) bool {
				s := signature{subject, identity}
				return signed[subject] && present(s) && !needed[s]
			})
			if len(identities) == 0 {
				continue
			}
			if _, begun := at[subject]; !begun {
				at[subject] = len(steps)
				steps = append(steps, Step{Action: Unsign, Digest: subject, Name: stale.Name})
			}
			step := &steps[at[subject]]
			step.Identities = append(step.Identities, identities...)
			step.After = append(step.After, stale.Tag)
		}
	}
	return steps
}

// stayingSignatures gives those that the lock's names need, and the manifests that have one and need no other. Nobody
// knows which signatures a tag needs that is not as the lock says.
func (d *dropper) stayingSignatures(present func(signature) bool) (map[signature]bool, map[digest.Digest]bool) {
	needed, signed := map[signature]bool{}, map[digest.Digest]bool{}
	unknown := d.stayingTags()
	for _, h := range d.staying() {
		if unknown[h.Tag] == h.Digest {
			delete(unknown, h.Tag)
		}
		for subject := range d.graph.trees(h.Digest) {
			for _, identity := range h.Identities {
				needed[signature{subject, identity}] = true
				signed[subject] = signed[subject] || present(signature{subject, identity})
			}
		}
	}
	for subject := range d.graph.trees(slices.Collect(maps.Values(unknown))...) {
		delete(signed, subject)
	}
	return needed, signed
}

// signatures says whether a manifest's .sig has a layer for a name.
func (d *dropper) signatures() func(signature) bool {
	type layerOf struct{ subject, layer digest.Digest }
	layers := map[layerOf]bool{}
	for tag, subject := range d.observed.Attached {
		if tag != digesttag.Of(subject, attach.Signatures) {
			continue
		}
		for _, layer := range d.observed.Graph[d.observed.Tags[tag]].Blobs {
			layers[layerOf{subject, layer}] = true
		}
	}
	return func(s signature) bool {
		return layers[layerOf{s.subject, attach.SignedNameDigest(s.identity, s.subject)}]
	}
}
