package resolve

import (
	"cmp"
	"iter"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/recipes"
)

// Reads is what images.yaml reads from its own mirrors: sources, platform-tags, and the images of patches and recipes.
type Reads struct {
	// byRepository has the reads whose repository is known, and anywhere those with a placeholder in it.
	byRepository map[config.Reference][]read
	anywhere     []read
}

// read is a reference in which a wildcard stands for what differs between platforms.
type read struct {
	ref config.Reference
	// pins are the digests at which it is read.
	pins []digest.Digest
}

// wildcard is valid in a repository, a tag and a path.
const wildcard = "0any0text0"

var placeholder = regexp.MustCompile(`\{(arch|variant|machine|go)\}`)

func matches(pattern, text string) bool {
	matched, _ := path.Match(strings.ReplaceAll(pattern, wildcard, "*"), text)
	return matched
}

// Reads lists what some targets read from the mirrors. The lock adds the digests that they were last made from.
func (r Resolver) Reads(targets map[string]config.Target) Reads {
	reads := Reads{byRepository: map[config.Reference][]read{}}
	listed := map[*config.Image]bool{}
	for name, target := range targets {
		listed[target.Image] = true
		for _, found := range r.readsOf(target, r.Lock.Names[name].Latest()) {
			reads.add(r.Config, found)
		}
	}
	for i := range r.Config.Images {
		if image := &r.Config.Images[i]; !listed[image] && image.Tags.IsSelector() && !image.IsNamespace() {
			target := config.Target{Image: image, Source: image.Source}
			target.Source.Tag = wildcard // it is not known what it chooses
			for _, found := range r.readsOf(target, lock.Entry{}) {
				reads.add(r.Config, found)
			}
		}
	}
	return reads
}

func (r Resolver) readsOf(target config.Target, entry lock.Entry) (all []read) {
	settings := target.Image
	if len(settings.PlatformTags) == 0 {
		all = append(all, read{target.Source, []digest.Digest{entry.SourceDigest}})
	}
	for _, tag := range settings.PlatformTags {
		if ref, err := tag.Source(target.Source); err == nil {
			all = append(all, read{r.paths().Absolute(ref), []digest.Digest{entry.Parts[tag.Platform.String()]}})
		}
	}
	tag := diagnose.VersionTag(target)
	add := func(text string, pins ...digest.Digest) {
		text = strings.NewReplacer("{tag}", tag, "{version}", recipes.Version(tag)).Replace(text)
		if ref, err := config.ParseReference(placeholder.ReplaceAllString(text, wildcard)); err == nil {
			ref.Tag = cmp.Or(ref.Tag, "latest")
			all = append(all, read{r.paths().Absolute(ref), pins})
		}
	}
	for _, text := range imagesNamedBy(settings) {
		add(text)
	}
	for _, p := range entry.Platforms {
		for text, pin := range pinsOf(p) {
			add(text, pin)
		}
	}
	return all
}

func imagesNamedBy(settings *config.Image) (texts []string) {
	if recipe := settings.Recipe; recipe != nil {
		texts = slices.AppendSeq([]string{recipe.Base, recipe.Toolchain}, maps.Values(recipe.Args))
	}
	if settings.Patch == nil {
		return texts
	}
	if base := settings.Patch.Base; base != nil {
		texts = append(texts, base.From, base.To)
	}
	for _, file := range settings.Patch.Files {
		texts = append(texts, file.Image)
		if file.Go != nil {
			texts = append(texts, file.Go.Toolchain)
		}
	}
	return texts
}

// pinsOf yields each image that a platform was patched or built with. A base may have been swapped for itself.
func pinsOf(p lock.Platform) iter.Seq2[string, digest.Digest] {
	return func(yield func(string, digest.Digest) bool) {
		sets := []map[string]digest.Digest{lock.Pins(p.Patch)}
		if p.Build != nil {
			sets = append(sets, p.Build.Bases)
		}
		if p.Patch != nil && p.Patch.Base != nil {
			base := p.Patch.Base
			sets = append(sets, map[string]digest.Digest{base.From: base.FromDigest})
			sets = append(sets, map[string]digest.Digest{base.To: base.ToDigest})
		}
		for _, set := range sets {
			for text, pin := range set {
				if !yield(text, pin) {
					return
				}
			}
		}
	}
}

// add keeps a read if it, or an endpoint that its host is pulled from, is on one of the mirrors.
func (r *Reads) add(cfg *config.Config, found read) {
	found.pins = append(found.pins, found.ref.Digest)
	refs := []config.Reference{found.ref}
	for _, registry := range cfg.Registries {
		for _, endpoint := range registry.PullFrom {
			if registry.Host == found.ref.Host {
				refs = append(refs, endpoint.At(found.ref.Repository+":"+found.ref.Tag))
			}
		}
	}
	for _, found.ref = range refs {
		isThere := func(m config.Mirror) bool { return m.Host == found.ref.Host && m.Layout == found.ref.Layout }
		repository := store.Repository(found.ref)
		switch {
		case !slices.ContainsFunc(cfg.Mirrors(), isThere):
		case strings.Contains(repository.Repository, wildcard):
			r.anywhere = append(r.anywhere, found)
		default:
			r.byRepository[repository] = append(r.byRepository[repository], found)
		}
	}
}

func (r Reads) in(repository config.Reference) []read {
	return slices.Concat(r.byRepository[repository], filter.Where(r.anywhere, func(found read) bool {
		samePlace := found.ref.Host == repository.Host && found.ref.Layout == repository.Layout
		return samePlace && matches(found.ref.Repository, repository.Repository)
	}))
}

// Tag reports whether a tag is read. No wildcard stands for a history tag.
func (r Reads) Tag(ref config.Reference) bool {
	return slices.ContainsFunc(r.in(store.Repository(ref)), func(found read) bool {
		return found.ref.Tag == ref.Tag || !historyTag.MatchString(ref.Tag) && matches(found.ref.Tag, ref.Tag)
	})
}

// Digests gives those that are read from a repository.
func (r Reads) Digests(repository config.Reference) map[digest.Digest]bool {
	digests := map[digest.Digest]bool{}
	for _, found := range r.in(repository) {
		for _, pin := range found.pins {
			digests[pin] = true
		}
	}
	delete(digests, "")
	return digests
}

// All lists the digests that are read from any repository.
func (r Reads) All() (digests []digest.Digest) {
	for _, found := range slices.Concat(r.anywhere, slices.Concat(slices.Collect(maps.Values(r.byRepository))...)) {
		digests = append(digests, found.pins...)
	}
	return digests
}
