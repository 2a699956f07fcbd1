package clients

import (
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// hostFolder is what keep-host puts before the names of a host's images. It is empty, or ends with a slash.
func (s *site) hostFolder(host string) string {
	if !s.Config.KeepHost {
		return ""
	}
	image := &config.Image{Source: config.Reference{Host: host, Repository: "image"}}
	return strings.TrimSuffix(s.Config.Repositories(image)[0], "image")
}

// kubernetesFolder is the hostFolder of kubeadm's images. Old releases have another host than new ones.
func (s *site) kubernetesFolder() string {
	var folders []string
	for _, repository := range []string{"kube-apiserver", "pause"} {
		for _, t := range s.targets {
			folder, name := path.Split(t.Names[0])
			if !s.Config.KeepHost || !strings.HasPrefix(name, repository+":") {
				continue
			}
			if name == "kube-apiserver:"+s.release.Version {
				return folder
			}
			folders = append(folders, folder)
		}
	}
	usual := s.hostFolder(kubernetes.Registry)
	if len(folders) == 0 || slices.Contains(folders, usual) {
		return usual
	}
	return folders[0]
}

// under is the address of a folder on the mirror.
func (s *site) under(folder string) string { return path.Join(s.mirror, folder) }

// mainRepository is where an image is to be found: under its usual path if it has that, else its first name.
func (s *site) mainRepository(image *config.Image) string {
	repositories := s.Config.Repositories(image)
	usual := s.hostFolder(image.Source.Host) + image.Source.Repository
	if slices.Contains(repositories, usual) {
		return usual
	}
	return repositories[0]
}

// has reports whether the mirror has a name, counting a tag that a selector would choose.
func (s *site) has(name string) bool {
	repository, tag := config.SplitName(name)
	cfg := *s.Config
	cfg.Images = namespace.Expand(s.Config, func(entry *config.Image) []string {
		return namespace.Behind(entry, repository)
	})
	selected := map[*config.Image][]string{}
	for i := range cfg.Images {
		if image := &cfg.Images[i]; image.Tags.IsSelector() {
			selected[image] = image.Tags.Select([]string{tag, "v" + strings.TrimSuffix(tag, "-0")})
		}
	}
	targets, err := cfg.Targets(selected)
	if err != nil {
		targets = s.targets
	}
	return slices.ContainsFunc(targets, func(t config.Target) bool { return slices.Contains(t.Names, name) })
}

// hasKubernetes is has for a name as kubeadm asks for it.
func (s *site) hasKubernetes(name string) bool { return s.has(s.kubernetesFolder() + name) }

// newest is a repository's highest listed version, or "".
func (s *site) newest(repository string) string {
	var tags []string
	for _, t := range s.targets {
		for _, name := range t.Names {
			if tag, found := strings.CutPrefix(name, repository+":"); found {
				tags = append(tags, tag)
			}
		}
	}
	return strings.Join(config.Tags{Semver: ">=0.0.0-0", Latest: 1}.Select(tags), "")
}

// tagFor is the wanted tag if the mirror has it, else the newest that it has, or "".
func (s *site) tagFor(repository, wanted string) string {
	for _, tag := range []string{wanted, "v" + recipes.Version(wanted)} {
		if wanted != "" && s.has(repository+":"+tag) {
			return tag
		}
	}
	return s.newest(repository)
}

// need warns of those of Kubernetes' images that the mirror lacks.
func (s *site) need(client string, names ...string) {
	if lacking := filter.Without(names, s.hasKubernetes); len(lacking) > 0 {
		s.warn("%s asks the mirror for %s, which %s does not list: %s", client, strings.Join(lacking, ", "),
			s.Config.File, s.howToAdd("add to it with `fixarch init --add`, or give `names`"))
	}
}

// pause is the mirror's sandbox image, or "".
func (s *site) pause(client string) string {
	repository := s.kubernetesFolder() + "pause"
	tag := s.tagFor(repository, s.release.Pause)
	if tag == "" {
		s.warn("%s starts no pod without a pause image, and %s lists no fixed tag of it: "+
			"%s, or name the release with --kubernetes", client, s.Config.File, s.outside("add one"))
		return ""
	}
	return s.under(repository) + ":" + tag
}
