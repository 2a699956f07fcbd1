// Package namespace turns an entry of images.yaml whose source is HOST/PREFIX/* into one entry for each repository,
// called its members. All else in fixarch then deals only with those.
package namespace

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/selector"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Prefix is what the repositories of a namespace start with: "" or a path with its last slash.
func Prefix(entry *config.Image) string { return strings.TrimSuffix(entry.Source.Repository, "*") }

// Expand gives the config's entries, with each namespace followed by its members among the repositories that
// candidates gives for it. Members from an earlier call are dropped.
func Expand(cfg *config.Config, candidates func(entry *config.Image) []string) (images []config.Image) {
	if !slices.ContainsFunc(cfg.Images, func(image config.Image) bool { return image.IsNamespace() }) {
		return cfg.Images
	}
	for i := range cfg.Images {
		entry := &cfg.Images[i]
		if entry.IsMember() {
			continue
		}
		images = append(images, *entry)
		if entry.IsNamespace() {
			images = append(images, Members(cfg, entry, candidates(entry))...)
		}
	}
	return images
}

// Members makes an entry for each of the repositories that the namespace covers.
func Members(cfg *config.Config, entry *config.Image, repositories []string) (members []config.Image) {
	match, exclude := selector.Compile(entry.Repositories.Match), selector.Compile(entry.Repositories.Exclude)
	copies := ownCopies(cfg, entry)
	for _, repository := range filter.SortedSet(repositories) {
		rest, inside := strings.CutPrefix(repository, Prefix(entry))
		isMatched := len(match) == 0 || match.Match(rest) || match.Match(repository)
		isExcluded := exclude.Match(rest) || exclude.Match(repository)
		isCopy := slices.ContainsFunc(copies, func(place *regexp.Regexp) bool { return place.MatchString(repository) })
		if inside && isMatched && !isExcluded && !isCopy && IsRepository(repository) {
			members = append(members, member(*entry, rest))
		}
	}
	return members
}

// IsRepository reports whether a name from a catalogue or a lock is one that a registry may have.
func IsRepository(name string) bool {
	ref, err := config.ParseReference("registry.invalid/" + name)
	return err == nil && ref.Repository == name
}

func member(image config.Image, rest string) config.Image {
	image.Namespace = image.Source
	image.Source.Repository = Prefix(&image) + rest
	image.Names = filter.Map(image.Names, func(name string) string { return strings.Replace(name, "*", rest, 1) })
	// Not every repository has every listed tag.
	if listed := image.Tags.List; listed != nil {
		image.Tags = config.Tags{Match: filter.Map(listed, regexp.QuoteMeta)}
	}
	return image
}

// ownCopies matches the places inside a namespace to which it is published. Without them, each run would copy the
// copies.
func ownCopies(cfg *config.Config, entry *config.Image) (places []*regexp.Regexp) {
	for _, mirror := range cfg.Mirrors() {
		// A mirror further in has the copies of other entries too.
		if below, inside := strings.CutPrefix(mirror.Prefix, Prefix(entry)); inside && below != "" &&
			mirror.Host == entry.Source.Host {
			places = append(places, regexp.MustCompile("^"+regexp.QuoteMeta(mirror.Prefix+"/")))
		}
		for _, name := range cfg.Repositories(entry) {
			at := mirror.At(name)
			isInside := at.Host == entry.Source.Host && strings.HasPrefix(at.Repository, Prefix(entry))
			if isInside && at.Repository != entry.Source.Repository {
				pattern := strings.Replace(regexp.QuoteMeta(at.Repository), `\*`, ".+", 1)
				places = append(places, regexp.MustCompile("^"+pattern+"$"))
			}
		}
	}
	return places
}

// InLock lists a namespace's repositories from which a lock's names came. sources has each name's source, which a lock
// spells without its host, and on the mirror's host without the mirror's prefix. So it must lack the names
// that other hosts fill.
func InLock(cfg *config.Config, entry *config.Image, sources map[string]string) (repositories []string) {
	published := map[string]map[string]bool{}
	for name, source := range sources {
		under, _ := config.SplitName(name)
		if cfg.Flatten { // an archive's lock may have nested names
			under = path.Base(under)
		}
		from, _ := config.SplitName(source)
		if _, inside := cfg.Mirror.NameOf(entry.Source); inside {
			from = path.Join(cfg.Mirror.Prefix, from)
		}
		if published[from] == nil {
			published[from] = map[string]bool{}
			repositories = append(repositories, from)
		}
		published[from][under] = true
	}
	var found []string
	for _, m := range Members(cfg, entry, repositories) {
		isOwn := func(under string) bool { return published[m.Source.Repository][under] }
		if slices.ContainsFunc(cfg.Repositories(&m), isOwn) {
			found = append(found, m.Source.Repository)
		}
	}
	return found
}

// Behind lists the repositories of a namespace that could be published as a repository of the mirror, or be that one.
func Behind(entry *config.Image, repository string) (candidates []string) {
	for rest := repository; rest != ""; _, rest, _ = strings.Cut(rest, "/") {
		candidates = append(candidates, Prefix(entry)+rest)
	}
	return candidates
}
