package diagnose

import (
	"slices"

	"github.com/fixarch/fixarch/platforms"
)

// healthySibling chooses the image that a missing platform is made from, or gives -1.
// It prefers amd64, which publishers test most.
func healthySibling(judgements []*judgement) int {
	isHealthy := func(j *judgement) bool {
		return !j.broken && !j.absent && !j.Artifact && !j.Unexamined && j.Platform.OS == "linux"
	}
	amd64 := platforms.Platform{OS: "linux", Architecture: "amd64"}
	isHealthyAMD64 := func(j *judgement) bool { return isHealthy(j) && j.Platform.Is(amd64) }
	if at := slices.IndexFunc(judgements, isHealthyAMD64); at >= 0 {
		return at
	}
	return slices.IndexFunc(judgements, isHealthy)
}

// isPatchable reports whether there is an image that a patch could start from.
func (j *judgement) isPatchable(sibling *judgement) bool {
	return !j.hopeless && !j.unreadable && j.Platform.Valid() && j.Platform.OS == "linux" &&
		(!j.absent || sibling != nil)
}

// actAll gives each judgement its advice and its action.
func actAll(judgements []*judgement) {
	var sibling *judgement
	at := healthySibling(judgements)
	if at >= 0 {
		sibling = judgements[at]
	}
	for i, j := range judgements {
		j.advise(sibling)
		j.act(j.policy.Patch != nil && j.isPatchable(sibling))
		switch {
		case j.Action != Patch:
		case j.absent:
			j.PatchFrom = at
		default:
			j.PatchFrom = i
		}
	}
}
