package gobuild

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/zip"

	"github.com/fixarch/fixarch/internal/git"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/platforms"
)

// These tests run the planned command with this machine's Go, in place of a builder. test/e2e has the real one.

var offline = []string{"CGO_ENABLED=0", "GOFLAGS=-buildvcs=auto", "GOPROXY=off", "GOTOOLCHAIN=local", "GOOS=linux"}

type repository string

func (r repository) git(args ...string) string {
	identity := []string{"-C", string(r), "-c", "user.name=test", "-c", "user.email=test@example.com"}
	command := exec.Command("git", append(identity, args...)...)
	command.Env = git.Environ()
	return strings.TrimSpace(string(Must(command.Output())))
}

func (r repository) commit(source string) string {
	WriteFiles(string(r), Data("cmd/app/main.go", []byte("package main\n\nvar version string\n\n"+source)))
	r.git("add", ".")
	r.git("commit", "-qm", "change")
	return r.git("rev-parse", "HEAD")
}

func newRepository(t *testing.T) repository {
	t.Parallel()
	r := repository(t.TempDir())
	WriteFiles(string(r), Data("go.mod", []byte("module example.com/app\n\ngo 1.26\n")),
		Data("main.go", []byte("package main\n\nfunc main() {}\n")))
	r.git("init", "-q")
	r.commit("func main() { println(version) }")
	r.git("tag", "v1.2.3")
	return r
}

func compile(t *testing.T, dir string, args ...string) *Binary {
	out := filepath.Join(t.TempDir(), "program")
	Must(rig.Go(dir, offline, append([]string{"build", "-o", out}, args...)...))
	return Must(Read(out))
}

func prove(t *testing.T, original *Binary, settings config.PatchGo, labels map[string]string) (Proof, error) {
	plan := Must(NewPlan(original, settings, labels, arm64))
	prepared := Must(plan.Prepare(t.Context(), t.TempDir(), func(string) string { return "" }))
	at := Must(locate(os.DirFS(prepared.Build.ContextDir), original))
	return prepared.Prove(compile(t, prepared.Build.ContextDir, plan.command(at)[4:]...))
}

func TestACommitGivesTheSameBytesAfterItsRepositoryHasMovedOn(t *testing.T) {
	r := newRepository(t)
	tagged := compile(t, string(r), "-trimpath", "-ldflags=-s -w", "./cmd/app")
	r.commit("func main() { println(2) }")
	r.commit("func main() { println(3) }")
	untagged := compile(t, string(r), "-trimpath", "./cmd/app")
	r.git("tag", "v1.3.0")
	r.commit("func main() { println(4) }")
	for _, original := range []*Binary{tagged, untagged} {
		if proof, err := prove(t, original, config.PatchGo{Source: string(r)}, nil); proof != Identical {
			t.Errorf("%s: got %q, %v", original.Main.Version, proof, err)
		}
	}
	_, err := prove(t, tagged, config.PatchGo{Source: string(r) + "#v1.3.0"}, nil)
	if !fault.IsRefusal(err) || !strings.Contains(err.Error(), "the commit is "+untagged.setting("vcs.revision")) {
		t.Errorf("another commit: %v", err)
	}
}

func TestLostLinkerFlagsWeakenTheProofUntilTheyAreSupplied(t *testing.T) {
	r := newRepository(t)
	original := compile(t, string(r), "-trimpath", "-ldflags=-s -w -X main.version=1.2.3", "./cmd/app")
	for ldflags, want := range map[string]Proof{"": SameSource, "-X main.version=1.2.3": Identical} {
		if proof, err := prove(t, original, config.PatchGo{Source: string(r), LDFlags: ldflags}, nil); proof != want {
			t.Errorf("with %q: got %q, %v", ldflags, proof, err)
		}
	}
}

func TestLooseFilesAreFoundAtTheCommitThatTheImageNames(t *testing.T) {
	r := newRepository(t)
	original, built := compile(t, string(r), "cmd/app/main.go"), r.git("rev-parse", "--short", "HEAD")
	later := r.commit("//go:noinline\nfunc more() { println() }\n\nfunc main() { more() }")
	at := func(commit string) map[string]string {
		return map[string]string{"org.opencontainers.image.revision": commit}
	}
	if proof, err := prove(t, original, config.PatchGo{Source: string(r)}, at(built)); proof != SameSource {
		t.Errorf("got %q, %v", proof, err)
	}
	if _, err := prove(t, original, config.PatchGo{Source: string(r)}, at(later)); !fault.IsRefusal(err) {
		t.Errorf("a label that names another commit: %v", err)
	}
	if _, err := prove(t, original, config.PatchGo{Source: string(r) + "#v1.2.3"}, nil); !fault.IsRefusal(err) {
		t.Errorf("no commit to compare: %v", err)
	}
	if root := Must(locate(os.DirFS(string(r)), original)).originalRoot(original); root != string(r) {
		t.Errorf("the folder of the original build: %s", root)
	}
}

func TestASourceThatTheImageChoseIsFetchedOverHTTPSOnly(t *testing.T) {
	r := newRepository(t)
	source := Source{Repositories: []string{"file://" + string(r)}, revision: "v1.2.3", chosenByImage: true}
	if _, err := clone(t.Context(), source, t.TempDir()); err == nil || !strings.Contains(err.Error(), "not allowed") {
		t.Errorf("got %v", err)
	}
}

func TestARefusalSaysWhatDiffers(t *testing.T) {
	program := func(goVersion, sum string, deps ...*debug.Module) *Binary {
		p := described()
		p.GoVersion, p.Main.Sum, p.Deps = goVersion, sum, deps
		return p
	}
	original := program("go1.24.3", "h1:a", &debug.Module{Path: "x.test/a", Version: "v1.0.0", Sum: "h1:1"})
	original.Digest = "sha256:original"
	rebuilt := program("go1.24.4", "h1:b",
		&debug.Module{Path: "x.test/a", Version: "v1.0.0", Sum: "h1:2"}, &debug.Module{Path: "x.test/b", Version: "v2"})
	_, err := (&Prepared{Plan: &Plan{Original: original}}).Prove(rebuilt)
	for _, part := range []string{
		"the Go version is go1.24.4, and the original's is go1.24.3", "the module's checksum is h1:b",
		"x.test/a is v1.0.0 h1:2, and the original's is v1.0.0 h1:1", "x.test/b is v2, and the original's is absent",
	} {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%q is missing from %v", part, err)
		}
	}
}

func TestVendoredDependenciesAreComparedByVersion(t *testing.T) {
	original, rebuilt := described(), described()
	original.Digest, original.Deps = "sha256:original", []*debug.Module{{Path: "x.test/a", Version: "v1.0.0"}}
	rebuilt.Deps = []*debug.Module{{Path: "x.test/a", Version: "v1.0.0", Sum: "h1:1"}}
	prepared := Prepared{Plan: Must(NewPlan(original, config.PatchGo{}, nil, arm64)), Commit: commit}
	if proof, err := prepared.Prove(rebuilt); proof != SameSource {
		t.Errorf("got %q, %v", proof, err)
	}
}

func TestARepositoryHasTheChecksumOfItsModule(t *testing.T) {
	dir := t.TempDir()
	files := []File{Data("go.mod", []byte("module x.test/a\n")), Data("sub/a.go", []byte("package sub\n"))}
	WriteFiles(dir, append(files, Data(".git/HEAD", nil), Data("other/go.mod", nil))...)
	zipped := filepath.Join(t.TempDir(), "a.zip")
	out := Must(os.Create(zipped))
	Check(zip.CreateFromDir(out, module.Version{Path: "x.test/a", Version: "v1.0.0"}, dir))
	Check(out.Close())
	if got, want := moduleSum(dir, "x.test/a@v1.0.0"), Must(dirhash.HashZip(zipped, dirhash.Hash1)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyAProgramThatLinksCgoCountsAsOne(t *testing.T) {
	p := described("CGO_ENABLED=1")
	if p.files = []string{"runtime/cgocall.go"}; p.usesCgo() {
		t.Error("every program has that file")
	}
	if p.files = []string{"/usr/local/go/src/runtime/cgo/callbacks.go"}; !p.usesCgo() {
		t.Error("this one links runtime/cgo")
	}
}

func TestAFileThatIsNoGoProgramIsRefused(t *testing.T) {
	dir := t.TempDir()
	WriteFiles(dir, Program("c", TinyELF("linux/amd64", "C")))
	if _, err := Read(filepath.Join(dir, "c")); !fault.IsRefusal(err) {
		t.Errorf("got %v", err)
	}
}

func TestACommitIsFetchedWhateverHashGitWouldChoose(t *testing.T) {
	for own, other := range map[string]string{"sha1": "sha256", "sha256": "sha1"} {
		t.Setenv("GIT_DEFAULT_HASH", other)
		r := repository(t.TempDir())
		r.git("init", "-q", "--object-format="+own)
		commit := r.commit("func main() {}")
		source := Source{Repositories: []string{string(r)}, Commit: commit, revision: commit}
		if _, err := clone(t.Context(), source, t.TempDir()); err != nil {
			t.Errorf("%s: %v", own, err)
		}
	}
}

// stage gives the variables and the arguments of go that a stage of the Dockerfile has.
func stage(p *Prepared, name string) (variables, args []string) {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile(p.Build.Dockerfile))), "FROM source AS "+name+"\n")
	lines := strings.Split(rest, "\n")
	_, command, _ := strings.Cut(lines[1], "[")
	Check(json.Unmarshal([]byte("["+command), &args))
	return slices.Concat(offline, strings.Fields(lines[0])[2:]), args[1:]
}

func prepare(t *testing.T, r repository, original *Binary, target platforms.Platform) *Prepared {
	plan := Must(NewPlan(original, config.PatchGo{Source: string(r)}, nil, target))
	return Must(plan.Prepare(t.Context(), t.TempDir(), func(string) string { return "" }))
}

func TestPIEIsDroppedExactlyWhereGoCannotLinkIt(t *testing.T) {
	r := newRepository(t)
	original := described("-buildmode=pie", "vcs.revision="+r.git("rev-parse", "HEAD"))
	original.GoVersion, original.Path, original.Main.Path = runtime.Version(), "example.com/app", "example.com/app"
	for _, arch := range strings.Fields("386 arm arm64 loong64 mips64le ppc64le riscv64 s390x") {
		prepared := prepare(t, r, original, platforms.Platform{OS: "linux", Architecture: arch})
		variables, args := stage(prepared, "target")
		// With -n, go says what it cannot do and compiles nothing.
		_, cannot := rig.Go(string(r), variables, "build", "-n", "-buildmode=pie", ".")
		if slices.Contains(args, pie) != (cannot == nil) || prepared.DropsPIE != (cannot != nil) {
			t.Errorf("%s is built with %q, and of PIE go says: %v", arch, args, cannot)
		}
		if _, args := stage(prepared, "proof"); !slices.Contains(args, pie) {
			t.Errorf("%s is proved with %q", arch, args)
		}
	}
}

func TestAWorkspaceIsLeftOutIfTheProgramWasBuiltWithoutIt(t *testing.T) {
	for name, c := range map[string]struct {
		workspace, builtWith string
		attempts             int
	}{
		"used":                 {"use .\nuse ./lib", "", 1},
		"has other modules":    {"use .\nuse ./lib", "off", 2},
		"does not list module": {"use ./lib", "off", 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepository(t)
			WriteFiles(string(r), Data("go.work", []byte("go 1.26\n"+c.workspace+"\n")),
				Data("go.mod", []byte("module example.com/app\ngo 1.26\nrequire example.com/lib v1.0.0\n"+
					"replace example.com/lib v1.0.0 => ./lib\n")),
				Data("lib/go.mod", []byte("module example.com/lib\n")), Data("lib/lib.go", []byte("package lib\n")),
				Data("cmd/app/lib.go", []byte("package main\nimport _ \"example.com/lib\"\n")))
			r.commit("func main() {}")
			out := filepath.Join(t.TempDir(), "program")
			Must(rig.Go(string(r), append([]string{"GOWORK=" + c.builtWith}, offline...),
				"build", "-trimpath", "-o", out, "./cmd/app"))
			prepared, attempts := prepare(t, r, Must(Read(out)), arm64), 0
			var proof Proof
			err := prepared.Attempt(t.Context(), func() (err error) {
				attempts++
				variables, args := stage(prepared, "proof")
				args[slices.Index(args, "-o")+1] = out
				if _, err = rig.Go(prepared.Build.ContextDir, variables, args...); err == nil {
					proof, err = prepared.Prove(Must(Read(out)))
				}
				return err
			})
			target, _ := stage(prepared, "target")
			if proof != Identical || attempts != c.attempts || slices.Contains(target, "GOWORK=off") != (attempts == 2) {
				t.Errorf("got %q after %d attempts, for a target with %q: %v", proof, attempts, target, err)
			}
		})
	}
}
