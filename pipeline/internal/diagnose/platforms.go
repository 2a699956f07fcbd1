package diagnose

import (
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// judged reports whether the child's executables agree on a platform.
func (j *judgement) judged() bool { return j.actual != platforms.Platform{} }

// truth is the stated platform that the files support: the config's if it fits, else their own.
func (j *judgement) truth() platforms.Platform {
	if written := j.Child.Config.Respelled(); written.Valid() && written.Runs(j.actual) &&
		written.Architecture == j.actual.Architecture {
		return withoutLevel(written)
	}
	derived := j.actual.Normal()
	if derived.OS == "windows" {
		derived.OSVersion = j.Child.Config.OSVersion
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
		p.OSVersion = j.Child.Config.OSVersion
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
	configAgrees := j.Entry != nil && j.Child.Config.Runs(j.actual)
	askedFor := policy.requires(j.Platform) && (j.Entry == nil || !policy.requires(j.stated))
	return j.soft || servedBySibling || configAgrees || askedFor
}

// checkPlatforms reports each stated platform that the files contradict, and sets the one to write.
func (j *judgement) checkPlatforms(needsEntry bool) {
	written := j.Child.Config.Platform
	if j.judged() && j.Platform.Runs(j.actual) {
		j.checkConfig(written)
		j.checkEntry(needsEntry)
	} else if j.Executables == "" && j.Platform.Valid() {
		// With no native code only the spelling can be judged.
		j.checkSpelling(written)
		j.checkEntry(false)
	}
	otherBuild := j.Entry != nil && j.Entry.OS == "windows" && written.OS == "windows" && written.OSVersion != "" &&
		windowsBuild(j.Entry.OSVersion) != windowsBuild(written.OSVersion)
	if otherBuild && j.report(finding.IndexMismatch, "", "the config says os.version %s and the index entry does not, "+
		"so Windows nodes cannot pick their build", written.OSVersion) {
		j.Platform.OSVersion = written.OSVersion
		j.NewEntry = &j.Platform
	}
	if j.StaleEntry &&
		j.report(finding.IndexMismatch, "", "the index entry gives the wrong size or media type for its manifest") {
		j.NewEntry = &j.Platform
	}
	j.OneFormat = j.MixesFormats &&
		j.report(finding.MixedMediaTypes, "",
			"the manifest has both Docker and OCI media types, which podman and some registries refuse")
}

// windowsBuild is a Windows version without the revision, which runtimes ignore.
func windowsBuild(version string) string {
	parts := strings.Split(version, ".")
	return strings.Join(parts[:min(len(parts), 3)], ".")
}

func (j *judgement) witness() string {
	if j.Evidence.Main != "" {
		return j.Evidence.Main
	}
	return j.decisive[0].Path
}

func (j *judgement) checkConfig(written platforms.Platform) {
	platform := withoutLevel(j.Platform)
	platform.OSVersion = written.OSVersion
	if platform.OS != "windows" && written.OS == "windows" {
		platform.OSVersion = ""
	}
	respelled := written.Respelled()
	// 386 code satisfies an amd64 config, but a 386 node that follows the entry does not.
	fitting := respelled.Runs(j.actual) &&
		(respelled.Architecture == platform.Architecture || respelled.Architecture == j.actual.Architecture)
	if fitting {
		j.checkSpelling(written)
		return
	}
	if j.report(finding.ConfigMismatch, j.witness(), "the config says %s, but %s is built for %s",
		said(written), j.witness(), j.actual) {
		j.NewConfig = &platform
	}
}

func (j *judgement) checkSpelling(written platforms.Platform) {
	respelled := written.Respelled()
	if written.Valid() || !respelled.Valid() {
		return
	}
	if j.report(finding.InvalidPlatform, "", "the config spells its platform %s; runtimes know it as %s",
		written, respelled) {
		j.NewConfig = &respelled
	}
}

func said(p platforms.Platform) string {
	switch {
	case p == platforms.Platform{}:
		return "no platform"
	case p.OS == "":
		return p.Architecture + " with no os"
	}
	return p.String()
}

func (j *judgement) checkEntry(needsEntry bool) {
	var relabel bool
	switch {
	case j.Entry == nil:
		relabel = needsEntry &&
			j.report(finding.IndexMismatch, "", "the index entry names no platform, so podman takes it for any")
	case j.moved && j.twin:
		relabel = j.report(finding.DuplicatePlatform, j.witness(),
			"two entries say %s, but %s in this one is built for %s", j.Entry, j.witness(), j.actual)
	case j.moved && j.Entry.Valid():
		relabel = j.report(finding.IndexMismatch, j.witness(), "the index says %s, but %s is built for %s", j.Entry,
			j.witness(), j.actual)
	case !j.Entry.Valid():
		relabel = j.report(finding.InvalidPlatform, "", "the index entry says %s; runtimes know it as %s",
			said(*j.Entry), j.Platform)
	}
	if relabel {
		j.NewEntry = &j.Platform
	} else if j.Entry != nil {
		j.Platform = j.stated
	}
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
