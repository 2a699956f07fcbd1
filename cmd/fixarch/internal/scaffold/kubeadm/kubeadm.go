// Package kubeadm finds the images of a Kubernetes release that is newer than fixarch's own table.
package kubeadm

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"strings"
	"time"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// Complete fills in the etcd, CoreDNS and pause tags of a release that the table lacks. It asks the kubeadm on
// PATH if that has the same version. Otherwise it takes the tags of the minor's newest known patch, and warns.
// A release of an unknown minor comes back as it was.
func Complete(ctx context.Context, release kubernetes.Release) (completed kubernetes.Release, warning string) {
	if release.Known() {
		return release, ""
	}
	if asked, ok := ask(ctx, "kubeadm", release); ok {
		return asked, ""
	}
	previous, found := release.Previous()
	if !found {
		return release, ""
	}
	release.Etcd, release.CoreDNS, release.Pause = previous.Etcd, previous.CoreDNS, previous.Pause
	return release, fmt.Sprintf("Kubernetes %s is newer than this fixarch knows, so the etcd, CoreDNS and pause "+
		"tags are those of %s. A patch release can change them: to be sure, put kubeadm %[1]s on PATH",
		release.Version, previous.Version)
}

// ask gets the tags from kubeadm. It trusts only that of the release itself, since the tags are constants in the
// program.
func ask(ctx context.Context, program string, release kubernetes.Release) (_ kubernetes.Release, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	run := func(args ...string) ([]byte, error) {
		return exec.CommandContext(ctx, program, args...).Output() //nolint:gosec // the version has been parsed
	}
	version, err := run("version", "-o", "short")
	if err != nil || strings.TrimSpace(string(version)) != release.Version {
		return release, false
	}
	// Without a version, kubeadm would look one up online.
	images, err := run("config", "images", "list", "--kubernetes-version", release.Version)
	if err != nil {
		return release, false
	}
	tags := map[string]string{}
	for image := range strings.FieldsSeq(string(images)) {
		if ref, err := config.ParseReference(image); err == nil {
			tags[path.Base(ref.Repository)] = ref.Tag
		}
	}
	release.Etcd, release.CoreDNS, release.Pause = tags["etcd"], tags["coredns"], tags["pause"]
	return release, release.Etcd != "" && release.CoreDNS != "" && release.Pause != ""
}
