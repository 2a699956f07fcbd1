package resolve

import (
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
)

// Releases says where a source's newer releases show. With platform-tags, upstream may have no tag like the source's
// own, so the first platform's tags stand for all.
type Releases struct {
	// Ref is the tag of the present release.
	Ref config.Reference
	// before and after are what a platform's tag has around the source's tag or version.
	before, after string
	sourceTag     string
}

// ReleasesOf takes a target whose source has a tag.
func (r Resolver) ReleasesOf(target config.Target) Releases {
	const mark = "SOURCETAG"
	marked := target.Source
	marked.Tag = mark
	for _, tag := range target.Image.PlatformTags {
		pattern, patternErr := tag.Source(marked)
		ref, err := tag.Source(target.Source)
		if before, after, varies := strings.Cut(pattern.Tag, mark); varies && patternErr == nil && err == nil {
			return Releases{r.paths().Absolute(ref), before, after, target.Source.Tag}
		}
	}
	return Releases{Ref: target.Source, sourceTag: target.Source.Tag}
}

// Newer lists the newer releases as the source's tag would spell them. forms are those of Ref's repository.
func (r Releases) Newer(forms Forms) (tags []string) {
	present, _ := r.release(r.Ref.Tag)
	for _, tag := range forms.Newer(r.Ref.Tag) {
		if newer, ok := r.release(tag); ok {
			tags = append(tags, strings.Replace(r.sourceTag, present, newer, 1))
		}
	}
	return tags
}

func (r Releases) release(tag string) (_ string, ok bool) {
	tag, starts := strings.CutPrefix(tag, r.before)
	tag, ends := strings.CutSuffix(tag, r.after)
	return tag, starts && ends
}
