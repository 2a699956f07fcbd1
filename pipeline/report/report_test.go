package report

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldhtml "github.com/yuin/goldmark/renderer/html"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// hostile is a file's name that tries to be something else in each format.
const hostile = "/<script>alert(1)</script>\x1b[2J\u009b\u202e\r\n::error::x ##[error]y | `[z](https://evil.example) @all"

func sample(command string) *pipeline.Report {
	f := finding.New(finding.MixedBinaries, "linux/arm64", hostile, strings.Repeat("word ", 13)+"::wrapped::"+hostile)
	f.List, f.Config, f.Executables = "linux/arm64", "linux/"+hostile, "linux/amd64"
	image := &pipeline.Image{
		Source:   "registry.example.com/team/app:1",
		Line:     7,
		Status:   pipeline.Faulty,
		Findings: []finding.Finding{f},
		Notes:    []string{"::note::"},
	}
	for _, arch := range strings.Fields("386 amd64 arm/v5 arm/v6 arm/v7 arm64 mips64le ppc64le riscv64 s390x") {
		image.Platforms = append(image.Platforms, pipeline.Platform{Platform: "linux/" + arch})
	}
	failed := &pipeline.Image{
		Source:    "registry.example.com/other:1",
		Status:    pipeline.Failed,
		Error:     hostile,
		Platforms: []pipeline.Platform{{Platform: hostile}},
	}
	return &pipeline.Report{
		Version: 1,
		Command: command,
		Config:  "./mirror/images.yaml",
		Images:  []*pipeline.Image{image, failed},
	}
}

// withWorkload adds one whose every text is hostile.
func withWorkload(r *pipeline.Report) *pipeline.Report {
	f := pipeline.WorkloadFinding{Finding: r.Images[0].Findings[0], Container: hostile, Image: hostile, File: hostile, Line: 3}
	r.Workloads = []*pipeline.Workload{{
		Kind: "::" + hostile, Namespace: hostile, Name: hostile, File: hostile, Status: pipeline.Faulty,
		Platforms: []pipeline.Placement{{Platform: "linux/arm64", State: pipeline.Excluded, Reason: hostile}},
		Findings:  []pipeline.WorkloadFinding{f},
	}}
	return r
}

func render(t *testing.T, r *pipeline.Report, format Format, width int) string {
	var out strings.Builder
	if err := Write(&out, r, format, Options{Width: width}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTextFromImagesStaysInert(t *testing.T) {
	for format, forbidden := range map[Format][]string{
		Text: nil, JSON: nil, SARIF: {"[z]("}, Annotations: nil, HTML: {"<script"}, Markdown: nil,
	} {
		for _, command := range []string{"audit", "publish"} {
			for width := 60; width < 90; width++ {
				out := render(t, withWorkload(sample(command)), format, width)
				for _, part := range append(forbidden, "\x1b", "\u009b", "\u202e", "\r", "##[") {
					if strings.Contains(out, part) {
						t.Fatalf("%s holds %q:\n%s", format, part, out)
					}
				}
				for line := range strings.Lines(out) {
					if own := format == Annotations &&
						strings.HasPrefix(line, "::error title="); strings.HasPrefix(strings.TrimSpace(line), "::") &&
						!own {
						t.Fatalf("%s has a workflow command: %s", format, line)
					}
				}
			}
		}
	}
}

func TestMarkdownHasNoMarkupFromImages(t *testing.T) {
	var html strings.Builder
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM),
		goldmark.WithRendererOptions(goldhtml.WithUnsafe()))
	if err := renderer.Convert([]byte(render(t, withWorkload(sample("audit")), Markdown, 0)), &html); err != nil {
		t.Fatal(err)
	}
	if out := html.String(); strings.Contains(out, "<script") || strings.Contains(out, "<a ") ||
		strings.Count(out, "<tr>") != 5 ||
		!strings.Contains(out, "&lt;script&gt;") {
		t.Error(out)
	}
}

func TestJSONKeepsTextWhole(t *testing.T) {
	var back pipeline.Report
	err := json.Unmarshal([]byte(render(t, sample("audit"), JSON, 0)), &back)
	if err != nil || back.Images[0].Findings[0].Path != hostile {
		t.Error(err, back.Images[0].Findings)
	}
}

func TestTextFitsItsWidth(t *testing.T) {
	for _, command := range []string{"audit", "publish"} {
		r := sample(command)
		r.Images = r.Images[:1]
		r.Images[0].Findings[0].Message = strings.Repeat("long ", 60)
		r.Images[0].Findings[0].Config = "linux/amd64"
		for _, width := range []int{80, 120} {
			out := render(t, r, Text, width)
			for line := range strings.Lines(out) {
				if widthOf(strings.TrimSuffix(line, "\n")) > width {
					t.Errorf("%s at %d: %s", command, width, line)
				}
			}
		}
	}
}

func TestSARIFHasWhatCodeScanningRequires(t *testing.T) {
	compact := strings.Join(strings.Fields(render(t, sample("plan"), SARIF, 0)), "")
	for part, times := range map[string]int{
		`"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{"tool":{"driver":{"name":"fixarch","rules":[{"id":"mixed-binaries"`: 1,
		`"shortDescription":{"text":"The`: 2, `"fullDescription":{"text":"The`: 2, `"help":{"text":"`: 2,
		`"level":"error","message":{"text":"registry.example.com/`: 2, `"partialFingerprints":{"primaryLocationLineHash":"`: 2,
		`{"physicalLocation":{"artifactLocation":{"uri":"mirror/images.yaml"},"region":{"startLine":7,"startColumn":1,"endLine":7,"endColumn":1}}}`: 1,
		`"artifactLocation":{"uri":"registry.example.com/other/1"}`:                                                                                 1,
	} {
		if strings.Count(compact, part) != times {
			t.Errorf("%s is not there %d times:\n%s", part, times, compact)
		}
	}
}

func TestAFindingThatManyImagesShareIsToldOnce(t *testing.T) {
	r := &pipeline.Report{Version: 1, Command: "audit"}
	fault := finding.New(finding.WrongBinary, "linux/arm64", "/app", "the cause")
	warning := finding.New(finding.ForeignFile, "linux/arm64", "/tool", "the stray")
	fault.Next, warning.Next = "the remedy", "the advice"
	for _, name := range strings.Fields("a b c d") {
		r.Images = append(r.Images, &pipeline.Image{
			Source: "r.io/" + name, Status: pipeline.Faulty, Platforms: []pipeline.Platform{{Platform: "linux/arm64"}},
			Findings: []finding.Finding{fault, warning},
		})
	}
	for _, format := range []Format{Text, Markdown, HTML} {
		out := render(t, r, format, 100)
		for _, words := range []string{"the cause", "the remedy", "the stray", "the advice"} {
			if strings.Count(out, words) != 1 {
				t.Errorf("%s does not have %q once:\n%s", format, words, out)
			}
		}
	}
}

func TestThePageOpensWithEachErrorsCauseAndNextStep(t *testing.T) {
	r := sample("publish")
	r.Images[0].Findings[0].Message, r.Images[0].Findings[0].Next = "the cause", "the remedy"
	r.Images[1].Error = "no such tag"
	top, _, _ := strings.Cut(render(t, r, HTML, 0), "<table>")
	for _, words := range []string{r.Images[0].Source, "the cause", "the remedy", "no such tag"} {
		if !strings.Contains(top, words) {
			t.Errorf("%q does not come before the table", words)
		}
	}
}

func TestAFindingThatManyWorkloadsShareIsToldOnce(t *testing.T) {
	r := &pipeline.Report{Version: 1, Command: "audit"}
	fault := finding.New(finding.RunAsNonRoot, "linux/arm64", "", "the cause")
	fault.Next = "the remedy"
	for _, name := range strings.Fields("a b c") {
		r.Workloads = append(r.Workloads, &pipeline.Workload{
			Kind: "Job", Name: name, Status: pipeline.Faulty,
			Findings: []pipeline.WorkloadFinding{{Finding: fault, Container: "of-" + name, Image: "r.io/" + name}},
		})
	}
	for _, format := range []Format{Text, Markdown, HTML} {
		counts(t, render(t, r, format, 100), map[string]int{
			"the cause": 1, "the remedy": 1, "Job a: container of-a": 1, "Job c: container of-c": 1,
		})
	}
	counts(t, render(t, r, Failures, 0), map[string]int{"Job a and 2 other workloads": 1, "the cause": 1})
}

func TestTheNextStepDoesNotWaitForAllThatItAppliesTo(t *testing.T) {
	r := runOf("publish", repaired("fine:1", pipeline.Created))
	for _, name := range strings.Fields("a b") {
		fault := finding.New(finding.WrongBinary, "linux/arm64", "/app", "the cause in "+name)
		fault.Next = "the remedy"
		r.Images = append(r.Images,
			&pipeline.Image{Source: name, Status: pipeline.Faulty, Findings: []finding.Finding{fault}})
	}
	for format, later := range map[Format]string{HTML: "the cause in b", Markdown: "a newer processor"} {
		if top, _, found := strings.Cut(render(t, r, format, 0), later); !found || !strings.Contains(top, "the remedy") {
			t.Errorf("%s does not have the next step before %q:\n%s", format, later, top)
		}
	}
}

func TestVerifySaysHowManyPlatformsRan(t *testing.T) {
	r := sample("verify")
	if summary := newView(r).Summary(); strings.Contains(summary, " ran") {
		t.Errorf("without --run: %s", summary)
	}
	for i, outcome := range []pipeline.Trial{pipeline.RunPassed, pipeline.NotRun, pipeline.RunFailed, pipeline.RunPassed} {
		r.Images[0].Platforms[i].Run = outcome
	}
	if summary := newView(r).Summary(); !strings.HasSuffix(summary, " 2 platforms ran.") {
		t.Errorf("with --run: %s", summary)
	}
}
