package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/report"
)

// output is where a command's report goes, and what it means for the exit code.
type output struct {
	*app
	to     io.Writer
	format *choice
	files  []string
	github bool
	quiet  bool
	// failOn is nil for commands in which a warning never fails.
	failOn *choice
	// changeFails is plan's --exit-code.
	changeFails bool
}

func newOutput(a *app, cmd *cobra.Command) *output {
	o := &output{app: a, to: a.stdout}
	o.format = addChoice(cmd, "output", "o", "the report on standard output",
		"text", "json", "markdown", "sarif", "html")
	cmd.Flags().StringArrayVar(&o.files, "report", nil,
		"also write the report to `file`, as its suffix says: "+reportSuffixes+"; repeatable")
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false,
		"print only the images that changed or failed, and the summary; show no progress")
	cmd.Flags().BoolVar(&o.github, "github", false,
		"in GitHub Actions, also write the job summary, step outputs and annotations")
	return o
}

const reportSuffixes = ".txt, .json, .md, .sarif, .html or .prom"

func formatOf(file string) report.Format {
	file = strings.ToLower(file)
	if strings.HasSuffix(file, ".sarif.json") {
		return report.SARIF
	}
	return map[string]report.Format{
		".txt": report.Text, ".json": report.JSON, ".md": report.Markdown, ".markdown": report.Markdown,
		".sarif": report.SARIF, ".html": report.HTML, ".htm": report.HTML, ".prom": report.Prometheus,
	}[filepath.Ext(file)]
}

// check tests the report's flags before the work, so that no run ends without the report that was asked for.
func (o *output) check() error {
	for _, file := range o.files {
		if info, err := os.Stat(file); formatOf(file) == "" || err == nil && info.IsDir() {
			return usage("--report %s: name a file that ends in %s", file, reportSuffixes)
		}
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil { //nolint:gosec // umask decides
			return usage("--report: %w", err)
		}
	}
	if o.github && (os.Getenv("GITHUB_OUTPUT") == "" || os.Getenv("GITHUB_STEP_SUMMARY") == "") {
		return usage("--github needs GITHUB_OUTPUT and GITHUB_STEP_SUMMARY, which GitHub Actions sets: " +
			"leave it out elsewhere")
	}
	return nil
}

func (o *output) show(r *pipeline.Report) error {
	o.code = o.exitCode(r)
	// Files come first, since a pipe may be closed or never read.
	var failures []error
	for _, file := range o.files {
		var content bytes.Buffer
		err := report.Write(&content, r, formatOf(file), report.Options{ToolVersion: version()})
		failures = append(failures, err, safefile.WriteBytes(file, content.Bytes()))
	}
	printErr := report.Write(o.to, r, report.Format(o.format.value), o.style())
	failures = append(failures, printErr)
	if o.github {
		failures = append(failures, reportToGitHub(o.stderr, r, o.files))
	}
	// The report may have gone to a program or a file, and the log should still say why the run failed.
	if printErr != nil || !o.reachesLog() {
		var lines strings.Builder
		failures = append(failures, report.Write(&lines, r, report.Failures, report.Options{}))
		for line := range strings.Lines(lines.String()) {
			o.report("%s", strings.TrimSuffix(line, "\n"))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}

func (o *output) style() report.Options {
	style := report.Options{
		ToolVersion: version(), Width: width(o.to), Detail: report.Brief, WarningsFail: o.warningsFail(),
		Color: isTerminal(o.to) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}
	if o.quiet {
		style.Detail = report.Quiet
	}
	return style
}

// reachesLog reports whether those who read standard error see the report too. Text that is piped from a terminal
// goes to tee or a pager, and GitHub's log has both streams.
func (o *output) reachesLog() bool {
	log := o.stderr
	if sameStream(o.to, log) || isTerminal(o.to) && isTerminal(log) {
		return true
	}
	return report.Format(o.format.value) == report.Text && isPipe(o.to) && (isTerminal(log) || o.github)
}

func (o *output) warningsFail() bool { return o.failOn != nil && o.failOn.value == "warning" }

func (o *output) exitCode(r *pipeline.Report) (code int) {
	count := func(status pipeline.Status, findings []finding.Finding) {
		warned := slices.ContainsFunc(findings,
			func(f finding.Finding) bool { return f.Severity == finding.Warning && f.Accepted == "" })
		switch {
		case status == pipeline.Failed:
			code = exitFailed
		case status == pipeline.Faulty, warned && o.warningsFail():
			code = max(code, exitFaulty)
		}
	}
	for _, image := range r.Images {
		count(image.Status, image.Findings)
	}
	for _, w := range r.Workloads {
		count(w.Status, filter.Map(w.Findings, func(f pipeline.WorkloadFinding) finding.Finding { return f.Finding }))
	}
	if code == exitDone && o.changeFails && r.Changed {
		return exitWouldWrite
	}
	return code
}

func isPipe(w io.Writer) bool {
	info := statOf(w)
	return info != nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

func statOf(w io.Writer) fs.FileInfo {
	file, ok := w.(*os.File)
	if !ok {
		return nil
	}
	info, _ := file.Stat() // nil for a file that is closed
	return info
}

// sameStream reports whether two outputs end in one place, as after 2>&1.
func sameStream(a, b io.Writer) bool { return a == b || os.SameFile(statOf(a), statOf(b)) }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// width is a terminal's columns, or 0 where that is not known.
func width(w io.Writer) int {
	columns, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	if file, ok := w.(*os.File); ok && columns <= 0 {
		columns, _, _ = term.GetSize(int(file.Fd()))
	}
	return max(columns, 0)
}
