package kubernetes

import (
	"fmt"
	"strings"
	"testing"
)

func TestReleases(t *testing.T) {
	for version, want := range map[string]string{
		"1.19.0":       "k8s.gcr.io v1beta2 [etcd:3.4.9-1 coredns:1.7.0 pause:3.2] coredns:1.7.0",
		"v1.21.1":      "k8s.gcr.io v1beta2 [etcd:3.4.13-0 coredns/coredns:v1.8.0 pause:3.4.1] coredns/coredns:v1.8.0",
		"v1.21.2":      "k8s.gcr.io v1beta2 [etcd:3.4.13-0 coredns/coredns:v1.8.0 pause:3.4.1] coredns:v1.8.0",
		"v1.24.8":      "k8s.gcr.io v1beta3 [etcd:3.5.5-0 coredns/coredns:v1.8.6 pause:3.7] coredns:v1.8.6",
		"v1.24.9":      "registry.k8s.io v1beta3 [etcd:3.5.6-0 coredns/coredns:v1.8.6 pause:3.7] coredns:v1.8.6",
		"v1.31.0":      "registry.k8s.io v1beta4 [etcd:3.5.15-0 coredns/coredns:v1.11.1 pause:3.10] coredns:v1.11.1",
		"v1.37.0-rc.0": "registry.k8s.io v1beta4 [etcd:3.7.0-0 coredns/coredns:v1.14.6 pause:3.10.2] coredns:v1.14.6",
	} {
		r, err := Parse(version)
		api := strings.TrimPrefix(r.ConfigAPI(), "kubeadm.k8s.io/")
		got := fmt.Sprint(r.DefaultRegistry(), " ", api, " ", r.Images(false)[4:], " ", r.Images(true)[5])
		if err != nil || got != want {
			t.Errorf("%s: got %s, %v", version, got, err)
		}
	}
}

func TestNothingIsGuessed(t *testing.T) {
	for _, version := range []string{"v1.18.20", "v1.36.99", "v1.99.0", "v1.34.0-rc.1", "v1.34.3+k3s1", "v1.34", "stable"} {
		if r, _ := Parse(version); r.Known() {
			t.Errorf("%s gives %+v", version, r)
		}
	}
}

func TestTheTableHasNoGap(t *testing.T) {
	for minor := 19; minor <= 37; minor++ {
		for patch, ended := 0, false; patch < 30; patch++ {
			r, _ := Parse(fmt.Sprintf("1.%d.%d", minor, patch))
			if r.Known() && ended || !r.Known() && patch == 0 {
				t.Errorf("a gap before %s", r.Version)
			}
			ended = !r.Known()
		}
	}
}

func TestCurrentReleases(t *testing.T) {
	for version, want := range map[string]string{
		"v1.35.12": "3.6.6-0 v1.13.1 3.10.1",
		"v1.36.8":  "3.6.8-0 v1.14.2 3.10.2",
		"v1.37.1":  "3.7.0-0 v1.14.6 3.10.2",
		"v1.37.3":  "3.7.0-0 v1.14.6 3.10.2",
	} {
		if r, _ := Parse(version); r.Etcd+" "+r.CoreDNS+" "+r.Pause != want {
			t.Errorf("%s gives %+v, want %s", version, r, want)
		}
	}
}
