package rewrite

import (
	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// index narrows a lookup to the few targets that it concerns, however many the mirror has.
type index struct {
	// targets has places in Mirror.targets, under a repository with a tag or a digest. Under a repository alone it has
	// only the first, which shows that the repository is known.
	targets map[config.Reference][]int
	// selectors has the places of the config's images that choose their tags, under a repository.
	selectors map[config.Reference][]int
	// namespaces are the config's, if there is no lock to say what they have.
	namespaces []*config.Image
}

// repositoryOf is a reference's repository, with one host for Kubernetes' registries.
func repositoryOf(ref config.Reference) config.Reference {
	if kubernetes.IsRegistry(ref.Host) {
		ref.Host = kubernetes.Registry
	}
	return config.Reference{Host: ref.Host, Repository: ref.Repository}
}

func withTag(repository config.Reference, tag string) config.Reference {
	repository.Tag = tag
	return repository
}

func withDigest(repository config.Reference, d digest.Digest) config.Reference {
	repository.Digest = d
	return repository
}

func (m *Mirror) newIndex() index {
	x := index{targets: map[config.Reference][]int{}, selectors: map[config.Reference][]int{}}
	for i, t := range m.targets {
		for _, c := range m.copiesOf(t) {
			for _, key := range c.keys() {
				if isRepository := key.Tag == "" && key.Digest == ""; !isRepository || x.targets[key] == nil {
					x.targets[key] = append(x.targets[key], i)
				}
			}
		}
	}
	for i, image := range m.config.Images {
		// With a lock, the targets have all that a selector chose.
		if m.lock != nil || image.Tags.Latest > 0 {
			continue
		}
		if image.IsNamespace() {
			x.namespaces = append(x.namespaces, &m.config.Images[i])
		}
		if !image.Tags.IsSelector() {
			continue
		}
		for _, ref := range append(filter.Map(m.config.Repositories(&image), m.config.Mirror.At), image.Source) {
			x.selectors[repositoryOf(ref)] = append(x.selectors[repositoryOf(ref)], i)
		}
	}
	return x
}

// keys lists every way in which a reference can lead to the copy.
func (c mirrored) keys() (keys []config.Reference) {
	digests := []digest.Digest{c.target.Source.Digest, c.locked.SourceDigest, c.locked.Digest}
	for _, p := range c.locked.Platforms {
		digests = append(digests, p.SourceDigest, p.Digest)
	}
	for _, repository := range []config.Reference{repositoryOf(c.target.Source), repositoryOf(c.at)} {
		keys = append(keys, repository, withTag(repository, c.target.Source.Tag), withTag(repository, c.at.Tag))
		for _, d := range digests {
			keys = append(keys, withDigest(repository, d))
		}
	}
	return keys
}

// targetsFor gives the targets that may serve a reference, in their order. usual is its default place on the mirror.
func (m *Mirror) targetsFor(asked, usual config.Reference) []config.Target {
	var listed, selectors []int
	for _, repository := range []config.Reference{repositoryOf(asked), repositoryOf(usual)} {
		listed = filter.SortedSet(listed, m.index.targets[repository],
			m.index.targets[withTag(repository, asked.Tag)], m.index.targets[withDigest(repository, asked.Digest)])
		selectors = filter.SortedSet(selectors, m.index.selectors[repository])
	}
	targets := filter.Map(listed, func(i int) config.Target { return m.targets[i] })
	for _, i := range selectors {
		targets = append(targets, m.selected(m.config.Images[i], []string{asked.Tag})...)
	}
	for _, entry := range m.index.namespaces {
		candidates := append(namespace.Behind(entry, asked.Repository), asked.Repository)
		for _, member := range namespace.Members(m.config, entry, candidates) {
			targets = append(targets, m.selected(member, []string{asked.Tag})...)
		}
	}
	return targets
}
