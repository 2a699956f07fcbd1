package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// Left is a stale tag that stays, or a stale digest that has no tag.
type Left struct {
	Holding
	For User
}

// dropper adds to a plan the steps that take stale tags away, and whatever under them nothing else needs.
type dropper struct {
	*Plan
	wanted   Wanted
	observed Observed
	graph    graph
	// going are the stale tags that nobody needs, whether they still exist or not.
	going []Stale
	// movedAway has the digests from which somebody else has moved a name. Those are left as they are.
	movedAway map[digestOf]bool
}

// digestOf is a digest that a name has had.
type digestOf struct {
	name   string
	digest digest.Digest
}

func (p *Plan) drop(wanted Wanted, observed Observed) {
	if len(wanted.Drop) == 0 {
		return
	}
	d := &dropper{Plan: p, wanted: wanted, observed: observed, graph: newGraph(observed)}
	d.movedAway = map[digestOf]bool{}
	for _, stale := range wanted.Drop {
		current, exists := observed.Tags[stale.Tag]
		if stale.IfHeld && current != stale.Digest {
			continue
		}
		if slices.Contains(stale.Earlier, current) {
			stale.Digest = current
		}
		d.going = append(d.going, stale)
		if exists && current != stale.Digest {
			d.movedAway[digestOf{stale.Name, stale.Digest}] = true
		}
	}
	kept := d.graph.above(func(manifest digest.Digest, links image.Links) bool {
		// A container's status may name its image by the config.
		isKept := func(blob digest.Digest) bool { return wanted.InUse.Kept[blob] }
		return isKept(manifest) || slices.ContainsFunc(links.Blobs, isKept)
	})
	d.leave(func(stale Stale) User { return d.userOf(stale, kept) })
	// A tag also stays if it is the last that leads to something which is needed.
	tagged, needed := d.needs(kept)
	last := d.graph.above(func(manifest digest.Digest, _ image.Links) bool {
		return needed[manifest] && !tagged[manifest]
	})
	d.leave(func(stale Stale) User {
		if last[stale.Digest] {
			return LastTag
		}
		return 0
	})
	maps.Copy(kept, last)
	_, needed = d.needs(kept)
	p.Released = d.graph.released(d.roots(), needed)
	d.addSteps(needed)
}

// leave takes out of the going tags those for which userOf finds a user.
func (d *dropper) leave(userOf func(Stale) User) {
	var going []Stale
	for _, stale := range d.going {
		if user := userOf(stale); user != 0 {
			d.Left = append(d.Left, Left{stale.Holding, user})
		} else {
			going = append(going, stale)
		}
	}
	d.going = going
}

func (d *dropper) userOf(stale Stale, kept map[digest.Digest]bool) User {
	current, exists := d.observed.Tags[stale.Tag]
	// A lock from before in-place was recorded leaves only the original's tag to tell.
	_, inPlace := d.observed.Tags[stale.Tag+resolve.OriginalSuffix]
	inPlace = inPlace && !stale.HasOriginal
	switch user := d.wanted.InUse.Tags[stale.Tag]; {
	case !exists && !d.graph.has(stale.Digest):
		return 0
	case user != 0:
		return user
	case exists && (current != stale.Digest || inPlace):
		return Owner
	case !exists && d.movedAway[digestOf{stale.Name, stale.Digest}]:
		return Owner
	case kept[stale.Digest]:
		return KeepList
	case d.observed.Awaited[stale.Name] != "":
		return LastCopy
	}
	return 0
}

// roots are the digests from which deleting starts.
func (d *dropper) roots() (roots []Release) {
	for _, stale := range d.going {
		roots = append(roots, Release{Digest: stale.Digest, Name: stale.Name, Reason: stale.Reason})
	}
	// The lock has one list for all mirrors, so it may name what is left alone on this one.
	var moved []digest.Digest
	for from := range d.movedAway {
		moved = append(moved, from.digest)
	}
	leftAlone := d.graph.reach(moved)
	first := d.wanted.Drop[0]
	for _, manifest := range d.wanted.Unfinished {
		if !leftAlone[manifest] {
			roots = append(roots, Release{Digest: manifest, Name: first.Name, Reason: first.Reason})
		}
	}
	return roots
}

// needs gives what the tags that stay lead to, and all that is needed, with a tag or without.
func (d *dropper) needs(kept map[digest.Digest]bool) (tagged, needed map[digest.Digest]bool) {
	var roots, images, attachments []digest.Digest
	for _, root := range d.roots() {
		roots = append(roots, root.Digest)
	}
	mayGo := d.graph.reach(roots)
	for tag, held := range d.stayingTags() {
		if subject, attached := d.observed.Attached[tag]; !attached {
			images = append(images, held)
		} else if !mayGo[subject] {
			attachments = append(attachments, held)
		}
	}
	tagged = d.graph.reach(slices.Concat(images, attachments))
	spared := slices.Concat(slices.Collect(maps.Keys(kept)), slices.Collect(maps.Keys(d.wanted.InUse.Read)))
	for _, h := range d.staying() {
		spared = append(spared, h.Digest)
	}
	needed = d.graph.reachWithSubjects(slices.Concat(images, spared))
	maps.Copy(needed, tagged)
	return tagged, needed
}

// stayingTags are all that are not going, whoever made them.
func (d *dropper) stayingTags() map[string]digest.Digest {
	staying := maps.Clone(d.observed.Tags)
	for _, stale := range d.going {
		delete(staying, stale.Tag)
	}
	return staying
}

// staying lists what the lock's names go on holding, or should.
func (d *dropper) staying() []Holding {
	all := slices.Clone(d.wanted.Stay)
	for _, left := range d.Left {
		if left.For != Owner || d.observed.Tags[left.Tag] == left.Digest {
			all = append(all, left.Holding)
		}
	}
	return all
}

// addSteps deletes in an order at every point of which each tag that is still there is whole and signed.
func (d *dropper) addSteps(needed map[digest.Digest]bool) {
	manifests := d.graph.usersFirst(d.Released)
	position := map[digest.Digest]int{}
	nameOf := map[digest.Digest]string{}
	var deletes []Step
	for i, release := range manifests {
		position[release.Digest] = i + 1
		nameOf[release.Digest] = release.Name
		if !release.Gone {
			deletes = append(deletes, Step{Action: Delete, Digest: release.Digest, Name: release.Name})
		}
	}
	var names, attachments []Step
	untagged := map[string]bool{}
	for _, stale := range d.going {
		if _, exists := d.observed.Tags[stale.Tag]; exists && !untagged[stale.Tag] {
			untagged[stale.Tag] = true
			names = append(names, d.untag(stale.Name, stale.Tag, needed))
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(d.observed.Attached)) {
		if name, goes := nameOf[d.observed.Attached[tag]]; goes {
			attachments = append(attachments, d.untag(name, tag, needed))
		}
	}
	// A registry that deletes only by digest takes the manifest with the tag, so the tags go in that order too.
	for _, steps := range [][]Step{names, attachments} {
		slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(position[a.Digest], position[b.Digest]) })
	}
	// Only an index can tell the next run which manifests a name was signed on, so it goes after the signatures.
	d.Drop = slices.Concat(names, attachments, d.unsign(), deletes)
}

func (d *dropper) untag(name, tag string, needed map[digest.Digest]bool) Step {
	step := Step{Action: Untag, Digest: d.observed.Tags[tag], Tag: tag, Name: name}
	step.Shared = needed[step.Digest]
	if step.Shared {
		step.Attached = d.graph.attachedTags[step.Digest]
	}
	// A list of referrers may still name it.
	step.Shared = step.Shared || d.observed.Graph[step.Digest].Subject != ""
	return step
}
