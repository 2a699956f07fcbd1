package guard

import (
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/plan"
)

// checkReleases allows only what is under a stale tag or under a digest that a name may move off, and of that
// nothing which is in use.
func (r *replay) checkReleases() error {
	roots := slices.Clone(r.wanted.Unfinished)
	for tag, listed := range r.stale {
		if current, exists := r.tags[tag]; !exists || current == listed {
			roots = append(roots, listed)
		}
	}
	var damaged []digest.Digest
	for _, name := range r.wanted.Serve {
		if old := r.tags[name.Tag]; r.observed.Damaged[old] && !isOwners(name, old) {
			damaged = append(damaged, old)
		}
		roots = append(roots, r.mayMoveOff(name)...)
		if old := r.tags[name.Beside.Tag]; r.observed.Damaged[old] {
			damaged = append(damaged, old)
		} else if mayLeaveOriginal(name, old) {
			roots = append(roots, old)
		}
	}
	allowed, lost := setOf(closure(roots, r.under)), setOf(closure(damaged, r.under))
	inUse := r.inUse()
	for _, d := range slices.Sorted(maps.Keys(r.released)) {
		switch {
		case lost[d]:
		case inUse[d] != "":
			return fmt.Errorf("it releases %s, which %s", d, inUse[d])
		case !allowed[d]:
			return fmt.Errorf("it releases %s, which nothing allows", d)
		}
	}
	return nil
}

// mayMoveOff lists the digests that a name and its history tags may leave without another tag.
func (r *replay) mayMoveOff(name plan.Served) (digests []digest.Digest) {
	old, locked := r.tags[name.Tag], name.Found.Locked
	known := old == locked.Digest || slices.Contains(name.Expired, old)
	for _, h := range name.History {
		known = known || old == h.Digest
		if current := r.tags[h.Tag]; current != h.Digest {
			digests = append(digests, current)
		}
	}
	if !isOwners(name, old) && (!known || !name.KeepsHistory) {
		digests = append(digests, old)
	}
	return digests
}

// mayLeaveOriginal reports whether the tag of a name's original may leave a digest without another tag.
func mayLeaveOriginal(name plan.Served, old digest.Digest) bool {
	if locked := name.Found.Locked; locked.Digest != "" {
		return !name.KeepsHistory && locked.HadOriginal(old)
	}
	return name.Found.Current != ""
}

// isOwners reports whether a name that is its own source holds what its owner pushed, and not a repair of that.
func isOwners(name plan.Served, held digest.Digest) bool {
	locked := name.Found.Locked
	return name.InPlace && (held != locked.Digest || held == locked.SourceDigest || held == name.Original)
}

// inUse says, for each digest that must stay, why.
func (r *replay) inUse() map[digest.Digest]string {
	why := map[digest.Digest]string{}
	mark := func(reason string, roots []digest.Digest) {
		for _, d := range closure(roots, r.under) {
			why[d] = reason
		}
	}
	var wanted, awaited, read, kept []digest.Digest
	for _, holdings := range r.holdings {
		wanted = append(wanted, holdings[0].Digest)
	}
	for _, h := range r.wanted.Stay {
		wanted = append(wanted, h.Digest)
	}
	for _, stale := range r.wanted.Drop {
		if r.observed.Awaited[stale.Name] != "" && r.isThere(stale.Digest) {
			awaited = append(awaited, stale.Digest)
		}
	}
	users := map[digest.Digest][]digest.Digest{}
	for d, links := range r.observed.Graph {
		for _, used := range r.under(d) {
			users[used] = append(users[used], d)
		}
		isKept := func(d digest.Digest) bool { return r.wanted.InUse.Kept[d] }
		if r.isThere(d) && (isKept(d) || slices.ContainsFunc(links.Blobs, isKept)) {
			kept = append(kept, d)
		}
		if r.isThere(d) && r.wanted.InUse.Read[d] {
			read = append(read, d)
		}
	}
	mark("a name still needs", slices.DeleteFunc(wanted, func(d digest.Digest) bool { return !r.isThere(d) }))
	mark("is the last copy until its successor is there", awaited)
	mark("images.yaml reads", read)
	above := closure(kept, func(d digest.Digest) []digest.Digest { return users[d] })
	mark("is on a keep list, or in one tree with what is", above)
	return why
}

func (r *replay) isThere(d digest.Digest) bool {
	links, read := r.observed.Graph[d]
	return read && !links.Gone && !r.observed.Damaged[d]
}

// isPrunable reports whether the lock lists a tag with the digest that it holds, and nobody uses it.
func (r *replay) isPrunable(tag string, d digest.Digest) bool {
	return r.stale[tag] == d && r.wanted.InUse.Tags[tag] == 0 && len(r.holdings[tag]) == 0 && !r.staying[tag]
}
