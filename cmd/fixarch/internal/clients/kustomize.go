package clients

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
)

// kustomize writes `images`, with single tags and digests before whole repositories. kustomize applies its entries in
// order, and an image that has its new name matches no later one.
func (s *site) kustomize() error {
	mirror, err := s.Published()
	if err != nil {
		return err
	}
	var exceptions, repositories []string
	moves := map[config.Reference]string{}
	move := func(source config.Reference, to string) {
		source.Tag, source.Digest = "", ""
		if moves[source] == "" && source.String() != to {
			moves[source] = to
			repositories = append(repositories, kustomizeEntries(source, "newName: "+to)...)
		}
	}
	for _, asked := range mirror.Sources() {
		to, err := mirror.Lookup(asked, false)
		if err != nil {
			s.warn("%s is left out: %v", asked, err)
			continue
		}
		newName := to.Host + "/" + to.Repository
		repository := config.Reference{Host: asked.Host, Repository: asked.Repository}
		move(asked, newName)
		sameName := moves[repository] == newName || repository.String() == newName
		if !sameName || to.Tag != asked.Tag || to.Digest != asked.Digest {
			exceptions = append(exceptions, kustomizeEntries(asked, kustomizeKeys(to))...)
		}
	}
	for _, image := range s.sources {
		if image.Tags.IsSelector() && !image.IsNamespace() {
			move(image.Source, s.mirror+"/"+s.mainRepository(image))
		}
	}
	s.file("kustomization.yaml", `# Merge into kustomization.yaml.
# Print this again after a publish that changes a pinned image.
# kustomize changes only containers' images. For the others, pipe its output through "fixarch rewrite".
images:
%s`, strings.Join(slices.Concat(exceptions, repositories), ""))
	return nil
}

func kustomizeKeys(to config.Reference) string {
	keys := "newName: " + to.Host + "/" + to.Repository
	if to.Tag != "" {
		keys += fmt.Sprintf("\n    newTag: %q", to.Tag)
	}
	if to.Digest != "" {
		keys += "\n    digest: " + to.Digest.String()
	}
	return keys
}

// kustomizeEntries has one for each spelling of a name on Docker Hub, since kustomize compares names as text.
func kustomizeEntries(asked config.Reference, keys string) (entries []string) {
	spellings := []string{asked.String()}
	if short, found := strings.CutPrefix(asked.String(), "docker.io/"); found {
		spellings = append(spellings, short)
		if shorter, found := strings.CutPrefix(short, "library/"); found {
			spellings = append(spellings, "docker.io/"+shorter, shorter)
		}
	}
	for _, name := range spellings {
		entries = append(entries, fmt.Sprintf("  - name: %q\n    %s\n", name, keys))
	}
	return entries
}
