package scaffold

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// entries builds the lines under `images`.
type entries struct {
	Request
	// owners has the source behind each name that does not yield.
	owners map[string]config.Reference
	// listed reports whether an existing file has a source already. It may be nil.
	listed func(config.Reference) bool
	// older has an existing file's entries, by repository.
	older map[config.Reference]olderEntries
	// filePlatforms are those at the top of the file, and wanted those of the entries that are being added.
	filePlatforms, wanted config.Platforms

	heading string
	lines   []string
	added   int
	notes   []string
}

func (e *entries) addAll() error {
	e.wanted = e.platformsOr(forRelease)
	for _, release := range e.Releases {
		e.heading = "# Kubernetes " + release.Version
		for _, name := range release.Images(false) {
			e.add(config.Mirror{Host: release.DefaultRegistry()}.At(name))
		}
	}
	e.heading = "# From a list of images"
	e.wanted = e.platformsOr(forList)
	for _, ref := range e.Images {
		if ref.Host == "" {
			return fmt.Errorf("%s is on disk, so it has no name for the mirror: "+
				"take it off the list, and add it to the file with `names`", ref)
		}
		e.add(ref)
		// A repair would change the digest, so an entry with no tag keeps the pinned one on the mirror too.
		if ref.Tag != "" && ref.Digest != "" {
			ref.Tag = ""
			e.add(ref)
		}
	}
	return nil
}

func (e *entries) indented(margin string) string {
	return margin + strings.Join(e.lines, "\n"+margin) + "\n"
}

func (e *entries) fullName(repository, tag string) string {
	if e.Flatten {
		repository = path.Base(repository)
	}
	return repository + ":" + tag
}

// add takes an image as clients ask for it.
func (e *entries) add(asked config.Reference) {
	source := asked
	if kubernetes.IsRegistry(asked.Host) && e.Upstream != (config.Mirror{}) {
		source = e.Upstream.At(asked.Repository + ":" + asked.Tag)
		source.Digest = asked.Digest
		source.Layout = e.fromFile(source.Layout)
	}
	if e.listed != nil && e.listed(source) {
		return
	}
	repository := e.usualRepository(asked)
	owner, taken := e.owners[e.fullName(repository, asked.Tag)]
	sameImage := path.Base(owner.Repository) == path.Base(source.Repository) && owner.Tag == source.Tag
	sameRepository := owner.Host == source.Host && owner.Repository == source.Repository
	switch {
	case asked.Tag == "":
		e.addPin(source, repository)
	case !taken:
		e.write(source, e.settings(source, asked, repository))
	case sameImage && (sameRepository || kubernetes.IsRegistry(asked.Host)):
	case kubernetes.IsRegistry(asked.Host):
		e.notes = append(e.notes, fmt.Sprintf("%s is left out: the mirror gets that name from %s", source, owner))
	default:
		e.addUnderHost(source, owner)
	}
}

// addUnderHost names an image whose usual name belongs to another.
func (e *entries) addUnderHost(source, owner config.Reference) {
	repository := Request{KeepHost: true}.usualRepository(source)
	if e.Flatten {
		repository = strings.ReplaceAll(repository, "/", "-")
	}
	if _, taken := e.owners[e.fullName(repository, source.Tag)]; taken {
		return
	}
	e.notes = append(e.notes, fmt.Sprintf("%s is named %s, because %s has its usual name", source, repository, owner))
	e.write(source, e.settings(source, source, repository))
}

// addPin adds a digest with no tag, which is copied unchanged.
func (e *entries) addPin(source config.Reference, repository string) {
	name := e.fullName(repository, source.Digest.String())
	if _, taken := e.owners[name]; taken {
		return
	}
	e.owners[name] = source
	var settings []string
	if e.needsNames(source, repository) {
		settings = []string{"names: " + scalar(repository)}
	}
	e.write(source, settings)
}

func (e *entries) needsNames(source config.Reference, repository string) bool {
	return source.Host == "" || e.usualRepository(source) != repository
}

var (
	etcdWithoutList = regexp.MustCompile(`^quay\.io/coreos/etcd:v3\.4\.\d+$`)
	etcdRelease     = regexp.MustCompile(`^v3\.\d+\.\d+$`)
)

// otherNames claims the other names under which clients ask for a Kubernetes image, where they are free.
func (e *entries) otherNames(source, asked config.Reference, renamed bool) (names []string) {
	recipe := recipes.ForRepository(asked.Repository)
	var wanted []string
	if renamed { // `names` replaces those that the recipe would add
		wanted = recipes.Names(recipe, asked.Tag)
	}
	if recipe == "etcd" && etcdRelease.MatchString(asked.Tag) {
		wanted = []string{"etcd:" + recipes.Version(asked.Tag) + "-0"} // as kubeadm spells it
	}
	for _, name := range wanted {
		if e.KeepHost && kubernetes.IsRegistry(asked.Host) {
			name = asked.Host + "/" + name
		} else if e.KeepHost {
			name = kubernetes.Registry + "/" + name
		}
		full := e.fullName(config.SplitName(name))
		_, taken := e.owners[full]
		comesLater := slices.ContainsFunc(e.Images, func(other config.Reference) bool {
			return e.fullName(e.usualRepository(other), other.Tag) == full
		})
		if !taken && !comesLater {
			e.owners[full] = source
			names = append(names, name)
		}
	}
	return names
}

func (e *entries) settings(source, asked config.Reference, repository string) []string {
	e.owners[e.fullName(repository, asked.Tag)] = source
	own := settings{}
	renamed := e.needsNames(source, repository)
	if others := e.otherNames(source, asked, renamed); renamed || len(others) > 0 {
		own["names"] = []string{"names: " + list(append([]string{repository}, others...), scalar)}
	}
	if line := e.platformsLine(asked, e.older[repositoryOf(source)].model(source.Tag) != nil); line != "" {
		own["platforms"] = []string{line}
	}
	if etcdWithoutList.MatchString(asked.String()) {
		own["platform-tags"] = []string{
			"# The bare tag is amd64 only, and each other platform has a tag of its own.",
			`platform-tags: {linux/amd64: "{tag}", linux/arm64: "{tag}-arm64", linux/ppc64le: "{tag}-ppc64le"}`,
		}
	}
	if recipe := recipes.ForRepository(asked.Repository); recipe != "" {
		own["recipe"] = []string{"recipe: " + recipe}
	}
	e.follow(source, own)
	return own.lines()
}

func (e *entries) write(source config.Reference, settings []string) {
	if e.heading != "" {
		e.lines = append(e.lines, e.heading)
		e.heading = ""
	}
	e.lines = append(e.lines, "- source: "+scalar(source.String()))
	e.added++
	for _, line := range settings {
		e.lines = append(e.lines, "  "+line)
	}
}
