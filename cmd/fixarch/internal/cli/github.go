package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/report"
)

// maxSummaryBytes is under GitHub's 1 MiB, past which it shows no summary at all.
const maxSummaryBytes = 1000 << 10

// reportToGitHub writes annotations to the log, and the step's summary and outputs to the runner's files.
func reportToGitHub(log io.Writer, r *pipeline.Report, files []string) error {
	var summary bytes.Buffer
	if err := report.Write(&summary, r, report.Markdown, report.Options{}); err != nil {
		return err
	}
	if summary.Len() > maxSummaryBytes {
		summary.Truncate(bytes.LastIndexByte(summary.Bytes()[:maxSummaryBytes], '\n') + 1)
		summary.WriteString("\nThe rest is in the step's log and in the JSON report.\n")
	}
	// JSON has no line breaks, so no name can start another output.
	digests, err := json.Marshal(digestsOf(r))
	outputs := fmt.Appendf(nil, "changed=%t\ndigests=%s\n", r.Changed, digests)
	isJSON := func(file string) bool { return formatOf(file) == report.JSON && !strings.ContainsAny(file, "\r\n") }
	if at := slices.IndexFunc(files, isJSON); at >= 0 {
		outputs = fmt.Appendf(outputs, "report=%s\n", files[at])
	}
	return errors.Join(
		err,
		appendTo(os.Getenv("GITHUB_STEP_SUMMARY"), summary.Bytes()),
		appendTo(os.Getenv("GITHUB_OUTPUT"), outputs),
		report.Write(log, r, report.Annotations, report.Options{}),
	)
}

// annotateConfig marks the lines of a config that does not load.
func annotateConfig(log io.Writer, bad *config.Error) error {
	r := &pipeline.Report{Config: bad.File}
	for _, problem := range bad.Problems {
		r.Images = append(r.Images, &pipeline.Image{Source: bad.File, Line: problem.Line, Error: problem.Message})
	}
	return report.Write(log, r, report.Annotations, report.Options{})
}

// digestsOf gives the digests that are known to be right: by name on the mirror, or for an audit by source.
func digestsOf(r *pipeline.Report) map[string]digest.Digest {
	digests := map[string]digest.Digest{}
	for _, image := range r.Images {
		if image.Status == pipeline.Failed || image.Status == pipeline.Faulty ||
			r.Command == "export" || r.Command == "prune" {
			continue
		}
		if r.Command == "audit" && image.SourceDigest != "" {
			digests[image.Source] = image.SourceDigest
		}
		for _, name := range image.Names {
			if name.State == pipeline.Held {
				digests[name.Reference] = name.Previous
			} else if image.Digest != "" {
				digests[name.Reference] = image.Digest
			}
		}
	}
	return digests
}

func appendTo(name string, content []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
