package airgap

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
)

// FactsOf describes an image's tags. One that is rolled back, or may not move, has a source of its own.
func FactsOf(target config.Target, tags []resolve.Tag, paths portable.Paths) (images []facts.Image) {
	sourceOf := func(tag resolve.Tag) config.Reference {
		source := cmp.Or(tag.Source, target.Source)
		if source.Digest != "" && tag.InLock() {
			source.Digest = cmp.Or(tag.Locked.SourceDigest, source.Digest)
		}
		return source
	}
	for _, same := range filter.GroupBy(tags, sourceOf) {
		names := filter.Map(same, func(tag resolve.Tag) string { return tag.Name })
		images = append(images, facts.ImageOf(target.Image, paths.Ref(sourceOf(same[0])), names))
	}
	return images
}

// ErrNoFacts is for an archive from a release that wrote none.
var ErrNoFacts = errors.New("the archive has no facts")

// ReadFacts gives the facts of an archive that Open has checked.
func ReadFacts(file string, archives Archives) (*facts.Mirror, error) {
	data, err := archives.File(config.Reference{Archive: file}, facts.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoFacts
	}
	mirror, parseErr := facts.Parse(data)
	if err := cmp.Or(err, parseErr); err != nil {
		return nil, fmt.Errorf("%s in %s: %w; export it again", facts.File, file, err)
	}
	return mirror, nil
}

// LockOf gives the entries of an archive's names, if its facts and its lock both have just those.
func LockOf(mirror *facts.Mirror, images []Packed) (*lock.File, error) {
	locked := lock.New()
	for _, p := range images {
		if p.Entry.Digest == "" {
			return nil, fmt.Errorf("the archive's lock lacks %s: export it again", p.Name)
		}
		locked.Names[p.Name] = p.Entry.Bare()
	}
	var described []string
	for _, image := range mirror.Images {
		described = append(described, image.Names...)
	}
	slices.Sort(described)
	if !slices.Equal(described, slices.Sorted(maps.Keys(locked.Names))) {
		return nil, fmt.Errorf("%s does not have the names that the archive holds: export it again", facts.File)
	}
	return locked, nil
}
