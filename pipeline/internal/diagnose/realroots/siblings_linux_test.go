package realroots

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

var breakages = flag.Int("breakages", 10, "how many files to break on each platform of a tag")

// child is the root as one platform of a tag, with more files on top.
func (r root) child(t *testing.T, command string, files ...File) diagnose.Child {
	merged := scan.Merge(append(r.layers(t), layerOf(files...)))
	child := diagnose.Child{Digest: digest.FromString(r.name), Entry: new(Must(platforms.Parse(r.platform)))}
	child.Config.Platform = *child.Entry
	child.Evidence = diagnose.Gather(merged, image.Process{Cmd: []string{"sh", "-c", command}}, "linux", "", false)
	return child
}

func findingsOf(children ...diagnose.Child) []finding.Finding {
	return diagnose.Decide(diagnose.Source{Children: children, IsIndex: true}, diagnose.Policy{}).Findings()
}

func TestTheDebianRootsAsOneTagGiveNoFinding(t *testing.T) {
	t.Parallel()
	const servers = "nginx & redis-server & node & python3 & /usr/lib/jvm/*/bin/java & /usr/lib/postgresql/*/bin/postgres"
	if findings := findingsOf(roots[0].child(t, servers), roots[1].child(t, servers)); len(findings) > 0 {
		t.Errorf("got %+v", findings)
	}
}

// loads asks the root's own loader about a program or library.
func (j jail) loads(loader, file string) bool {
	output, err := j.run(loader, "--list", file)
	return err == nil && !strings.Contains(output, "not found")
}

func TestOneBrokenFileIsFoundAsTheLoaderFindsIt(t *testing.T) {
	t.Parallel()
	for i, r := range roots[:2] {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			b := breaker{jail: r.copy(t), sibling: roots[1-i], files: scan.Merge(r.layers(t))}
			b.random = rand.New(rand.NewPCG(23, uint64(i)))
			b.findPrograms(t)
			outcomes := map[string]int{}
			for trial := range *breakages {
				outcomes[b.breakOneFile(t, trial)]++
			}
			t.Logf("%d broken files: %v", *breakages, outcomes)
			if outcomes["error"] == 0 || outcomes["warning"] == 0 {
				t.Error("some outcome was never tried")
			}
		})
	}
}

// breaker breaks one file of a root at a time.
type breaker struct {
	jail
	sibling root
	files   *scan.FileSystem
	random  *rand.Rand
	// programs are those that both roots have under one path, and that need a library beside the C library.
	programs []scan.Entry
}

func (b *breaker) findPrograms(t *testing.T) {
	theirs := scan.Merge(b.sibling.layers(t))
	for entry := range b.files.Executables() {
		_, inBoth := theirs.Stat(entry.Path)
		isProgram := entry.Dynamic != nil && entry.Dynamic.Interpreter != "" && len(entry.Dynamic.Needed) > 2
		if inBoth && isProgram && len(load(b.files, entry).Faults) == 0 {
			b.programs = append(b.programs, entry)
		}
	}
}

// breakOneFile damages a program or one of its libraries. In every other trial the image may start that program.
func (b *breaker) breakOneFile(t *testing.T, trial int) (outcome string) {
	program := b.programs[b.random.IntN(len(b.programs))]
	victims := []string{program.Path}
	for _, library := range load(b.files, program).Libraries {
		// Without the C library no shell would start.
		if library.File.Dynamic.Soname != "libc.so.6" {
			victims = append(victims, library.File.Path)
		}
	}
	victim := victims[b.random.IntN(len(victims))]
	damages := map[int]string{
		1: filepath.Join(need(t)(rig.Installed(b.sibling.base)), "usr/bin/true"),
		2: need(t)(rig.Installed("old-glibc", "x86_64-conda-linux-gnu/sysroot/lib64/libm.so.6")),
	}
	changed := []File{Data(path.Dir(victim)+"/.wh."+path.Base(victim), nil)}
	onDisk := filepath.Join(b.dir, victim)
	Check(os.Rename(onDisk, onDisk+".aside"))
	defer func() { Check(os.Rename(onDisk+".aside", onDisk)) }()
	if other := damages[b.random.IntN(3)]; other != "" && victim != program.Path {
		changed = []File{Program(victim, Must(os.ReadFile(other)))}
		WriteFiles(b.dir, changed...)
	}

	command, mayStart := ":", trial%2 == 0
	if mayStart {
		command = fmt.Sprintf(`[ -z "$RUN" ] || %s; :`, program.Path)
	}
	findings := findingsOf(b.sibling.child(t, command), b.child(t, command, changed...))
	story := fmt.Sprintf("trial %d, with %s of %s damaged", trial, victim, program.Path)
	loader := program.Code.Interpreter
	for _, f := range findings {
		subject, _, _ := strings.Cut(strings.TrimPrefix(f.Message, "/usr/bin/sh -> "), " ")
		if !path.IsAbs(subject) {
			subject = f.Path
		}
		if f.Platform != b.platform || b.loads(loader, subject) {
			t.Errorf("%s: the loader accepts %s, and fixarch says %+v", story, subject, f)
		}
	}
	fails := !b.loads(loader, program.Path)
	hasError := slices.ContainsFunc(findings, finding.Finding.Counts)
	// A program that is gone matters only if it may start.
	if hasError != (fails && mayStart) || fails && victim != program.Path && len(findings) == 0 {
		t.Errorf("%s: the loader fails on it: %t; it may start: %t; fixarch says %+v", story, fails, mayStart, findings)
	}
	switch {
	case hasError:
		return "error"
	case len(findings) > 0:
		return "warning"
	}
	return "nothing"
}
