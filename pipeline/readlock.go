package pipeline

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/fixarch/fixarch/internal/lock"
)

// ReadLock gives one Image for each name in a lock, with its digests and those of its platforms. A lock holds no
// addresses, so the name is "repository:tag" under the mirror, and the source has no host.
func ReadLock(file string) ([]Image, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	locked, err := lock.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var images []Image
	for _, name := range slices.Sorted(maps.Keys(locked.Names)) {
		entry := locked.Names[name]
		image := Image{Source: entry.Source, SourceDigest: entry.SourceDigest, Digest: entry.Digest}
		image.Names = []Name{{Reference: name}}
		for _, p := range entry.Platforms {
			image.Platforms = append(image.Platforms,
				Platform{Platform: p.Platform, SourceDigest: p.SourceDigest, Digest: p.Digest})
		}
		images = append(images, image)
	}
	return images, nil
}
