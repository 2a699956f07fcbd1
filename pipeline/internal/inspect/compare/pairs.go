package compare

import (
	"cmp"
	"slices"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/platforms"
)

// pair is two images to compare. One is nil for a platform that only one side has.
type pair struct {
	old, new *image.Node
	// added means that the new platform was made from the old one, which has its own pair.
	added bool
}

// pairUp matches images, in the order of the new ones. Layers count for more than labels, which a repair changes. With
// alone, there is one image on each side.
func pairUp(olds, news []*image.Node, alone bool) []pair {
	pairs := make([]pair, len(news))
	left := slices.Clone(olds)
	for _, matches := range []func(a, b *image.Node) bool{
		func(a, b *image.Node) bool { return sameLabel(a, b) && a.KnownDigest() == b.KnownDigest() },
		func(a, b *image.Node) bool { return sameLabel(a, b) && sameLayers(a, b) },
		func(a, b *image.Node) bool { return a.KnownDigest() == b.KnownDigest() || sameLayers(a, b) },
		sameLabel,
		liesUnder,
		func(a, b *image.Node) bool { return alone || sameMachine(a, b) },
	} {
		for i, n := range news {
			pairs[i].new = n
			if pairs[i].old != nil {
				continue
			}
			if at := slices.IndexFunc(left, func(o *image.Node) bool { return matches(o, n) }); at >= 0 {
				pairs[i].old = left[at]
				left = slices.Delete(left, at, at+1)
			}
		}
	}
	for i, p := range pairs {
		if p.old != nil {
			continue
		}
		if at := slices.IndexFunc(olds, func(o *image.Node) bool { return liesUnder(o, p.new) }); at >= 0 {
			pairs[i].old, pairs[i].added = olds[at], true
		}
	}
	for _, o := range left {
		pairs = append(pairs, pair{old: o})
	}
	return pairs
}

func sameLabel(a, b *image.Node) bool { return a.Platform().Normal() == b.Platform().Normal() }

// sameMachine leaves out the variant and the version of the operating system.
func sameMachine(a, b *image.Node) bool {
	x, y := a.Platform().Normal(), b.Platform().Normal()
	return x.OS == y.OS && x.Architecture == y.Architecture
}

func sameLayers(a, b *image.Node) bool { return len(a.Layers) == len(b.Layers) && liesUnder(a, b) }

// liesUnder reports whether all of one image's layers are the lowest of another's.
func liesUnder(a, b *image.Node) bool {
	if len(a.Layers) == 0 || len(a.Layers) > len(b.Layers) {
		return false
	}
	for i := range a.Layers {
		if !layerAt(a, i).sameContent(layerAt(b, i)) {
			return false
		}
	}
	return true
}

func (p pair) isFor(wanted platforms.Platform) bool {
	return p.new != nil && p.new.Platform().Is(wanted) || p.old != nil && !p.added && p.old.Platform().Is(wanted)
}

// differs reports whether there are two images, and something to say of them.
func (p pair) differs() bool {
	return p.old != nil && p.new != nil &&
		(p.old.KnownDigest() != p.new.KnownDigest() || len(entryFields(p.old, p.new)) > 0)
}

// describe gives what is known without a look inside.
func (p pair) describe() Platform {
	result := Platform{Platform: label(cmp.Or(p.new, p.old)), Change: Same}
	if p.old != nil {
		result.OldDigest = p.old.KnownDigest()
	}
	if p.new != nil {
		result.NewDigest = p.new.KnownDigest()
	}
	if p.old != nil && label(p.old) != result.Platform {
		result.OldPlatform = label(p.old)
	}
	switch {
	case p.new == nil:
		result.Change = Removed
	case p.old == nil, p.added:
		result.Change = Added
	case p.differs():
		result.Change = Changed
	}
	return result
}

func label(n *image.Node) string {
	if n.Platform() == (platforms.Platform{}) {
		return "no platform"
	}
	return n.Platform().String()
}
