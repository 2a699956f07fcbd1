package ldso

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

const maxLookups = 200_000

// cacheFile writes the new format. Each entry is a name and a path; a third word makes it a processor's own.
func cacheFile(order binary.AppendByteOrder, entries ...string) []byte {
	file := append(order.AppendUint32([]byte(newMagic), uint32(len(entries))), make([]byte, 24)...)
	var names string
	for _, entry := range entries {
		words := strings.Fields(entry)
		file = order.AppendUint32(file, 0)
		for _, word := range words[:2] {
			file = order.AppendUint32(file, uint32(newHeaderBytes+len(entries)*newEntryBytes+len(names)))
			names += word + "\x00"
		}
		file = order.AppendUint64(order.AppendUint32(file, 0), uint64(len(words)-2))
	}
	return append(file, names...)
}

const oldCache = oldMagic + "\x00\x01\x00\x00\x00" + "\x03\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00"

func TestEachFormatOfTheCache(t *testing.T) {
	entries := []string{"a /fast/a v3", "a /lib/a"}
	both := cache{"a": {"/lib/a", "/fast/a"}}
	for text, want := range map[string]cache{
		string(cacheFile(binary.LittleEndian, entries...)):                                 both,
		string(cacheFile(binary.BigEndian, entries...)):                                    both,
		oldCache + "\x00\x00\x00\x00" + string(cacheFile(binary.LittleEndian, entries...)): both,
		oldCache + "a\x00/old/a\x00":                                                       {"a": {"/old/a"}},
		newMagic:                                                                           {},
		"something else":                                                                   {},
	} {
		if got := parseCache(text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func FuzzParseCache(f *testing.F) {
	f.Add(string(cacheFile(binary.LittleEndian, "a /fast/a v3", "a /lib/a")))
	f.Add(oldCache + string(cacheFile(binary.BigEndian, "b /b")))
	f.Add(oldCache + "a\x00/old/a\x00")
	f.Fuzz(func(t *testing.T, text string) {
		for name, paths := range parseCache(text) {
			if slices.ContainsFunc(append(paths, name), func(s string) bool { return !strings.Contains(text, s) }) {
				t.Fatalf("%q and %q are not all in the file", name, paths)
			}
		}
	})
}

func library(name string, d Dynamic) File { return Data(name, d.Bytes()) }

func needs(names ...string) Dynamic { return Dynamic{Needed: names} }

func describe(result Result) string {
	var words []string
	for _, l := range result.Libraries {
		words = append(words, l.File.Path)
	}
	for _, f := range result.Faults {
		words = append(words, "!"+strings.Join(append(f.Chain, f.Versions...), ">"))
	}
	if result.Unknown != "" {
		words = append(words, "unknown")
	}
	return strings.Join(words, " ")
}

func TestTheSearchOfBothLoaders(t *testing.T) {
	plain, foreign := Dynamic{}, Dynamic{Platform: "linux/arm64"}
	everywhere := []File{library("r/a", plain), library("env/a", plain), library("lib/a", plain)}
	with := func(d Dynamic, rpath, runpath string) Dynamic {
		d.RPath, d.RunPath = rpath, runpath
		return d
	}
	for name, c := range map[string]struct {
		program              Dynamic
		files                []File
		libraryPath, preload string
		spent                int
		glibc, musl          string
	}{
		"RPATH and the variable": {
			program: with(needs("a"), "/r", ""), files: everywhere, libraryPath: "/env", glibc: "/r/a", musl: "/env/a",
		},
		"RUNPATH and the variable": {
			program: with(needs("a"), "", "/r"), files: everywhere, libraryPath: "/env", glibc: "/env/a",
			musl: "/env/a",
		},
		"RPATH is inherited": {
			program: with(needs("b"), "/r", ""), files: []File{library("r/b", needs("a")), everywhere[0]},
			glibc: "/r/b /r/a", musl: "/r/b /r/a",
		},
		"only musl inherits RUNPATH": {
			program: with(needs("b"), "", "/r"), files: []File{library("r/b", needs("a")), everywhere[0]},
			glibc: "/r/b !b>a", musl: "/r/b /r/a",
		},
		"a library's origin is where it was opened": {
			program: needs("b"), glibc: "/real/b /r/a", musl: "/real/b /r/a",
			files: []File{
				Symlink("usr/lib/b", "/real/b"), library("real/b", with(needs("a"), "", "${ORIGIN}/../../r")),
				everywhere[0],
			},
		},
		"LIB": {
			program: with(needs("a"), "", "/opt/$LIB"), files: []File{library("opt/lib/a", plain)}, glibc: "/opt/lib/a",
			musl: "!a",
		},
		"PLATFORM": {program: with(needs("a"), "", "/$PLATFORM"), musl: "!a"},
		"a foreign file comes first": {
			program: needs("a"), files: []File{library("lib/a", foreign), library("usr/lib/a", plain)},
			glibc: "/usr/lib/a", musl: "!a",
		},
		"each loader's own list": {
			program: needs("a"), glibc: "/r/a", musl: "/env/a",
			files: append(everywhere[:3:3],
				Data("etc/ld.so.cache", cacheFile(binary.LittleEndian, "a /r/a")),
				Data("etc/ld-musl-test.path", []byte("/x\n/env\n"))),
		},
		"/usr/local/lib without a cache": {
			program: needs("a"), files: []File{library("usr/local/lib/a", plain)}, glibc: "!a",
			musl: "/usr/local/lib/a",
		},
		"a build for some processors": {
			program: needs("a"), files: []File{library("lib/glibc-hwcaps/v3/a", plain)},
			glibc: "/lib/glibc-hwcaps/v3/a", musl: "!a",
		},
		"no default folders": {
			program: Dynamic{Needed: []string{"a"}, NoDefaultFolders: true}, files: everywhere, glibc: "!a",
			musl: "/lib/a",
		},
		"a soname that is loaded already": {
			program: needs("a"), preload: "/p /gone", files: []File{library("p", Dynamic{Soname: "a"})}, glibc: "/p",
			musl: "/p !a",
		},
		"the C library": {
			program: needs("libc.musl-x86_64.so.1", "libm.so.6"), glibc: "!libc.musl-x86_64.so.1 !libm.so.6",
		},
		"versions": {
			program: Dynamic{Needed: []string{"a", "b"}, Requires: []string{"a A_1", "a A_2", "a A_3?", "b B_1"}},
			files:   []File{library("lib/a", Dynamic{Defines: []string{"A_1"}}), library("lib/b", plain)},
			glibc:   "/lib/a /lib/b !a>A_2", musl: "/lib/a /lib/b",
		},
		"a GPU driver": {
			program: needs("libcuda.so.1", "libnvidia-ml.so.1", "libcudart.so.12"), glibc: "!libcudart.so.12",
			musl: "!libcudart.so.12",
		},
		"a volume": {program: needs("a"), libraryPath: "/volume/lib"},
		"a cycle": {
			program: needs("a"), files: []File{library("lib/a", needs("a"))}, glibc: "/lib/a", musl: "/lib/a",
		},
		"a cache past its limit": {
			program: needs("a"), files: []File{Data("etc/ld.so.cache", make([]byte, scan.MaxSystemFileBytes+1))},
			glibc: "unknown", musl: "!a",
		},
		"too many lookups": {program: needs("a"), spent: maxLookups, glibc: "unknown", musl: "unknown"},
	} {
		c.program.Interpreter = "/lib/ld.so"
		for i, loader := range [][]byte{GlibcLoader(""), MuslLoader("")} {
			layer := Tar(append(slices.Clone(c.files), Program("lib/ld.so", loader), library("bin/app", c.program))...)
			files := scan.Merge([]*scan.Layer{readLayer(bytes.NewReader(layer))})
			linker := New(files, maxLookups)
			linker.lookups = c.spent
			got := describe(linker.Load(Process{
				Program: Must(files.Resolve("/bin/app")), Loader: Must(files.Resolve("/lib/ld.so")),
				LibraryPath: c.libraryPath, Preload: c.preload, WorkingDir: "/",
				MayRead:   func(scan.Entry) bool { return true },
				MayChange: func(name string) bool { return strings.HasPrefix(name, "/volume/") },
			}))
			if want := []string{c.glibc, c.musl}[i]; got != want {
				t.Errorf("%s, under %s: got %q, want %q", name, []string{"glibc", "musl"}[i], got, want)
			}
		}
	}
}

func readLayer(layer io.Reader) *scan.Layer {
	open := func() (scan.Download, error) { return scan.Download{Reader: layer}, nil }
	return Must(scan.Scanner{Memory: sched.ProcessBudget()}.Scan(context.Background(), open))
}
