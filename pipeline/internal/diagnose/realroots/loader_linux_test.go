package realroots

import (
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/ldso"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

func load(files *scan.FileSystem, program scan.Entry) ldso.Result {
	loader, _ := files.Stat(program.Code.Interpreter)
	return ldso.New(files, 200_000).Load(ldso.Process{
		Program: program, Loader: loader, WorkingDir: "/",
		MayRead: func(scan.Entry) bool { return true }, MayChange: func(string) bool { return false },
	})
}

var (
	listedLibrary  = regexp.MustCompile(`(?m)^\t(?:\S+ => )?(/\S+) \(0x`)
	missingVersion = regexp.MustCompile("[^k] version `([^']+)' not found")
)

// compare holds the model to the root's own loader, and gives the model's result.
func (j jail) compare(t *testing.T, files *scan.FileSystem, program scan.Entry, story string) ldso.Result {
	t.Helper()
	result := load(files, program)
	output, err := j.run(program.Code.Interpreter, "--list", program.Path)
	got, want := map[string]bool{}, map[string]bool{}
	if strings.Contains(output, "error while loading shared libraries") {
		// The loader stops at the first library that it cannot load.
		if len(result.Faults) == 0 || result.Faults[0].Found != "" ||
			!strings.Contains(output, path.Base(result.Faults[0].Chain[len(result.Faults[0].Chain)-1])) {
			t.Errorf("%s%s: the model has the faults %+v, and the loader says\n%s", story, program.Path, result.Faults,
				output)
		}
		return result
	}
	for _, library := range result.Libraries {
		got[library.File.Path] = true
	}
	for _, fault := range result.Faults {
		got["a fault"] = true
		for _, version := range fault.Versions {
			got[version] = true
		}
	}
	for _, match := range listedLibrary.FindAllStringSubmatch(output, -1) {
		if file, _ := files.Stat(match[1]); file.Dynamic == nil || file.Dynamic.Loader == nil {
			want[file.Path] = true
		}
	}
	for _, match := range missingVersion.FindAllStringSubmatch(output, -1) {
		want["a fault"], want[match[1]] = true, true
	}
	if !maps.Equal(got, want) || result.Unknown != "" {
		t.Errorf("%s%s: the model has %v %s\nand the loader says (%v)\n%s",
			story, program.Path, slices.Sorted(maps.Keys(got)), result.Unknown, err, output)
	}
	return result
}

func TestEachProgramGetsTheLibrariesThatItsLoaderLists(t *testing.T) {
	eachRoot(t, func(t *testing.T, r root) {
		j, layers := r.copy(t), r.layers(t)
		files := scan.Merge(layers)
		var programs []scan.Entry
		var libraries, failing int
		for entry := range files.Executables() {
			own := r.conda == "" || strings.HasPrefix(entry.Path, "/opt/conda/")
			if own && entry.Dynamic != nil && entry.Dynamic.Interpreter != "" {
				result := j.compare(t, files, entry, "")
				libraries, failing = libraries+len(result.Libraries), failing+min(len(result.Faults), 1)
				programs = append(programs, entry)
			}
		}
		t.Logf("%d programs load %d libraries; %d of them fail to", len(programs), libraries, failing)
		if len(programs) < 50 {
			t.Fatal("the root has too few programs")
		}
		j.damageLibraries(t, layers, programs)
	})
}

// damageLibraries removes or swaps one library at a time, and compares again.
func (j jail) damageLibraries(t *testing.T, layers []*scan.Layer, programs []scan.Entry) {
	const trials = 60
	files, random := scan.Merge(layers), rand.New(rand.NewPCG(14, 0))
	oldLibm := Must(os.ReadFile(need(t)(rig.Installed("old-glibc", "x86_64-conda-linux-gnu/sysroot/lib64/libm.so.6"))))
	foreignLibc := Debian(need(t)(rig.Installed("debian-ppc64el"))).Read("lib/*/libc.so.6")
	outcomes := map[string]int{}
	for done := 0; done < trials; {
		program := programs[random.IntN(len(programs))]
		loaded := load(files, program).Libraries
		if len(loaded) < 2 {
			continue
		}
		done++
		order := random.Perm(len(loaded))
		victim, other := loaded[order[0]], loaded[order[1]].File.Path
		onDisk := filepath.Join(j.dir, victim.File.Path)
		original := Must(os.ReadFile(onDisk))
		removal := Data(path.Dir(victim.File.Path)+"/.wh."+path.Base(victim.File.Path), nil)
		lastResort := Program("/usr/lib/"+victim.Chain[len(victim.Chain)-1], original)
		damages := []struct {
			name  string
			files []File
		}{
			{"removed", nil},
			{"moved", []File{lastResort}},
			{"foreign", []File{Program(victim.File.Path, foreignLibc)}},
			{"foreign, with a right one later", []File{Program(victim.File.Path, foreignLibc), lastResort}},
			{"text, with a right one later", []File{Program(victim.File.Path, []byte("<html>")), lastResort}},
			{"another library", []File{Program(victim.File.Path, Must(os.ReadFile(filepath.Join(j.dir, other))))}},
			{"an old library", []File{Program(victim.File.Path, oldLibm)}},
		}
		damage := damages[done%len(damages)]
		if _, taken := files.Stat(lastResort.Name); taken {
			damage = damages[0]
		}
		Check(os.Rename(onDisk, onDisk+".aside"))
		WriteFiles(j.dir, damage.files...)
		damaged := scan.Merge(append(slices.Clone(layers), layerOf(append(damage.files, removal)...)))
		switch faults := j.compare(t, damaged, program, victim.File.Path+" is "+damage.name+": ").Faults; {
		case len(faults) == 0:
			outcomes["loads"]++
		case faults[0].Found == "":
			outcomes["missing"]++
		default:
			outcomes["too old"]++
		}
		for _, file := range damage.files {
			Check(os.Remove(filepath.Join(j.dir, file.Name)))
		}
		Check(os.Rename(onDisk+".aside", onDisk))
	}
	t.Logf("%d damaged roots: %v", trials, outcomes)
	if len(outcomes) < 3 {
		t.Error("some outcome was never tried")
	}
}

func TestTheLoaderOfEachArchitectureIsUnderstood(t *testing.T) {
	for tool, folder := range map[string]string{
		"debian-amd64": "/lib/x86_64-linux-gnu", "debian-arm64": "/lib/aarch64-linux-gnu",
		"debian-armhf": "/lib/arm-linux-gnueabihf", "debian-ppc64el": "/lib/powerpc64le-linux-gnu",
		"debian-s390x": "/lib/s390x-linux-gnu",
	} {
		files := scan.Merge(root{base: tool}.layers(t))
		dash, _ := files.Stat("/bin/dash")
		result := load(files, dash)
		if len(result.Libraries) != 1 || result.Libraries[0].File.Path != folder+"/libc.so.6" || result.Faults != nil {
			t.Errorf("%s: %+v", tool, result)
		}
	}
	files := scan.Merge(root{base: "old-glibc"}.layers(t))
	old, _ := files.Stat("/x86_64-conda-linux-gnu/sysroot/lib64/ld-linux-x86-64.so.2")
	if loader := old.Dynamic.Loader; loader == nil || !slices.Equal(loader.Folders, []string{"/lib64", "/usr/lib64"}) {
		t.Errorf("glibc 2.17: %+v", loader)
	}
}
