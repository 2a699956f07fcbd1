package recipes

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/git"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// repository has one commit, with a Dockerfile.
func repository(t *testing.T, dockerfile string) string {
	r := git.Runner{Dir: t.TempDir(), Config: []string{"user.name=test", "user.email=test@example.com"}}
	WriteFiles(r.Dir, Data("Dockerfile", []byte(dockerfile)))
	Check(r.Init(t.Context()))
	Must(r.Run(t.Context(), "add", "."))
	Must(r.Run(t.Context(), "commit", "--quiet", "--message=first"))
	return r.Dir
}

func TestAGitRecipeLeavesTheCallersRepositoryAlone(t *testing.T) {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "true")
	upstream, own := repository(t, "FROM upstream"), repository(t, "FROM own")
	WriteFiles(own, Data("Dockerfile", []byte("FROM uncommitted")))
	before := Tree(own, "")
	for name, path := range map[string]string{
		"GIT_DIR": ".git", "GIT_COMMON_DIR": ".git", "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": ".git/index",
		"GIT_OBJECT_DIRECTORY": ".git/objects", "GIT_QUARANTINE_PATH": ".git/objects", "GIT_SHALLOW_FILE": ".git/shallow",
	} {
		t.Setenv(name, filepath.Join(own, path))
	}
	t.Setenv("GIT_NAMESPACE", "other")
	t.Setenv("GIT_DEFAULT_HASH", "sha256")
	// The user's settings still count: only they say where the address leads.
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url."+upstream+".insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", "file:///elsewhere")
	t.Setenv("GIT_CONFIG_PARAMETERS", "'core.worktree="+own+"'")

	build := Must(Plan(t.Context(), Request{Settings: Settings{Context: "file:///elsewhere"}, Platform: s390x}))
	Check(build.Fetch(t.Context(), nil, t.TempDir()))
	if got := string(Must(os.ReadFile(build.Dockerfile))); got != "FROM upstream" {
		t.Errorf("the context has %q", got)
	}
	if !reflect.DeepEqual(Tree(own, ""), before) {
		t.Error("the caller's repository has changed")
	}
}

func TestGitsErrorsShowNoSecretOfAnyScheme(t *testing.T) {
	t.Setenv("GIT_ALLOW_PROTOCOL", "file")
	for _, address := range []string{
		"ftp://SECRET@host.invalid/app", "ssh://git:SECRET@host.invalid/app?SECRET", "ftp://u:SECRET#SECRET@host.invalid/app",
	} {
		if err := planAndFetch(t, Settings{Context: address}); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
