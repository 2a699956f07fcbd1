package dynamic

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

func collect(data []byte, pieceBytes int) *Info {
	var c Collector
	for piece := range slices.Chunk(data, pieceBytes) {
		_, _ = c.Write(piece)
	}
	return c.Finish()
}

var sample = fixture.Dynamic{
	Interpreter: "/lib/ld.so", Soname: "liba.so.1", Needed: []string{"libb.so", "libc.so.6"},
	RPath: "/ignored", RunPath: "$ORIGIN/../lib", NoDefaultFolders: true, Align: 16 << 10,
	Requires: []string{"libc.so.6 GLIBC_2.38", "libb.so B_2?"}, Defines: []string{"liba.so.1", "A_1"},
}

func TestEachArchitectureAndLayoutGivesTheSameInfo(t *testing.T) {
	want := &Info{
		Interpreter: "/lib/ld.so", Soname: "liba.so.1", Needed: []string{"libb.so", "libc.so.6"},
		RunPath: "$ORIGIN/../lib", NoDefaultFolders: true, MaxPageSize: 16 << 10,
		Requires: []Requirement{{"libc.so.6", []string{"GLIBC_2.38"}}, {"libb.so", nil}},
		Defines:  []string{"liba.so.1", "A_1"},
	}
	var files []fixture.Dynamic
	for _, architecture := range strings.Fields("386 amd64 arm arm64 ppc64le riscv64 s390x") {
		file := sample
		file.Platform = "linux/" + architecture
		files = append(files, file)
	}
	acrossBlocks, stringsFarBefore, stringsFarAfter := sample, sample, sample
	acrossBlocks.Lead = blockBytes - 530
	stringsFarBefore.Gap = 3 * windowBytes
	stringsFarAfter.Gap, stringsFarAfter.SectionFirst = 3*windowBytes, true
	for _, file := range append(files, acrossBlocks, stringsFarBefore, stringsFarAfter) {
		if got := collect(file.Bytes(), 10_007); !reflect.DeepEqual(got, want) {
			t.Errorf("%+v:\n got %+v\nwant %+v", file, got, want)
		}
	}
}

func TestPastALimitTheInfoIsIncomplete(t *testing.T) {
	for name, file := range map[string]fixture.Dynamic{
		"strings that went by unheld": {Needed: []string{"liba.so"}, Lead: windowBytes, Gap: 2 * blockBytes},
		"names that are too long":     {RunPath: strings.Repeat("a", maxNameBytes+1)},
	} {
		if got := collect(file.Bytes(), blockBytes); !got.Incomplete || got.Needed != nil || got.RunPath != "" {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestOfAProgramOnlyWhatComesBeforeItsCodeIsHeld(t *testing.T) {
	const entry = 1 << 20
	program := sample
	program.Lead, program.Entry, program.Gap = entry-4096, entry, 2*windowBytes
	var held int64
	c := Collector{Grow: func(bytes int64) { held += bytes }}
	_, _ = c.Write(program.Bytes())
	if got := c.Finish(); !slices.Equal(got.Needed, sample.Needed) || held < entry || held > entry+2*blockBytes {
		t.Errorf("held %d bytes, and got %+v", held, got)
	}
}

func TestLoadersAreRecognised(t *testing.T) {
	glibc := &Loader{Config: "/etc/ld.so.cache", Folders: []string{"/lib", "/usr/lib"}}
	if got := collect(fixture.GlibcLoader("linux/s390x"), 100).Loader; !reflect.DeepEqual(got, glibc) {
		t.Errorf("glibc: %+v", got)
	}
	musl := &Loader{Musl: true, Config: "/etc/ld-musl-test.path"}
	if got := collect(fixture.MuslLoader("linux/arm"), 100).Loader; !reflect.DeepEqual(got, musl) {
		t.Errorf("musl: %+v", got)
	}
}

// Go's linker puts the tables after the code and the constants, which here are longer than the window.
func TestALargeGoProgram(t *testing.T) {
	dir := t.TempDir()
	fixture.WriteFiles(dir,
		fixture.Data("go.mod", []byte("module large\n\ngo 1.26\n")),
		fixture.Data("filler", make([]byte, 3*windowBytes)),
		fixture.Data("main.go", []byte(`package main

import _ "embed"

//go:cgo_import_dynamic _ _ "libx.so.1"

//go:embed filler
var filler string

func main() { println(filler) }
`)),
	)
	env := []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOOS=linux", "GOARCH=amd64"}
	fixture.Must(rig.Go(dir, env, "build", "-buildvcs=false", "-o", "program", "."))
	data := fixture.Must(os.ReadFile(filepath.Join(dir, "program")))
	want := fixture.Must(fixture.Must(elf.NewFile(bytes.NewReader(data))).ImportedLibraries())
	if got := collect(data, 32<<10); got.Incomplete || len(want) == 0 || !slices.Equal(got.Needed, want) {
		t.Errorf("got %+v, want %v", got, want)
	}
}

func FuzzCollector(f *testing.F) {
	narrow := sample
	narrow.Platform = "linux/arm"
	for _, seed := range [][]byte{sample.Bytes(), narrow.Bytes(), fixture.GlibcLoader(""), fixture.MuslLoader("")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole := collect(data, len(data)+1)
		if pieces := collect(data, 61); !reflect.DeepEqual(whole, pieces) {
			t.Fatalf("read whole: %+v; in pieces: %+v", whole, pieces)
		}
		if whole != nil && whole.Size() > 20*maxNameBytes {
			t.Fatalf("%d bytes are kept", whole.Size())
		}
	})
}
