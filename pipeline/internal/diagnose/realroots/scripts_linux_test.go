package realroots

import (
	"regexp"
	"strings"
	"sync"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

var (
	shellLine      = regexp.MustCompile(`[/ ](ba|da)?sh( |$)`)
	missingLibrary = regexp.MustCompile(`error while loading shared libraries: (\S+): cannot open`)
)

func TestNoShellScriptGivesAFalseError(t *testing.T) {
	eachRoot(t, func(t *testing.T, r root) {
		files := scan.Merge(r.layers(t))
		j := sync.OnceValue(func() jail { return r.copy(t) })
		var scripts, followed, failing int
		warnings := map[finding.Code]int{}
		for entry := range files.Executables() {
			own := r.conda == "" || strings.HasPrefix(entry.Path, "/opt/conda/")
			if !own || entry.Code.Format != platforms.Script || !shellLine.MatchString(entry.Code.Interpreter) {
				continue
			}
			process := image.Process{
				Entrypoint: []string{entry.Path}, Env: []string{"PATH=/opt/conda/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
			}
			if !entry.Runnable {
				process.Entrypoint = []string{"bash", entry.Path}
			}
			child := diagnose.Child{Evidence: diagnose.GatherStartup(files, process)}
			child.Config.Platform = Must(platforms.Parse(r.platform))
			source := diagnose.Source{Children: []diagnose.Child{child}}
			for _, f := range diagnose.Decide(source, diagnose.Policy{}).Findings() {
				if !f.Counts() {
					warnings[f.Code]++
					continue
				}
				// An error stands only if the script, when it is run, fails for the same reason.
				failing++
				output, err := j().run(append([]string{"/usr/bin/env", process.Env[0]}, process.Entrypoint...)...)
				missing := missingLibrary.FindStringSubmatch(output)
				if err == nil || missing == nil || !strings.Contains(f.Message, missing[1]+": not found") {
					t.Errorf("%s: %s; but it prints\n%s", f.Code, f.Message, output)
				}
			}
			scripts++
			// The shell and its loader are two.
			if len(child.Evidence.Startup) > 2 {
				followed++
			}
		}
		t.Logf("%d scripts; %d certainly start another program; %d do fail; warnings: %v",
			scripts, followed, failing, warnings)
		if followed == 0 {
			t.Error("no script was followed to a program")
		}
	})
}
