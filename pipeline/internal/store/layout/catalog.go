package layout

import (
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
)

// catalog is one state of an index.json. It is never changed, and its tables are made when they are first needed,
// so that a look-up does not cost more in a larger mirror.
type catalog struct {
	entries []ocispec.Descriptor
	raw     []byte
	digest  func() digest.Digest
	// byRefName and byContainerdName give the place of the last entry that has a name, counted from 1.
	byRefName, byContainerdName func() map[string]int
	// tags are by repository.
	tags func() map[string][]string
}

func newCatalog(entries []ocispec.Descriptor, raw []byte) *catalog {
	by := func(annotation string) func() map[string]int {
		return sync.OnceValue(func() map[string]int {
			places := map[string]int{}
			for i := range entries {
				if name := entries[i].Annotations[annotation]; name != "" {
					places[name] = i + 1
				}
			}
			return places
		})
	}
	return &catalog{
		entries: entries, raw: raw,
		digest:    sync.OnceValue(func() digest.Digest { return digest.FromBytes(raw) }),
		byRefName: by(ocispec.AnnotationRefName), byContainerdName: by(ContainerdName),
		tags: sync.OnceValue(func() map[string][]string { return tagsByRepository(entries) }),
	}
}

// find gives the last entry that has a name.
func (c *catalog) find(name string) (entry ocispec.Descriptor, found bool) {
	// Docker writes out the host and namespace of a name that its user typed short.
	full := c.byContainerdName()
	place := max(c.byRefName()[name], full[name], full["docker.io/"+name], full["docker.io/library/"+name])
	if place == 0 {
		return entry, false
	}
	return c.entries[place-1], true
}

// tagsByRepository takes a name with no tag for a tag with no repository.
func tagsByRepository(entries []ocispec.Descriptor) map[string][]string {
	tags := map[string][]string{}
	for i := range entries {
		name := entries[i].Annotations[ocispec.AnnotationRefName]
		if repository, tag := config.SplitName(name); tag != "" {
			tags[repository] = append(tags[repository], tag)
		} else if name != "" {
			tags[""] = append(tags[""], name)
		}
	}
	return tags
}
