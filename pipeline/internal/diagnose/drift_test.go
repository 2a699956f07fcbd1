package diagnose

import (
	"strings"
	"testing"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

func TestConfigDrift(t *testing.T) {
	type process = image.Process
	target := platforms.Platform{OS: "linux", Architecture: "ppc64le"}
	sibling := platforms.Platform{OS: "linux", Architecture: "arm"}
	policy, app := Policy{Checks: recipes.Checks{Recipe: "etcd", Tag: "3.5.0"}}, []string{"/app"}
	for _, c := range []struct {
		was, now process
		severity finding.Severity
		says     string
	}{
		{process{}, process{User: "0:root", WorkingDir: "/", Env: []string{"PATH=" + defaultPath}}, "", ""},
		{process{Env: []string{"A=1", "B=2"}}, process{Env: []string{"B=2", "A=0", "A=1"}}, "", ""},
		{process{Env: []string{"ETCD_UNSUPPORTED_ARCH=arm"}}, process{}, "", ""},
		{process{User: "1000"}, process{}, finding.Error, "runs as root"},
		{process{User: "app"}, process{User: "root:app"}, finding.Error, "runs as root"},
		{process{User: "10"}, process{User: "00:10"}, finding.Error, "runs as root"},
		{process{Cmd: app}, process{}, finding.Error, "no command"},
		{process{}, process{User: "1000"}, finding.Warning, "its user"},
		{process{User: "0:5"}, process{}, finding.Warning, "its user"},
		{process{Entrypoint: app}, process{Cmd: app}, finding.Warning, "its entrypoint"},
		{process{WorkingDir: "/srv"}, process{}, finding.Warning, "working directory"},
		{process{Env: []string{"A=secret", "B="}}, process{Env: []string{"A=x", "C="}}, finding.Warning, ": A, B, C"},
	} {
		var got finding.Finding
		for _, got = range policy.ConfigDrift(target, c.now, Original{sibling, c.was}) {
			if !strings.Contains(got.Message, "the source's linux/arm") || strings.Contains(got.Message, "secret") {
				t.Errorf("the message is: %s", got.Message)
			}
		}
		if got.Severity != c.severity || !strings.Contains(got.Message, c.says) {
			t.Errorf("from %+v to %+v: got %s %q", c.was, c.now, got.Severity, got.Message)
		}
	}
}
