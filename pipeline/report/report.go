// Package report writes a run's results as text, JSON, Markdown, SARIF, HTML and
// metrics. Whatever came from an image or a user stays plain text in all of them.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

// Format names a kind of output.
type Format string

// The formats.
const (
	Text     Format = "text"
	JSON     Format = "json"
	Markdown Format = "markdown"
	SARIF    Format = "sarif"
	HTML     Format = "html"
	// Prometheus is metrics in Prometheus's text format.
	Prometheus Format = "prometheus"
	// Annotations are GitHub Actions' workflow commands, one for each finding that remains.
	Annotations Format = "annotations"
	// Failures is a line for each thing that failed the run, for a log that does not get the report.
	Failures Format = "failures"
)

// Detail is how much the text format shows. The other formats show everything.
type Detail int

// The levels of detail.
const (
	// Whole has every platform and name of every image.
	Whole Detail = iota
	// Brief gives an unchanged image one line, and a run with nothing to do its summary.
	Brief
	// Quiet has only the images that changed or failed.
	Quiet
)

// Options are the settings of some formats. The zero value is usable.
type Options struct {
	// Width is the columns that text may take. Default: 80 for sentences, and for tables what their names need.
	Width  int
	Color  bool
	Detail Detail
	// WarningsFail counts an image with a warning among those that failed.
	WarningsFail bool
	// ToolVersion goes in SARIF and HTML.
	ToolVersion string
}

// Write writes the report in one format.
func Write(w io.Writer, r *pipeline.Report, format Format, options Options) (err error) {
	var out string
	switch format {
	case Text:
		out = text.GuardLines(writeText(newView(r), options))
	case JSON:
		out, err = inertJSON(r)
	case Markdown:
		out = text.GuardLines(markdown(newView(r)))
	case SARIF:
		out, err = inertJSON(sarif(r, options))
	case HTML:
		out, err = page(newView(r), options)
	case Prometheus:
		out, err = metrics(r)
	case Annotations:
		out = annotations(r)
	case Failures:
		out = text.GuardLines(failureLines(newView(r)))
	default:
		err = fmt.Errorf("%q is not a format", format)
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, out)
	return err
}

func inertJSON[T *pipeline.Report | *pipeline.Diff | *pipeline.Listing | sarifLog](value T) (string, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return text.InertJSON(out.String()), err
}

// Inert makes text safe for a terminal and a CI log. It keeps line breaks.
func Inert(s string) string { return text.Inert(s) }

// Size words a number of bytes.
func Size(bytes int64) string { return text.Size(bytes) }
