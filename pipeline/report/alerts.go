package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// alert is a finding that remains, or an image's failure, as code scanning and annotations show it.
type alert struct {
	finding.Finding
	image *pipeline.Image
}

// imageFailed stands in for a code where an image has an error and no finding.
const imageFailed finding.Code = "image-failed"

func alerts(r *pipeline.Report) (all []alert) {
	for _, image := range r.Images {
		if image.Error != "" {
			all = append(all,
				alert{finding.Finding{Code: imageFailed, Severity: finding.Error, Message: image.Error}, image})
		}
		for _, f := range image.Findings {
			if image.Status == pipeline.Copied { // images.yaml asked for it
				f.Severity = finding.Warning
			}
			all = append(all, alert{f, image})
		}
	}
	return all
}

func (a alert) text() string {
	lines := []string{
		strings.TrimSpace(a.image.Source+" "+a.Platform) + ": " + a.Message,
		threePlaces(a.Finding),
		a.Next,
	}
	if a.Patch != "" {
		lines = append(lines, a.Patch)
	}
	if a.Mended {
		lines[2] = "fixarch repairs this on the mirror."
	}
	return Inert(strings.TrimSpace(strings.ReplaceAll(strings.Join(lines, "\n"), "\n\n", "\n")))
}

var (
	escapeData     = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	escapeProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

func annotations(r *pipeline.Report) string {
	var out strings.Builder
	reported := map[string]bool{}
	for _, a := range alerts(r) {
		if a.Accepted != "" || a.Mended && repairedEarlier(a.image) {
			continue
		}
		if a.Code == imageFailed && a.image.Cause != "" {
			if reported[a.image.Cause] {
				continue
			}
			reported[a.image.Cause] = true
		}
		level := map[tone]string{bad: "error", caution: "warning"}[standing(a.Finding).Tone]
		properties := "title=" + escapeProperty.Replace(text.OneLine(string(a.Code)))
		if r.Config != "" && a.image.Line > 0 {
			file := escapeProperty.Replace(text.OneLine(configPath(r)))
			properties += fmt.Sprintf(",file=%s,line=%d", file, a.image.Line)
		}
		fmt.Fprintf(&out, "::%s %s::%s\n", cmp.Or(level, "notice"), properties, escapeData.Replace(a.text()))
	}
	return out.String()
}

func configPath(r *pipeline.Report) string { return filepath.ToSlash(filepath.Clean(r.Config)) }
