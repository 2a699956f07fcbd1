package cli

import (
	"os"
	"strings"
	"testing"
)

func TestInitGoesOnPastAFileWithNoImage(t *testing.T) {
	inFolderWith(t, map[string]string{"roles": "kind: Role\n", "empty": "", "list": "r.io/a:1", "bad": "a: [\n"})
	const command = "init --config - --mirror m.example --from-list roles "
	for rest, code := range map[string]int{
		"--from-list list": exitDone, "--kubernetes v1.33.0": exitDone, "--from-list empty": exitUsage, "": exitUsage,
	} {
		if _, log := streams(t, code, command+rest); !strings.Contains(log, "roles") || !strings.Contains(log, "no image") {
			t.Errorf("%s: %s", rest, log)
		}
	}
	streams(t, exitUsage, command+"--from-list list --from-list bad")
}

func TestInitKeepsTheVariablesOfAMirror(t *testing.T) {
	inFolderWith(t, map[string]string{"list": "r.io/a:1", "more": "r.io/b:1", "app.yaml": "image: r.io/b:1"})
	for mirror, note := range map[string]string{
		"${SITE}": "set SITE", "${SITE}/k8s": "set SITE", "m.example:${SITE}": "set SITE", "oci:${SITE}": "set SITE",
		"${SITE:-m.example}": "",
	} {
		out, log := streams(t, exitDone, "init --config - --from-list list --mirror "+mirror)
		if !strings.Contains(out, "mirror: '"+mirror+"'\n") || !strings.Contains(log, note) || note == "" && log != "" {
			t.Errorf("%s: %s\n%s", mirror, log, out)
		}
	}
	for mirror, want := range map[string]string{
		"$SITE": "needs braces", "${SITE": "not a variable", "${SITE}/K": "not a repository path",
	} {
		if _, log := streams(t, exitUsage, "init --from-list list --mirror "+mirror); !strings.Contains(log, want) {
			t.Errorf("%s: %s", mirror, log)
		}
	}

	streams(t, exitDone, "init --from-list list --mirror ${SITE}")
	t.Setenv("SITE", "m.example/k8s")
	streams(t, exitDone, "init --add --from-list more --mirror ${SITE}")
	out, _ := streams(t, exitDone, "rewrite app.yaml")
	if written := string(must(os.ReadFile(defaultConfig))); out != "image: m.example/k8s/b:1" || strings.Contains(written, "m.example") {
		t.Errorf("%s\n%s", out, written)
	}
}

func TestRewriteNamesAMissingImageThatSharesARegistry(t *testing.T) {
	const values = "registry: 127.0.0.1:2\na: {image: app, tag: 1}\nb: {image: absent, tag: 1}\n"
	inFolderWith(t, map[string]string{defaultConfig: oneImage, "app.yaml": values})
	if out, log := streams(t, exitFaulty, "rewrite app.yaml"); out != "" || !strings.Contains(log, "app.yaml:3") {
		t.Error(out, log)
	}
	if _, log := streams(t, exitUsage, "rewrite --allow-missing app.yaml"); !strings.Contains(log, "mirror it too") {
		t.Error(log)
	}
}
