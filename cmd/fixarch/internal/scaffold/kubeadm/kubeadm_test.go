package kubeadm

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// futureKubeadm stands in for a release that does not exist yet.
const futureKubeadm = `#!/bin/sh
case $1 in
version) echo %s ;;
config) echo "registry.k8s.io/coredns/coredns:v9.0.0 registry.k8s.io/pause:9.1 %s" ;;
esac`

func TestComplete(t *testing.T) {
	const etcd = "registry.k8s.io/etcd:9.2.0-0"
	for name, c := range map[string]struct{ release, onPath, etcd, tags, warning string }{
		"the table has it":          {"v1.36.8", "v1.36.8", etcd, "3.6.8-0 v1.14.2 3.10.2", ""},
		"a newer patch":             {"v1.33.99", "", "", "3.5.24-0 v1.12.0 3.10", "those of v1.33.13"},
		"its own kubeadm":           {"v1.33.99", "v1.33.99", etcd, "9.2.0-0 v9.0.0 9.1", ""},
		"another kubeadm":           {"v1.33.99", "v1.33.98", etcd, "3.5.24-0 v1.12.0 3.10", "those of v1.33.13"},
		"a kubeadm that lists less": {"v1.33.99", "v1.33.99", "", "3.5.24-0 v1.12.0 3.10", "those of v1.33.13"},
		"a newer minor":             {"v1.99.0", "", "", "  ", ""},
		"a newer minor's kubeadm":   {"v1.99.0", "v1.99.0", etcd, "9.2.0-0 v9.0.0 9.1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("PATH", dir)
			if c.onPath != "" {
				WriteFiles(dir, Program("kubeadm", fmt.Appendf(nil, futureKubeadm, c.onPath, c.etcd)))
			}
			got, warning := Complete(t.Context(), Must(kubernetes.Parse(c.release)))
			if tags := got.Etcd + " " + got.CoreDNS + " " + got.Pause; tags != c.tags || got.Version != c.release {
				t.Errorf("got %+v, want the tags %q", got, c.tags)
			}
			if !strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
				t.Errorf("the warning is %q, want %q", warning, c.warning)
			}
		})
	}
}

func TestTheRealKubeadmAgreesWithTheTable(t *testing.T) {
	program, err := rig.Installed("conda", "bin", "kubeadm")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	want := Must(kubernetes.Parse("v1.34.3"))
	blank := want
	blank.Etcd, blank.CoreDNS, blank.Pause = "", "", ""
	if got, ok := ask(t.Context(), program, blank); !ok || got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
