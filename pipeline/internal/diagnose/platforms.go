package diagnose

import (
	"slices"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// truth is the stated platform that the files support: the config's if it fits, else their own.
func (j *judgement) truth() platforms.Platform {
	if written := j.Config.Respelled(); written.Valid() && written.Runs(j.actual) &&
		written.Architecture == j.actual.Architecture {
		return withoutLevel(written)
	}
	derived := j.actual.Normal()
	if derived.OS == "windows" {
		derived.OSVersion = j.Config.OSVersion
	}
	return derived
}

// withoutLevel drops amd64/vN, which most runtimes never match.
func withoutLevel(p platforms.Platform) platforms.Platform {
	if p.Architecture == "amd64" {
		p.Variant = ""
	}
	return p
}

// canMove reports whether the files' own platform is one that may be published.
func (j *judgement) canMove() bool {
	return j.judged() && j.actual.Valid() &&
		(j.actual.OS == "linux" || j.actual.OS == "windows" && j.Evidence.WindowsLayout)
}

// slot is what no two entries may share.
type slot struct {
	platform platforms.Platform
	flavour  string
}

func (j *judgement) slot(p platforms.Platform) slot {
	if p.OS == "windows" && p.OSVersion == "" {
		p.OSVersion = j.Config.OSVersion
	}
	return slot{p.Normal(), j.Flavour}
}

// settle decides which platform each child is served as. A child that its files
// contradict moves to their platform, unless that is taken, or the move would
// only hide that the claimed platform holds the wrong program.
func settle(judgements []*judgement, policy Policy) {
	for _, j := range judgements {
		if j.canMove() && !j.stated.Runs(j.actual) {
			j.Platform = j.truth()
			j.moved = true
		}
	}
	separateTwins(judgements)
	for again := true; again; {
		again = false
		for _, j := range judgements {
			if j.moved && !j.mayMove(judgements, policy) {
				j.Platform = j.stated
				j.moved = false
				again = true
			}
		}
	}
}

// separateTwins moves children that fit their stated platform only loosely (386 under
// amd64, v6 under v7) when a sibling needs that platform.
func separateTwins(judgements []*judgement) {
	for _, j := range judgements {
		if j.moved || !j.canMove() || j.actual.Normal() == j.slot(j.stated).platform ||
			j.actual.Architecture == j.stated.Architecture && j.actual.Variant == "" {
			continue
		}
		if slices.ContainsFunc(judgements, func(other *judgement) bool {
			return other.Digest != j.Digest && other.slot(other.Platform) == j.slot(j.stated)
		}) {
			j.Platform = j.actual.Normal()
			j.moved = true
		}
	}
}

func (j *judgement) mayMove(judgements []*judgement, policy Policy) bool {
	servedBySibling := false
	for _, other := range judgements {
		if other == j {
			continue
		}
		if other.slot(other.Platform) == j.slot(j.Platform) &&
			(other.moved || !other.judged() || other.stated.Runs(other.actual)) {
			return false
		}
		servedBySibling = servedBySibling || other.slot(other.Platform) == j.slot(j.stated)
	}
	configAgrees := j.Entry != nil && j.Config.Runs(j.actual)
	askedFor := policy.requires(j.Platform) && (j.Entry == nil || !policy.requires(j.stated))
	return j.soft || servedBySibling || configAgrees || askedFor
}

// markTwins notes the children whose entry another child has too.
func markTwins(judgements []*judgement) {
	for _, j := range judgements {
		j.twin = slices.ContainsFunc(judgements, func(other *judgement) bool {
			return other.Digest != j.Digest && other.slot(other.stated) == j.slot(j.stated)
		})
	}
}

// checkDuplicates refuses the later of two children that end up as one platform.
func checkDuplicates(judgements []*judgement) {
	first := map[slot]*judgement{}
	for _, j := range judgements {
		earlier, taken := first[j.slot(j.Platform)]
		switch {
		case j.Artifact || j.Unexamined || !j.Platform.Valid():
		case !taken:
			first[j.slot(j.Platform)] = j
		case earlier.Digest != j.Digest && (j.Executables != "" || earlier.Executables != "") &&
			j.report(finding.DuplicatePlatform, "",
				"two entries say %s, and their executables do not tell them apart", j.Platform):
			j.broken = true
			j.hopeless = true
			j.Findings[len(j.Findings)-1].Next = "Ask the publisher to remove one, " +
				"take the right one by digest with `platform-tags`, or accept it with `allow`."
		}
	}
}
