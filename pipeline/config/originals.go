package config

import (
	"cmp"
	"fmt"

	"github.com/opencontainers/go-digest"
)

// KeepsOriginals reports whether upstream's own digest stays on the mirror beside an image's repair.
func (c *Config) KeepsOriginals(image *Image) bool {
	return *cmp.Or(image.Originals, &c.Originals)
}

// OriginalName gives the "repository:tag" of a name's original. A tag that does not fit ends in a hash of itself.
func OriginalName(name string) string {
	const suffix, maxTag, hashLength = "-original", 128, 12
	repository, tag := SplitName(name)
	if len(tag)+len(suffix) > maxTag {
		hash := "-" + digest.FromString(tag).Encoded()[:hashLength]
		tag = tag[:maxTag-len(suffix)-len(hash)] + hash
	}
	return repository + ":" + tag + suffix
}

// clashesWithOriginals finds the names that the original of another would overwrite.
func (c *Config) clashesWithOriginals(targets []Target, owners map[string]*Target) (problems []Problem) {
	for _, t := range targets {
		if !c.KeepsOriginals(t.Image) {
			continue
		}
		for _, name := range t.Names {
			if owner := owners[OriginalName(name)]; owner != nil {
				problems = append(problems, Problem{t.Image.Line, fmt.Sprintf(
					"the original of %s would be kept as %s, which is a name of %s on line %d: "+
						"give one of them other names, or set `originals: false` for this image",
					t.Source, OriginalName(name), owner.Source, owner.Image.Line)})
			}
		}
	}
	return problems
}
