package report

import (
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

// metrics are gauges about the last run. The run's labels let several files share one collector's folder.
func metrics(r *pipeline.Report) (string, error) {
	run := []*dto.LabelPair{
		label("command", r.Command), label("config", r.Config), label("mirror", r.Mirror), label("shard", r.Shard),
	}
	// A status with no image is written as 0, so that its series does not come and go.
	counts := map[pipeline.Status]float64{
		pipeline.Healthy: 0, pipeline.Mended: 0, pipeline.Copied: 0, pipeline.Faulty: 0, pipeline.Failed: 0,
	}
	var changed, warnings, bytes float64
	for _, image := range r.Images {
		counts[image.Status]++
		bytes += float64(image.Bytes)
		if image.Changed {
			changed++
		}
		warnings += float64(len(filter.Where(image.Findings, isWarning)))
	}
	var byStatus []*dto.Metric
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		byStatus = append(byStatus, reading(counts[status], append(slices.Clone(run), label("status", string(status)))))
	}
	gauges := []*dto.MetricFamily{
		gauge("images", "Images in the last run, by status.", byStatus...),
		gauge("changed_images", "Images for which the last run wrote, or would write.", reading(changed, run)),
		gauge("warnings", "Warnings in the last run that were neither accepted nor mended.", reading(warnings, run)),
		gauge("upload_bytes", "Bytes that the last run uploaded, or would upload.", reading(bytes, run)),
	}
	if !r.Time.IsZero() { // reports that older releases wrote have no time
		gauges = append(gauges,
			gauge("last_run_timestamp_seconds", "When the last run ended.", reading(float64(r.Time.Unix()), run)),
			gauge("last_run_duration_seconds", "How long the last run took.", reading(r.DurationSeconds, run)),
		)
	}
	var out strings.Builder
	for _, g := range gauges {
		if _, err := expfmt.MetricFamilyToText(&out, g); err != nil {
			return "", err
		}
	}
	return out.String(), nil
}

func gauge(name, help string, samples ...*dto.Metric) *dto.MetricFamily {
	return &dto.MetricFamily{
		Name: new("fixarch_" + name), Help: &help, Type: new(dto.MetricType_GAUGE), Metric: samples,
	}
}

func reading(value float64, labels []*dto.LabelPair) *dto.Metric {
	return &dto.Metric{Label: labels, Gauge: &dto.Gauge{Value: &value}}
}

func label(name, value string) *dto.LabelPair {
	return &dto.LabelPair{Name: &name, Value: new(text.OneLine(value))}
}
