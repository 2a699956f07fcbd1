package diagnose

import (
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// labelRules holds the platform in a child's config and in its index entry to its files.
type labelRules struct{ *judgement }

// checkPlatforms reports each stated platform that the files contradict, and sets the one to write.
func (j labelRules) checkPlatforms(needsEntry bool) {
	written := j.Config.Platform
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

func (j labelRules) checkConfig(written platforms.Platform) {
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

func (j labelRules) checkSpelling(written platforms.Platform) {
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

func (j labelRules) checkEntry(needsEntry bool) {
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
