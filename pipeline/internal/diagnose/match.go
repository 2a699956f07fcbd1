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

const (
	// maxMatches bounds the files that one name may stand for.
	maxMatches = 64
	// maxListed bounds the names that an image's patterns are compared with, and maxIndexBytes its index.
	maxListed     = 1_000_000
	maxIndexBytes = 16 << 20
)

// index finds an image's programs, scripts, libraries and links by name. It is made when it is first asked.
type index struct {
	fs               *scan.FileSystem
	byName, bySoname map[string][]string
	// listed counts the names that have been compared.
	listed int
}

func (x *index) named(name string) []string {
	x.fill()
	return x.byName[name]
}

// linkable adds the libraries to which ldconfig would make a link of that name.
func (x *index) linkable(name string) []string {
	x.fill()
	return slices.Concat(x.byName[name], x.bySoname[name])
}

func (x *index) fill() {
	if x.byName != nil {
		return
	}
	x.byName, x.bySoname = map[string][]string{}, map[string][]string{}
	bytes := 0
	add := func(paths map[string][]string, name, file string) {
		if len(paths[name]) < maxMatches {
			paths[name] = append(paths[name], file)
			bytes += len(file) + 64
		}
	}
	for entry := range x.fs.WithContent() {
		if bytes > maxIndexBytes {
			return
		}
		add(x.byName, path.Base(entry.Path), entry.Path)
		if entry.Dynamic != nil && entry.Dynamic.Soname != "" {
			add(x.bySoname, entry.Dynamic.Soname, entry.Path)
		}
	}
}

// hasName reports whether the last element of a reading is known.
func hasName(reading string) bool {
	return reading != "" && !strings.HasSuffix(reading, "/") && shell.IsExact(path.Base(reading))
}

// isSureOf reports whether a command can only be one file.
func (v *view) isSureOf(command string) bool {
	if v.windows || path.IsAbs(command) {
		return true
	}
	if strings.Contains(command, "/") {
		return v.workingDir != unknownFolder
	}
	return !v.pathUnsure
}

// matchCommand lists the programs that a command may be, if its name, its folder or PATH is not known.
func (v *view) matchCommand(reading string) (names []string) {
	if strings.Contains(reading, "/") {
		names = v.match(reading)
	} else if strings.Trim(reading, shell.Hole+shell.Star) != "" {
		for _, folder := range v.path {
			names = append(names, v.match(folder+"/"+reading)...)
		}
		if v.pathUnsure && hasName(reading) {
			names = append(names, v.index.named(reading)...)
		}
	}
	seen := map[string]bool{}
	return filter.Where(names, func(name string) bool {
		entry, _ := v.stat(name)
		isNew := !seen[entry.Path]
		seen[entry.Path] = true
		return isNew && entry.Kind == scan.Regular && entry.Runnable
	})
}

// match lists the files that a reading of a path may stand for. Under a folder that is not known, a name stands for
// each program or script of that name, or for those that fit what is known of the folder, if any do.
func (v *view) match(reading string) []string {
	if !strings.HasPrefix(reading, shell.Hole) {
		reading = v.absolute(reading)
	}
	folder, name := path.Split(reading)
	if strings.Trim(name, shell.Hole) == "" {
		return nil
	}
	isFile := func(name string) bool {
		entry, found := v.stat(name)
		return found && entry.Kind == scan.Regular
	}
	if !strings.Contains(folder, shell.Hole) && folder != "" {
		return filter.Where(v.glob(reading), isFile)
	}
	all := filter.Where(v.index.named(strings.TrimPrefix(name, shell.Hole)), isFile)
	if fitting := filter.Where(all, patternOf(reading).MatchString); len(fitting) > 0 {
		return fitting
	}
	return all
}

// glob lists the paths that may fit an absolute one with marks, each of which stays within its element.
func (v *view) glob(reading string) []string {
	found := []string{""}
	for element := range strings.SplitSeq(strings.TrimPrefix(reading, "/"), "/") {
		var next []string
		for _, folder := range found {
			for _, name := range v.namesLike(folder+"/", element) {
				next = append(next, folder+"/"+name)
			}
		}
		found = next[:min(len(next), maxMatches)]
	}
	return found
}

func (v *view) namesLike(folder, element string) []string {
	if shell.IsExact(element) {
		return []string{element}
	}
	if v.index.listed > maxListed {
		return nil
	}
	names, pattern := v.names(folder), patternOf(element)
	v.index.listed += len(names) + len(element)
	return slices.DeleteFunc(names, func(name string) bool {
		return strings.HasPrefix(name, ".") && !strings.HasPrefix(element, ".") || !pattern.MatchString(name)
	})
}

var marksAsPattern = strings.NewReplacer(shell.Hole, ".*", shell.Star, "[^/]*")

func patternOf(reading string) *regexp.Regexp {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(reading, shell.Hole))
	return regexp.MustCompile("^" + marksAsPattern.Replace(quoted) + "$")
}
