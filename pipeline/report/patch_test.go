package report

import (
	"strings"
	"testing"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

func TestAPatchIsShownAsLinesToPaste(t *testing.T) {
	f := finding.New(finding.MixedBinaries, "linux/arm64", "/app", "foreign")
	long := "/" + strings.Repeat("x", 50) + ": {image: IMAGE, path: PATH}"
	f.Patch = "patch:\n  files:\n    " + long + "\x1b"
	v := newView(&pipeline.Report{Command: "audit", Images: []*pipeline.Image{{Findings: []finding.Finding{f, f}}}})
	shown := writeText(v, Options{Width: 40})
	if strings.Count(shown, "\n    patch:\n      files:\n        "+long+`\x1b`+"\n") != 1 {
		t.Errorf("want the lines once, whole and inert:\n%s", shown)
	}
	if shown = markdown(v); !strings.Contains(shown, "\n\n      patch:\n        files:\n          "+long+`\x1b`) {
		t.Errorf("want a code block:\n%s", shown)
	}
}
