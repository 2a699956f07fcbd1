package diagnose

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// Module is a native extension of an interpreted language.
type Module struct {
	File
	Language string
	// Package is what the module shares with its builds for other platforms.
	Package string
}

// language says how to recognise an interpreter and its native modules.
type language struct {
	name        string
	interpreter *regexp.Regexp
	// module matches a module's path. Its first group names the package.
	module *regexp.Regexp
}

var languages = []language{
	{"Python", regexp.MustCompile(`^(python|pypy)[\d.]*t?$`), regexp.MustCompile(
		`^(.*/[^/.]+)\.(?:cpython-[^/]+|pypy[^/]+|abi3)\.so$|^(.*/(?:site|dist)-packages/(?:.*/)?\w+)\.so$`)},
	{"Node", regexp.MustCompile(`^node(js)?$`), regexp.MustCompile(
		`^.*/node_modules/((?:@[^/]+/)?[^/]+)/.*\.node$|^(.*)\.node$`)},
	{"Ruby", regexp.MustCompile(`^ruby[\d.]*$`), regexp.MustCompile(
		`^.*/(?:gems|extensions/[^/]+/[^/]+)/([^/]+?)-\d[^/]*/.*\.(?:so|bundle)$`)},
}

// systemWords are what, beside a platform's words, tells the builds of one package apart.
var systemWords = word(`linux|linuxmusl|win32|windows|android|gnu|glibc|musl|msvc|gnueabihf|musleabihf|universal`)

func (g *gatherer) noteInterpreter(names ...string) {
	for _, language := range languages {
		starts := slices.ContainsFunc(names,
			func(name string) bool { return language.interpreter.MatchString(path.Base(name)) })
		// A script that installs packages first may replace the modules.
		if starts && !g.changes.installed {
			g.Interpreters = filter.AppendNew(g.Interpreters, language.name)
		}
	}
}

// noteModule records a file that is a native module.
func (g *gatherer) noteModule(file File) {
	extension := path.Ext(file.Path)
	if extension != ".so" && extension != ".node" && extension != ".bundle" || within(g.changes.volumes, file.Path) {
		return
	}
	for _, language := range languages {
		match := language.module.FindStringSubmatch(file.Path)
		if match == nil {
			continue
		}
		// Without a tag in its name, a Python file may be a plain library that is loaded on some platforms only.
		untagged := language.name == "Python" && match[1] == ""
		if untagged && (strings.HasPrefix(path.Base(file.Path), "lib") || isExcused(file.Path, file.Platform)) {
			return
		}
		g.Modules = append(g.Modules, Module{file, language.name, withoutPlatform(strings.Join(match[1:], ""))})
		return
	}
}

var (
	namingWords = append(slices.Collect(maps.Values(platformWords)), systemWords)
	separators  = regexp.MustCompile(`[^a-z0-9]+`)
	x8664       = strings.NewReplacer("x86_64", "", "x86-64", "")
)

// withoutPlatform gives the one name that packages such as sharp-linux-x64 and sharp-linux-arm64 share.
func withoutPlatform(name string) string {
	words := separators.Split(x8664.Replace(strings.ToLower(name)), -1)
	return strings.Join(slices.DeleteFunc(words, func(word string) bool {
		return word == "" ||
			slices.ContainsFunc(namingWords, func(p *regexp.Regexp) bool { return p.MatchString(word) })
	}), "-")
}

// isOptionalModule reports whether a module is test data, or one that its package chooses as it runs and can lack.
func isOptionalModule(m Module) bool {
	return bystander.MatchString(strings.ToLower(m.Path)) || m.Package == "fsevents"
}

// checkModules reports one module for each package that has no build for the child's platform.
func (j *judgement) checkModules() {
	settled := map[[2]string]bool{}
	for _, m := range j.Evidence.Modules {
		if j.Platform.Runs(m.Platform) {
			settled[[2]string{m.Language, m.Package}] = true
		}
	}
	var problems []Problem
	for _, m := range j.Evidence.Modules {
		key := [2]string{m.Language, m.Package}
		if settled[key] || isOptionalModule(m) {
			continue
		}
		settled[key] = true
		p := Problem{Code: finding.ForeignModule, Path: m.Path}
		p.Uncertain = !slices.Contains(j.Evidence.Interpreters, m.Language)
		p.Message = fmt.Sprintf("%s is a %s module for %s, and has no counterpart for %s",
			m.Path, m.Language, m.Platform, j.Platform)
		if !p.Uncertain {
			p.Message = fmt.Sprintf("the image starts %s; %s", m.Language, p.Message)
		}
		problems = append(problems, p)
	}
	for _, p := range j.firstFew(problems, "modules") {
		j.reportProblem(p)
	}
}

// firstFew keeps the first few problems of each weight, and has the last of them count the rest.
func (j *judgement) firstFew(problems []Problem, plural string) (kept []Problem) {
	groups := make([][]Problem, 3)
	for _, p := range problems {
		weight := 0
		if j.policy.Accepted(finding.Finding{Code: p.Code, Path: p.Path}) != "" {
			weight = 2
		} else if p.Uncertain {
			weight = 1
		}
		groups[weight] = append(groups[weight], p)
	}
	for _, group := range groups {
		if len(group) > maxFiles {
			group[maxFiles-1].Message += fmt.Sprintf("; %d more %s are foreign too", len(group)-maxFiles, plural)
		}
		kept = append(kept, group[:min(len(group), maxFiles)]...)
	}
	return kept
}
