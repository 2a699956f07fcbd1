package ldso

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// search is the looking for one library.
type search struct {
	*session
	by   *object
	name string

	found *object
	// over means that the loader looks no further.
	over bool
	// open means that the library may be there at run time, although the image does not show it.
	open               bool
	searched, rejected []string
}

func (s *session) search(by *object, name string) *search {
	q := &search{session: s, by: by, name: name}
	switch {
	case strings.Contains(name, "/"):
		q.try(q.substitute(name, by))
	case s.settings.Musl:
		q.searchAsMusl()
	default:
		q.searchAsGlibc()
	}
	if s.Anywhere != nil {
		q.tryAnywhere()
	}
	return q
}

func (q *search) tryAnywhere() {
	if q.found != nil || q.open {
		return
	}
	for _, name := range q.Anywhere(q.name) {
		q.over = q.found != nil
		q.try(name)
	}
}

func (q *search) searchAsGlibc() {
	own := q.by.file.Dynamic
	if own.RunPath == "" {
		for o := q.by; o != nil; o = o.neededBy {
			q.tryGlibcPath(o.file.Dynamic.RPath, o)
		}
	}
	q.tryGlibcPath(strings.ReplaceAll(q.LibraryPath, ";", ":"), q.queue[0])
	q.tryGlibcPath(own.RunPath, q.by)
	q.tryCache(own.NoDefaultFolders)
	if !own.NoDefaultFolders {
		q.tryGlibcPath(strings.Join(q.settings.Folders, ":"), q.by)
	}
}

// processorFolders are the subfolders that glibc before 2.37 also searches on some processors.
var processorFolders = strings.Fields("tls x86_64 haswell i686 sse2 aarch64 atomics v7l neon vfp power8 power9 z13")

func (q *search) tryGlibcPath(list string, owner *object) {
	if list == "" {
		return
	}
	for element := range strings.SplitSeq(list, ":") {
		folder := q.substitute(element, owner)
		q.tryFolder(folder)
		// The node's processor is not known, so a build for any of them counts.
		for _, level := range q.files.Names(folder + "/glibc-hwcaps") {
			q.try(folder + "/glibc-hwcaps/" + level + "/" + q.name)
		}
		for _, subfolder := range processorFolders {
			if _, exists := q.files.Stat(folder + "/" + subfolder); exists {
				q.try(folder + "/" + subfolder + "/" + q.name)
			}
		}
		if q.over {
			return
		}
	}
}

func (q *search) tryCache(noDefaultFolders bool) {
	file, found := q.configFile(q.settings.Config)
	if !found {
		return
	}
	if q.caches[file.Path] == nil {
		q.caches[file.Path] = parseCache(file.Text)
	}
	q.searched = append(q.searched, q.settings.Config)
	for _, name := range q.caches[file.Path][q.name] {
		isDefault := slices.ContainsFunc(q.settings.Folders,
			func(f string) bool { return strings.HasPrefix(name, f+"/") })
		if !noDefaultFolders || !isDefault {
			q.try(name)
		}
	}
}

func (q *search) searchAsMusl() {
	q.tryMuslPath(q.LibraryPath)
	// musl treats DT_RUNPATH like DT_RPATH, and ignores a list with any variable but $ORIGIN.
	for o := q.by; o != nil; o = o.neededBy {
		list := replaceVariable(o.file.Dynamic.RunPath+o.file.Dynamic.RPath, "ORIGIN", folderOf(o.openedAs))
		if !strings.Contains(list, "$") {
			q.tryMuslPath(list)
		}
	}
	// The list of folders lies under the loader's own prefix.
	prefix := path.Dir(path.Dir(q.Program.Dynamic.Interpreter))
	if file, found := q.configFile(path.Join(prefix, q.settings.Config)); found {
		q.tryMuslPath(file.Text)
	} else {
		q.tryMuslPath("/lib:/usr/local/lib:/usr/lib")
	}
}

func (q *search) tryMuslPath(list string) {
	for _, folder := range text.SplitAny(list, ":\n") {
		q.tryFolder(q.absolute(folder))
	}
}

// configFile finds a file of the loader's, if the search has come that far.
func (q *search) configFile(name string) (scan.Entry, bool) {
	if q.over {
		return scan.Entry{}, false
	}
	q.open = q.open || q.MayChange(name)
	file, found := q.files.Stat(name)
	if found && file.Kind == scan.Regular && file.TextState != scan.TextKept {
		q.giveUp("%s is past the limits of what is kept", name)
	}
	return file, found && q.MayRead(file)
}

// substitute fills in glibc's variables, and makes the path absolute.
func (q *search) substitute(name string, owner *object) string {
	name = replaceVariable(name, "ORIGIN", folderOf(owner.openedAs))
	if len(q.settings.Folders) > 0 {
		name = replaceVariable(name, "LIB", strings.TrimPrefix(q.settings.Folders[0], "/usr/"))
	}
	// $PLATFORM depends on the node's processor.
	q.open = q.open || strings.Contains(name, "$PLATFORM") || strings.Contains(name, "${PLATFORM}")
	return q.absolute(name)
}

func replaceVariable(text, name, value string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "${"+name+"}", value), "$"+name, value)
}

// folderOf gives a path's folder. It keeps "..", which must not be cleaned away after a link.
func folderOf(name string) string { return name[:max(strings.LastIndex(name, "/"), 1)] }

func (q *search) absolute(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(q.WorkingDir, "/") + "/" + name
}

func (q *search) tryFolder(folder string) {
	if !q.over {
		q.searched = filter.AppendNew(q.searched, path.Clean(folder))
	}
	q.try(strings.TrimSuffix(folder, "/") + "/" + q.name)
}

// try opens one candidate.
func (q *search) try(name string) {
	if q.over || !q.spend(1) {
		q.over = true
		return
	}
	if q.MayChange(name) {
		q.open = true
		q.over = true
		return
	}
	file, err := q.files.Resolve(name)
	switch {
	case errors.Is(err, scan.ErrNotFound):
	case err != nil:
		q.reject("%s leads nowhere: %v", name, err)
	case !q.MayRead(file):
		q.reject("the image's user may not read %s", name)
	case file.Code != nil && file.Code.Platform.Architecture != "" &&
		file.Code.Platform.Architecture != q.Program.Code.Platform.Architecture:
		q.reject("%s is built for %s", name, file.Code.Platform)
		q.over = q.settings.Musl // glibc passes over it
	case file.Dynamic == nil:
		q.reject("%s is damaged, or is no shared library", name)
		q.over = true
	default:
		q.found = &object{file: file, openedAs: name, neededBy: q.by, chain: q.by.chainTo(q.name)}
		q.over = true
	}
}

func (q *search) reject(format string, args ...any) {
	q.rejected = filter.AppendNew(q.rejected, fmt.Sprintf(format, args...))
}
