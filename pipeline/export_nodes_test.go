package pipeline_test

import (
	"bytes"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

func (w *world) exportFor(targets ...string) (archive string, result outcome) {
	var out bytes.Buffer
	how := pipeline.ExportOptions{Stream: &out}
	for _, target := range targets {
		how.Platforms = append(how.Platforms, Must(platforms.Parse(target)))
	}
	result = call(w, pipeline.Export, how)
	return out.String(), result
}

func TestAnExportForNodesPacksEachPlatformThatIsNamed(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", TinyList("1", amd64, arm64, s390x))
	w.config("images: ${UP}/app:1")
	w.publish().ok()
	archive, result := w.exportFor(amd64, s390x)
	equal(w, "platforms in the report", len(result.ok().Images[0].Platforms), 2)
	for i, want := range []bool{true, false, true} {
		layer := source.Children[i].Blobs[1]
		equal(w, "the layer of "+source.Children[i].Platform.Architecture,
			strings.Contains(archive, string(layer.Content)), want)
	}

	archive, result = w.exportFor(amd64, "linux/riscv64")
	equal(w, "the missing platform", result.is(pipeline.Faulty).finding(finding.MissingPlatform).Platform,
		"linux/riscv64")
	w.has(result.finding(finding.MissingPlatform).Next, "--only")
	equal(w, "bytes written", len(archive), 0)

	w.config("images: ${UP}/app:1\nimported: true")
	_, result = w.exportFor("linux/riscv64")
	w.has(result.finding(finding.MissingPlatform).Next, "--only", "outside")
}

func TestAnExportForNodesSkipsArtifactsWithANote(t *testing.T) {
	w := newWorld(t)
	chart := Artifact(ocispec.Manifest{}, NewBlob("application/vnd.cncf.helm.config.v1+json", []byte("{}")),
		NewBlob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", []byte("the chart")))
	w.up.Push("app:1", TinyList("1", amd64))
	w.up.Push("chart:1", chart)
	w.up.Push("charts:1", List(chart))
	w.config("images: ['${UP}/app:1', '${UP}/chart:1', '${UP}/charts:1']")
	w.publish().ok()
	archive, result := w.exportFor(amd64)
	for _, skipped := range result.ok().Images[1:] {
		w.has(strings.Join(skipped.Notes, " "), "artifact", "skipped")
	}
	w.has(archive, "/app:1")
	w.lacks(archive, "chart")

	w.options.Only = []string{"chart*"}
	if archive, result := w.exportFor(amd64); result.passed() || archive != "" {
		t.Errorf("an export of no image at all gave %s", result)
	}
}
