// Package clients writes the settings that make other programs use a mirror, for the configure command: container
// runtimes, cluster installers, Helm, kustomize and Kyverno.
package clients

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload/rewrite"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// Request says what to configure for.
type Request struct {
	Config *config.Config
	// Kubernetes and RuntimeVersion are versions as typed, or "".
	Kubernetes, RuntimeVersion string
	// ConfigPath and LockPath are absolute. Each is "" if no file was named.
	ConfigPath, LockPath string
	// Published reads the lock.
	Published func() (*rewrite.Mirror, error)
	// PublicKey gives a key's PEM.
	PublicKey func(ref string) ([]byte, error)
	// Complete finds the tags of a release that the table lacks, with a warning if they are assumed. It may be nil.
	Complete func(kubernetes.Release) (kubernetes.Release, string)
}

// File is one file of settings, under its path on a node or its usual name.
type File struct {
	Path, Content string
	// Merge, if set, gives a node's own file with the settings in it, and what its owner should hear of that.
	Merge func(existing []byte) (merged []byte, notes []string, err error)
}

// Settings are a client's files, and what it would ask for in vain.
type Settings struct {
	Files    []File
	Copies   []Copy
	Warnings []string
}

var writers = map[string]func(*site) error{
	"kubeadm": (*site).kubeadm, "cluster-api": (*site).clusterAPI, "kubespray": (*site).kubespray,
	"kind": (*site).kind, "containerd": (*site).containerd, "cri-o": (*site).criO, "k3s": (*site).k3s,
	"kustomize": (*site).kustomize, "helm": (*site).helm, "kyverno": (*site).kyverno,
}

// Names lists the clients.
func Names() []string { return slices.Sorted(maps.Keys(writers)) }

// Configure gives a client's settings. It contacts no registry, and takes the mirror to hold what the config lists.
func Configure(client string, r Request) (Settings, error) {
	write := writers[client]
	switch {
	case write == nil:
		return Settings{}, fmt.Errorf("%q is not a client: choose one of %s", client, strings.Join(Names(), ", "))
	case r.Config.Mirror.Host == "":
		how := "publish"
		if r.Config.Imported {
			how = "import"
		}
		return Settings{}, fmt.Errorf("the mirror is a folder, which nodes cannot pull from: "+
			"%s to a registry, set `mirror` to the address at which `fixarch serve` has the folder, "+
			"or load nodes with `fixarch export --platform`", how)
	case r.RuntimeVersion != "" && client != "containerd" && client != "kyverno":
		return Settings{}, errors.New("--runtime-version applies only to containerd and kyverno")
	case r.LockPath != "" && client != "kustomize" && client != "helm":
		return Settings{}, errors.New("--lock applies only to kustomize and helm")
	}
	targets, err := r.Config.Targets(nil)
	if err != nil {
		return Settings{}, err
	}
	s := &site{Request: r, targets: targets, mirror: r.Config.Mirror.String()}
	for i, image := range r.Config.Images {
		if _, inside := r.Config.Mirror.NameOf(image.Source); image.Source.Host != "" && !inside {
			s.sources = append(s.sources, &r.Config.Images[i])
		}
	}
	for _, registry := range r.Config.Registries {
		if registry.Host == r.Config.Mirror.Host {
			s.registry = registry
		}
	}
	if r.Kubernetes == "" {
		// Without a kube-apiserver, the release stays unknown.
		s.release, _ = kubernetes.Parse(s.newest(s.kubernetesFolder() + "kube-apiserver"))
	} else if s.release, err = kubernetes.Parse(r.Kubernetes); err != nil {
		return Settings{}, fmt.Errorf("--kubernetes: %w", err)
	}
	if r.Complete != nil && s.release.Version != "" {
		var warning string
		s.release, warning = r.Complete(s.release)
		if warning != "" {
			s.warn("%s", warning)
		}
	}
	err = write(s)
	return s.Settings, err
}

// site is a mirror, and the settings written for it so far.
type site struct {
	Request
	Settings
	targets []config.Target
	mirror  string
	// sources are the images that come from a registry, and not from the mirror itself.
	sources []*config.Image
	// registry has the settings of the mirror's host.
	registry config.Registry
	// release has no Version if nothing names one.
	release kubernetes.Release
}

func (s *site) file(path, format string, args ...any) {
	s.Files = append(s.Files, File{Path: path, Content: fmt.Sprintf(format, args...)})
}

// howToAdd gives the usual advice for names that the mirror lacks, unless archives fill it.
func (s *site) howToAdd(usual string) string {
	if s.Config.Imported {
		return "add that outside, and follow the new archive with `fixarch init --add --from-archive FILE`"
	}
	return usual
}

// outside gives advice that changes what the mirror holds. Where archives fill it, that cannot be done in this file.
func (s *site) outside(advice string) string {
	if s.Config.Imported {
		return advice + " outside and bring a new archive"
	}
	return advice
}

func (s *site) warn(format string, args ...any) {
	s.Warnings = filter.AppendNew(s.Warnings, fmt.Sprintf(format, args...))
}
