package report

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// parsedMetrics gives each value by its metric's name and status, as Prometheus's parser reads them.
func parsedMetrics(t *testing.T, r *pipeline.Report) map[string]float64 {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(render(t, r, Prometheus, 0)))
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, pair := range metric.GetLabel() {
				labels[pair.GetName()] = pair.GetValue()
			}
			if labels["command"] != r.Command || labels["shard"] != r.Shard || labels["mirror"] != text.OneLine(r.Mirror) {
				t.Errorf("%s has the labels %q", name, labels)
			}
			if metric.TimestampMs != nil {
				t.Errorf("%s has a timestamp, for which node_exporter drops the file", name)
			}
			values[strings.TrimSpace(name+" "+labels["status"])] = metric.GetGauge().GetValue()
		}
	}
	return values
}

func TestMetricsCountTheRun(t *testing.T) {
	r := sample("publish")
	r.Mirror, r.Shard = "oci:\"}\\\xff"+hostile, "1/2"
	warnings := []finding.Finding{{Severity: finding.Warning}, {Severity: finding.Warning, Accepted: "known"}}
	r.Images = append(r.Images,
		&pipeline.Image{Status: pipeline.Mended, Changed: true, Bytes: 700, Findings: warnings},
		&pipeline.Image{Status: pipeline.Mended},
	)
	want := map[string]float64{
		"fixarch_images healthy": 0, "fixarch_images mended": 2, "fixarch_images copied": 0,
		"fixarch_images faulty": 1, "fixarch_images failed": 1,
		"fixarch_changed_images": 1, "fixarch_warnings": 1, "fixarch_upload_bytes": 700,
	}
	if got := parsedMetrics(t, r); !maps.Equal(got, want) {
		t.Errorf("without a time: got %v, want %v", got, want)
	}
	r.Time, r.DurationSeconds = time.Unix(1_800_000_000, 0), 12.5
	want["fixarch_last_run_timestamp_seconds"], want["fixarch_last_run_duration_seconds"] = 1_800_000_000, 12.5
	if got := parsedMetrics(t, r); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPageTellsTheTime(t *testing.T) {
	r := sample("publish")
	if out := render(t, r, HTML, 0); strings.Contains(out, "<time") {
		t.Errorf("a report without a time shows one:\n%s", out)
	}
	r.Time, r.DurationSeconds = time.Date(2027, 1, 15, 8, 0, 5, 0, time.UTC), 12.5
	const want = `<time datetime="2027-01-15T08:00:05Z">2027-01-15 08:00:05 UTC</time>, after 12.5 s`
	if out := render(t, r, HTML, 0); !strings.Contains(out, want) {
		t.Errorf("%s is missing from:\n%s", want, out)
	}
}
