package recipes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/platforms"
)

func TestEtcdGetsItsVariableExactlyWhereNeeded(t *testing.T) {
	for tag, want := range map[string]string{"3.4.13-0": "arm arm64 s390x riscv64", "v3.5.0": "arm riscv64", "3.6.5-0": "arm riscv64", "latest": ""} {
		var got []string
		for _, arch := range []string{"amd64", "arm", "arm64", "ppc64le", "s390x", "riscv64"} {
			env := Checks{"etcd", tag}.Env(platforms.Platform{OS: "linux", Architecture: arch}, nil)
			got = append(got, env["ETCD_UNSUPPORTED_ARCH"])
		}
		if text := strings.Join(strings.Fields(strings.Join(got, " ")), " "); text != want {
			t.Errorf("%s: got %q, want %q", tag, text, want)
		}
	}
	old := &platforms.Executable{Modules: map[string]string{"go.etcd.io/etcd": "(devel)"}}
	if len(Checks{"etcd", "3.5.0-0"}.Env(platforms.Platform{OS: "linux", Architecture: "arm64"}, old)) != 1 {
		t.Error("a 3.4 program under a 3.5 tag needs the variable")
	}
}

func TestBuiltInRecipesNeedNoEmulatorOrFrontend(t *testing.T) {
	for name := range builtIns {
		dockerfile, _ := files.ReadFile(name + "/Dockerfile")
		for _, stage := range strings.Split(string(dockerfile), "\nFROM ") {
			if strings.Contains(stage, "\nRUN ") && !strings.HasPrefix(stage, "--platform=$BUILDPLATFORM") ||
				strings.Contains(stage, "syntax=") {
				t.Errorf("%s: FROM %s", name, stage)
			}
		}
	}
}

func TestAContextsHashFollowsWhatTheBuildSees(t *testing.T) {
	dir := t.TempDir()
	after := func(name, content string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		build, err := Plan(t.Context(),
			Request{Settings: Settings{Context: dir}, Ignore: []string{filepath.Join(dir, "images.lock")}})
		if err != nil {
			t.Fatal(err)
		}
		return build.Inputs.String()
	}
	after("Dockerfile", "FROM scratch")
	first := after(".dockerignore", "*.log")
	if after("build.log", "x") != first || after("images.lock", "x") != first ||
		after("Dockerfile", "FROM scratch") != first ||
		after("main.go", "") == first {
		t.Error("only a new source file should change the hash")
	}
}
