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
	// subject names the image, or the workload and its container.
	subject string
	// file is "" if no file lists the subject.
	file string
	line int
	// image is nil for a workload's finding.
	image *pipeline.Image
}

// imageFailed stands in for a code where an image has an error and no finding.
const imageFailed finding.Code = "image-failed"

func alerts(r *pipeline.Report) (all []alert) {
	for _, image := range r.Images {
		a := alert{subject: image.Source, image: image}
		if r.Config != "" && image.Line > 0 {
			a.file, a.line = slashed(r.Config), image.Line
		} else if image.ManifestFile != "" {
			a.file, a.line = slashed(image.ManifestFile), image.ManifestLine
		}
		if image.Error != "" {
			a.Finding = finding.Finding{Code: imageFailed, Severity: finding.Error, Message: image.Error}
			all = append(all, a)
		}
		for _, a.Finding = range image.Findings {
			if image.Status == pipeline.Copied { // images.yaml asked for it
				a.Severity = finding.Warning
			}
			all = append(all, a)
		}
	}
	for _, w := range r.Workloads {
		for _, i := range issuesOf(w) {
			a := alert{Finding: i.Finding, subject: titleOf(w) + ", container " + i.Container, line: i.Line}
			a.Next = i.Remedy()
			if i.Pod != "" { // not in the subject, which names the alert beyond the life of one pod
				a.Message += " (pod " + i.Pod + ")"
			}
			if i.File != "" {
				a.file = slashed(i.File)
			}
			all = append(all, a)
		}
	}
	return all
}

func (a alert) text() string {
	lines := []string{
		strings.TrimSpace(a.subject+" "+a.Platform) + ": " + a.Message,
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
		if a.file != "" {
			properties += fmt.Sprintf(",file=%s,line=%d", escapeProperty.Replace(text.OneLine(a.file)), a.line)
		}
		fmt.Fprintf(&out, "::%s %s::%s\n", cmp.Or(level, "notice"), properties, escapeData.Replace(a.text()))
	}
	return out.String()
}

func slashed(file string) string { return filepath.ToSlash(filepath.Clean(file)) }
