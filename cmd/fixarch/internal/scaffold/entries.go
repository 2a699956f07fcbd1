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
	// owners has the source behind each name that does not give way.
	owners map[string]config.Reference
	// listed reports whether an existing file has a source already. It may be nil.
	listed func(config.Reference) bool
	// ownPlatforms gives each entry the request's platforms, which are not the file's.
	ownPlatforms bool

	heading string
	lines   []string
	added   int
	notes   []string
}

func (e *entries) addAll() error {
	for _, release := range e.Releases {
		e.heading = "# Kubernetes " + release.Version
		for _, name := range release.Images(false) {
			e.add(config.Mirror{Host: release.DefaultRegistry()}.At(name))
		}
	}
	e.heading = "# From a list of images"
	for _, ref := range e.Images {
		if ref.Host == "" {
			return fmt.Errorf("%s is on disk, so it has no name for the mirror: take it off the list, and add it to the file with `names`", ref)
		}
		e.add(ref)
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
		source.Digest, source.Layout = asked.Digest, e.fromFile(source.Layout)
	}
	if e.listed != nil && e.listed(source) {
		return
	}
	repository := asked.Repository
	if source.Host == e.Mirror.Host && source == asked {
		repository = strings.TrimPrefix(repository, e.Mirror.Prefix+"/")
	}
	if asked.Tag == "" {
		e.addPin(source, repository)
		return
	}
	renamed := source.Repository != asked.Repository || source.Host == ""
	if owner, taken := e.owners[e.fullName(repository, asked.Tag)]; taken {
		switch sameTag := path.Base(owner.Repository) == path.Base(source.Repository) && owner.Tag == source.Tag; {
		case sameTag && source.Digest != "" && source.Digest != owner.Digest:
			source.Tag = ""
			e.addPin(source, repository)
			return
		case sameTag && (kubernetes.IsRegistry(asked.Host) || owner.Host == source.Host && owner.Repository == source.Repository):
			return
		case kubernetes.IsRegistry(asked.Host):
			e.notes = append(e.notes, fmt.Sprintf("%s is left out: the mirror gets that name from %s", source, owner))
			return
		}
		host := strings.NewReplacer(":", "-", "[", "", "]", "").Replace(asked.Host)
		if repository, renamed = host+"/"+repository, true; e.Flatten {
			repository = strings.ReplaceAll(repository, "/", "-")
		}
		if _, again := e.owners[e.fullName(repository, asked.Tag)]; again {
			return
		}
		e.notes = append(e.notes, fmt.Sprintf("%s is named %s, because %s has its usual name", source, repository, owner))
	}
	e.write(source, e.settings(source, asked, repository, renamed))
}

func (e *entries) addPin(source config.Reference, repository string) {
	name := e.fullName(repository, source.Digest.String())
	if _, taken := e.owners[name]; taken {
		return
	}
	var settings []string
	if e.owners[name] = source; source.Repository != repository || source.Host == "" {
		settings = []string{"names: " + scalar(repository)}
	}
	e.write(source, settings)
}

var (
	// oneArchitecture matches a repository or tag that says that it is for one platform.
	oneArchitecture = regexp.MustCompile(`-(amd64|arm64|arm|ppc64le|s390x)(:|$)`)
	etcdWithoutList = regexp.MustCompile(`^quay\.io/coreos/etcd:v3\.4\.\d+$`)
	etcdRelease     = regexp.MustCompile(`^v3\.\d+\.\d+$`)
)

func (e *entries) settings(source, asked config.Reference, repository string, renamed bool) (lines []string) {
	recipe := recipes.ForRepository(asked.Repository)
	e.owners[e.fullName(repository, asked.Tag)] = source
	var extra []string
	if renamed {
		extra = recipes.Names(recipe, asked.Tag)
	}
	if recipe == "etcd" && etcdRelease.MatchString(asked.Tag) {
		extra = []string{"etcd:" + recipes.Version(asked.Tag) + "-0"} // as kubeadm spells it
	}
	names := []string{scalar(repository)}
	for _, name := range extra {
		full := e.fullName(config.SplitName(name))
		if _, taken := e.owners[full]; !taken && !slices.ContainsFunc(e.Images, func(other config.Reference) bool { return e.fullName(other.Repository, other.Tag) == full }) {
			e.owners[full], names = source, append(names, `"`+name+`"`)
		}
	}
	if renamed || len(names) > 1 {
		lines = append(lines, "names: ["+strings.Join(names, ", ")+"]")
	}
	if match := oneArchitecture.FindStringSubmatch(asked.Repository + ":" + asked.Tag); match != nil {
		lines = append(lines, "platforms: [linux/"+match[1]+"] # its name says that it has no other")
	} else if e.ownPlatforms {
		lines = append(lines, "platforms: "+platformList(e.Platforms))
	}
	if etcdWithoutList.MatchString(asked.String()) {
		lines = append(lines, "# The bare tag is amd64 only, and each other platform has a tag of its own.",
			`platform-tags: {linux/amd64: "{tag}", linux/arm64: "{tag}-arm64", linux/ppc64le: "{tag}-ppc64le"}`)
	}
	if recipe != "" {
		lines = append(lines, "recipe: "+recipe)
	}
	return lines
}

func (e *entries) write(source config.Reference, settings []string) {
	if e.heading != "" {
		e.lines, e.heading = append(e.lines, e.heading), ""
	}
	e.lines, e.added = append(e.lines, "- source: "+scalar(source.String())), e.added+1
	for _, line := range settings {
		e.lines = append(e.lines, "  "+line)
	}
}
