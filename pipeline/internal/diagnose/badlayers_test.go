package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// withLayers is an image whose layers each have the faults.
func withLayers(count int, faults ...scan.Fault) (child Child) {
	child.Config.OS = "linux"
	child.Layers = slices.Repeat([]Layer{{Digest: "D", MediaType: ocispec.MediaTypeImageLayerGzip, Faults: faults}}, count)
	return child
}

func TestWhatALayersFaultsComeTo(t *testing.T) {
	link := scan.Fault{Kind: scan.DanglingHardlink, Path: "/y", Detail: "/x"}
	links := link
	links.More = 7
	const aboutLink = "in layer 1 (D), /y is a hard link to /x, which is no earlier file of that layer"
	windows, chart := withLayers(1, link), withLayers(1, link)
	windows.Evidence.WindowsLayout = true
	chart.Layers[0].MediaType = "application/vnd.example.chart"
	for name, c := range map[string]struct {
		child Child
		os    string
		want  []string
	}{
		"a refusal": {withLayers(1, link), "linux", []string{"error /y: " + aboutLink + ", so containerd cannot unpack it"}},
		"more than are listed": {withLayers(1, links), "linux", []string{
			"error /y: " + aboutLink + ", so containerd cannot unpack it",
			"error : " + aboutLink + "; the layers have 7 more of that kind",
		}},
		"one warning of a kind": {withLayers(2, scan.Fault{Kind: scan.RepeatedPath, Path: "/a", More: 1}), "linux", []string{
			"warning /a: in layer 1 (D), /a has more than one entry, which podman, CRI-O and Docker refuse (and 3 more of that kind)",
		}},
		"125 layers":      {withLayers(125), "linux", nil},
		"126 layers":      {withLayers(126), "linux", []string{"warning : the image has 126 layers, and Docker takes at most 125"}},
		"500 layers":      {withLayers(500), "linux", []string{"warning : the image has 500 layers, and Docker takes at most 125"}},
		"501 layers":      {withLayers(501), "linux", []string{"error : the image has 501 layers, and overlayfs takes at most 500"}},
		"Windows":         {withLayers(126, link), "windows", nil},
		"Windows's files": {windows, "linux", nil},
		"an artifact":     {chart, "linux", nil},
	} {
		var got []string
		for _, p := range badLayers(c.child, c.os) {
			severity := map[bool]string{false: "error", true: "warning"}[p.Uncertain]
			got = append(got, fmt.Sprintf("%s %s: %s", severity, p.Path, p.Message))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEachFaultOfALayerSaysWhoMinds(t *testing.T) {
	for kind := scan.DanglingHardlink; kind <= scan.HighOwner; kind++ {
		p := badLayers(withLayers(1, scan.Fault{Kind: kind, Path: "/a"}), "linux")[0]
		namesOthers := strings.Contains(p.Message, "podman") || strings.Contains(p.Message, "Docker")
		if namesOthers != p.Uncertain || strings.Contains(p.Message, "containerd") == p.Uncertain {
			t.Errorf("kind %d: got %+v", kind, p)
		}
	}
}
