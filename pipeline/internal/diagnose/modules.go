package diagnose

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// Module is a native extension of an interpreted language.
type Module struct {
	File
	Language string
	// Package is what the module shares with its builds for other platforms.
	Package string
	// Libc is the C library that it is linked with, if it names one.
	Libc libc
}

// libc is a set of C libraries.
type libc uint8

const (
	glibc libc = 1 << iota
	musl
)

func (c libc) String() string { return map[libc]string{glibc: "glibc", musl: "musl"}[c] }

// loads reports whether a file that needs one C library is at home among these. It is if either is not known.
func (c libc) loads(needed libc) bool { return c == 0 || needed == 0 || c&needed != 0 }

func libcOfLoader(file scan.Entry) libc {
	switch {
	case file.Dynamic != nil && file.Dynamic.Loader != nil && file.Dynamic.Loader.Musl:
		return musl
	// gcompat puts a loader of its own under the name of glibc's.
	case file.Dynamic != nil && file.Dynamic.Loader != nil, strings.HasPrefix(path.Base(file.Path), "ld-linux"):
		return glibc
	}
	return 0
}

func libcNeededBy(file scan.Entry) libc {
	if file.Dynamic == nil {
		return 0
	}
	for _, name := range file.Dynamic.Needed {
		switch {
		case name == "libc.so", strings.HasPrefix(name, "libc.musl-"), strings.HasPrefix(name, "ld-musl-"):
			return musl
		case name == "libc.so.6", strings.HasPrefix(name, "ld-linux"):
			return glibc
		}
	}
	return 0
}

// language says how to recognise an interpreter and its native modules.
type language struct {
	name        string
	interpreter *regexp.Regexp
	// module matches a module's path. Its first group names the package.
	module *regexp.Regexp
}

const dotNET = ".NET"

var languages = []language{
	{"Python", regexp.MustCompile(`^(python|pypy)[\d.]*t?$`), regexp.MustCompile(
		`^(.*/[^/.]+)\.(?:cpython-[^/]+|pypy[^/]+|abi3)\.so$|^(.*/(?:site|dist)-packages/(?:.*/)?\w+)\.so$`)},
	{"Node", regexp.MustCompile(`^node(js)?$`), regexp.MustCompile(
		`^.*/node_modules/((?:@[^/]+/)?[^/]+)/.*\.node$|^(.*)\.node$`)},
	{"Ruby", regexp.MustCompile(`^ruby[\d.]*$`), regexp.MustCompile(
		`^.*/(?:gems|extensions/[^/]+/[^/]+)/([^/]+?)-\d[^/]*/.*\.(?:so|bundle)$`)},
}

// runtimes has the interpreters that an image may start.
type runtimes struct {
	languages map[string]shell.Certainty
	// applications has the folders of the .NET applications among them.
	applications []string
}

// note records a native program that is an interpreter.
func (r *runtimes) note(t *trace, l launch, name string, program scan.Entry) {
	// A script that installs packages first may replace the modules.
	if t.changes.modules {
		return
	}
	for _, language := range languages {
		if slices.ContainsFunc([]string{path.Base(name), path.Base(program.Path)}, language.interpreter.MatchString) {
			r.languages[language.name] = max(r.languages[language.name], l.Certainty)
		}
	}
	if folder, found := dotNETApplication(t.view.of(l), l.Args, program); found {
		r.applications = filter.AppendNew(r.applications, folder)
		r.languages[dotNET] = max(r.languages[dotNET], l.Certainty)
	}
}

// dotNETApplication finds the folder of what `dotnet App.dll`, or the application's own host, starts.
func dotNETApplication(v *view, args []shell.Word, program scan.Entry) (folder string, found bool) {
	files := []string{program.Path + ".runtimeconfig.json", program.Path + ".deps.json"}
	if path.Base(program.Path) == "dotnet" {
		assemblies := filter.Where(args, func(w shell.Word) bool { return strings.HasSuffix(w.Text, ".dll") })
		files = filter.Map(assemblies, func(w shell.Word) string { return v.absolute(w.Text) })
	}
	for _, name := range files {
		if entry, exists := v.stat(name); exists {
			return path.Dir(entry.Path), true
		}
	}
	return "", false
}

// dotNETModule matches a library in an application's folder, or in one of its folders for Linux runtimes.
var dotNETModule = regexp.MustCompile(`^(.*?)(?:/runtimes/([^/]+)/native)?/([^/]+\.so)$`)

// module describes a file that is a native module.
func (r *runtimes) module(entry scan.Entry) (m Module, isModule bool) {
	name := entry.Path
	if !slices.Contains([]string{".so", ".node", ".bundle"}, path.Ext(name)) {
		return m, false
	}
	m = Module{File: fileOf(name, entry), Libc: libcNeededBy(entry)}
	if len(r.applications) > 0 {
		match := dotNETModule.FindStringSubmatch(name)
		if match != nil && slices.Contains(r.applications, path.Join("/", match[1])) {
			m.Language, m.Package = dotNET, withoutPlatform(match[1]+"/"+match[3])
			return m, !strings.Contains(match[2], "android") && !strings.Contains(match[2], "bionic")
		}
	}
	for _, language := range languages {
		match := language.module.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		// Without a tag in its name, a Python file may be a plain library that is loaded on some platforms only.
		untagged := language.name == "Python" && match[1] == ""
		if untagged && (strings.HasPrefix(path.Base(name), "lib") || isExcused(name, m.Platform)) {
			return m, false
		}
		m.Language, m.Package = language.name, withoutPlatform(strings.Join(match[1:], ""))
		return m, true
	}
	return m, false
}

// isOptional reports whether a module is test data, or one that its package chooses as it runs and can lack.
func (m Module) isOptional() bool {
	if m.Language == dotNET {
		return path.Base(m.Path) == "libmsalruntime.so" // for signing in on a desktop
	}
	return bystander.MatchString(strings.ToLower(m.Path)) || m.Package == "fsevents"
}

func (m Module) key() [2]string { return [2]string{m.Language, m.Package} }

var pythonPackage = regexp.MustCompile(`^.*/(?:site|dist)-packages/[^/.]+`)

// owner is the package as it is installed, which in Python may have many modules.
func (m Module) owner() [2]string {
	if folder := pythonPackage.FindString(m.Path); folder != "" && m.Language == "Python" {
		return [2]string{m.Language, withoutPlatform(folder)}
	}
	return m.key()
}
