package scaffold

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// These are the platforms where --platform names none. Every release has the first two. A list may have any image,
// such as one for Windows only, so nothing is required of it.
var (
	forRelease = config.Platforms{
		Required: []platforms.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}},
		Others:   true,
	}
	forList = config.Platforms{Others: true}
)

func (r Request) hasPlatforms() bool { return len(r.Platforms.Required) > 0 || r.Platforms.Others }

// newFilePlatforms gives the platforms at the top of a new file.
func (r Request) newFilePlatforms() config.Platforms {
	switch {
	case r.hasPlatforms():
		return r.Platforms
	case len(r.Images) > 0:
		return forList
	}
	return forRelease
}

func samePlatforms(a, b config.Platforms) bool { return platformList(a) == platformList(b) }

// platformsOr gives the platforms of new entries: those of --platform, else the file's if its user chose them, else
// the usual ones for where the entries come from.
func (e *entries) platformsOr(usual config.Platforms) config.Platforms {
	switch {
	case e.hasPlatforms():
		return e.Platforms
	case samePlatforms(e.filePlatforms, forRelease), samePlatforms(e.filePlatforms, forList):
		return usual
	}
	return e.filePlatforms
}

// oneArchitecture matches a repository or tag that says that it is for one platform.
var oneArchitecture = regexp.MustCompile(`-(amd64|arm64|arm|ppc64le|s390x)(:|$)`)

// platformsLine gives an entry's own platforms, or "" if the file's will do. A further tag of an image stays with those
// that the image has had.
func (e *entries) platformsLine(asked config.Reference, isFurtherTag bool) string {
	name := asked.Repository + ":" + asked.Tag
	match := oneArchitecture.FindStringSubmatch(name)
	needsPlatform := len(e.wanted.Required) > 0 || recipes.ForRepository(asked.Repository) != ""
	requiresLess := len(e.wanted.Required) == 0 && !e.hasPlatforms()
	switch {
	case match != nil && needsPlatform && !strings.Contains(name, "windows"):
		return "platforms: [linux/" + match[1] + "] # its name says that it has no other"
	case samePlatforms(e.wanted, e.filePlatforms), requiresLess && isFurtherTag && match == nil:
		return ""
	case requiresLess:
		e.notes = filter.AppendNew(e.notes, fmt.Sprintf("the file's platforms, %s, are not required of images "+
			"from a list: name those that you need with --platform, or remove `platforms` from the new entries",
			platformList(e.filePlatforms)))
	}
	return "platforms: " + platformList(e.wanted)
}

func platformSection(p config.Platforms) string {
	return `# Each platform named here is required, and is rebuilt if it is missing and the
# image has a recipe. "others" keeps the source's other platforms too, and leaves
# out, with a warning, one that cannot be repaired.
platforms: ` + platformList(p) + "\n"
}

func platformList(p config.Platforms) string {
	names := filter.Map(p.Required, platforms.Platform.String)
	if p.Others {
		names = append(names, "others")
	}
	if len(p.IfPresent) > 0 {
		names = append(filter.Map(p.IfPresent, platforms.Platform.String), "if-present")
	}
	return "[" + strings.Join(names, ", ") + "]"
}
