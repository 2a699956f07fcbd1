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

// maxMatches bounds the files that one name may stand for, and maxListed the names that an image's patterns are
// compared with.
const (
	maxMatches = 64
	maxListed  = 1_000_000
)

// index finds an image's programs, scripts and libraries by name. It is made when it is first asked.
type index struct {
	fs *scan.FileSystem
	// paths has each file under its own name, and a library under its soname too.
	paths map[string][]string
	// listed counts the names that have been compared.
	listed int
}

func (x *index) named(name string) []string {
	if x.paths == nil {
		x.paths = map[string][]string{}
		for entry := range x.fs.Executables() {
			x.add(path.Base(entry.Path), entry.Path)
			if entry.Dynamic != nil && entry.Dynamic.Soname != "" {
				x.add(entry.Dynamic.Soname, entry.Path)
			}
		}
	}
	return x.paths[name]
}

// libraries lists where a library would be under the name by which it is asked for.
func (x *index) libraries(name string) []string {
	beside := func(file string) string { return path.Join(path.Dir(file), name) }
	return filter.Distinct(filter.Map(x.named(name), beside))
}

func (x *index) add(name, file string) {
	if len(x.paths[name]) < maxMatches {
		x.paths[name] = filter.AppendNew(x.paths[name], file)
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
		return isNew && entry.Runnable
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
	if !strings.Contains(folder, shell.Hole) && folder != "" {
		return filter.Where(v.glob(reading), func(name string) bool {
			entry, _ := v.stat(name)
			return entry.Kind == scan.Regular
		})
	}
	all := v.index.named(strings.TrimPrefix(name, shell.Hole))
	if fitting := filter.Where(all, patternOf(reading).MatchString); len(fitting) > 0 {
		return fitting
	}
	return all
}

// glob lists the paths that fit an absolute one with marks, each of which stays within its element.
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
	return filter.Where(found, func(name string) bool {
		_, exists := v.stat(name)
		return exists
	})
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
