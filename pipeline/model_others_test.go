package pipeline_test

import (
	"maps"
	"os"
	"slices"
	"strings"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// In these steps of the model, fixarch does not run.

// randomRelease draws from few children, so that tags share them and whole digests. Some need a relabel.
func (m *model) randomRelease(tag string) Manifest {
	first, second := TinyImage(amd64, pick(m, "a", "b")).Build(), TinyImage(arm64, pick(m, "a", "b", "c"))
	if tag == m.childTag {
		return first
	}
	second.Config = pick(m, arm64, arm64, amd64)
	return List(first, second.Build())
}

func (m *model) moveUpstream() {
	tag := pick(m, m.tags...)
	m.tell("%s to %s", tag, m.up.Push("app:"+tag, m.randomRelease(tag)).Digest)
}

func (m *model) toggleATag() {
	if len(m.tags) == 3 {
		m.tags = m.tags[:2]
	} else {
		m.tags = append(m.tags, "3")
	}
	m.tell("the tags: %s", m.tags)
	m.configure()
}

func (m *model) rename() {
	m.repositories = pick(m, []string{"app"}, []string{"team/app"}, []string{"app", "team/app"}, []string{"new/app"})
	m.tell("the repositories: %s", m.repositories)
	m.configure()
}

func (m *model) pushAsTheirs(mirror *modelMirror, name string, image Manifest) {
	m.theirs[name+"@"+image.Digest.String()] = true
	mirror.Push(name, image)
	m.tell("%s on %s to %s", name, mirror.title, image.Digest)
}

func (m *model) pushAsOwner() {
	if m.inPlace {
		m.pushAsTheirs(m.mirrors[0], ownName, m.randomRelease("1"))
	}
}

// pushAsStranger tags an image that may share content with ours, moves one of our names, or takes a tag that looks
// like an attachment's.
func (m *model) pushAsStranger() {
	mirror, repository := pick(m, m.mirrors...), pick(m, m.repositories...)
	tag := pick(m, "theirs", "theirs", pick(m, m.tags...), "sha256-")
	if served := slices.Sorted(maps.Keys(m.survey(mirror, repository).served)); tag == "sha256-" {
		if len(served) == 0 {
			return
		}
		// With bundles, the bare tag is fixarch's to write.
		if tag += pick(m, served...).Encoded(); strings.Contains(m.formats, "bundle") || pick(m, true, false) {
			tag += ".imgpkg"
		}
	}
	m.pushAsTheirs(mirror, repository+":"+tag, m.randomRelease(tag))
}

// deleteOnMirror takes a tag, manifest or blob that fixarch can bring back, or do without.
func (m *model) deleteOnMirror() {
	mirror, repository := pick(m, m.mirrors...), pick(m, m.repositories...)
	s := m.survey(mirror, repository)
	var paths []string
	for tag := range s.Tags {
		paths = append(paths, "/manifests/"+tag)
	}
	for d := range s.served {
		paths = append(paths, "/manifests/"+d.String())
		for _, blob := range s.Manifests[d].Blobs() {
			if s.Blobs[blob] {
				paths = append(paths, "/blobs/"+blob.String())
			}
		}
	}
	slices.Sort(paths)
	// A signature's digests depend on the registry's port, so it is drawn by its tag.
	choice, part := m.random.IntN(1<<20), m.random.IntN(1<<20)
	if len(paths) == 0 {
		return
	}
	path := paths[choice%len(paths)]
	if links := s.Manifests[s.Tags[strings.TrimPrefix(path, "/manifests/")]]; strings.HasSuffix(path, ".sig") && part%2 == 0 {
		if blobs := links.Blobs(); s.Blobs[blobs[part/2%len(blobs)]] {
			path = "/blobs/" + blobs[part/2%len(blobs)].String()
		}
	}
	m.tell("%s on %s", repository+path, mirror.title)
	mirror.Delete(repository + path)
}

func (m *model) collectGarbage() {
	for _, mirror := range m.mirrors {
		mirror.CollectGarbage()
	}
}

func (m *model) takeDown() {
	if len(m.mirrors) > 1 && m.allUp() {
		mirror := m.mirrors[pick(m, 0, 1, 1)]
		mirror.downFor = 3 + m.random.IntN(6)
		m.tell("%s", mirror.title)
	}
}

func (m *model) mislayLock() {
	if at := m.random.IntN(len(m.locks) + 2); at < len(m.locks) {
		m.tell("it is as publish %d of %d left it", at+1, len(m.locks))
		m.write("images.lock", m.locks[at])
		return
	}
	m.tell("it is lost")
	Check(os.RemoveAll(m.options.Lock))
}
