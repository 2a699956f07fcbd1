package scan

import (
	"errors"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/limits"
)

// Why a path may lead nowhere, beside a *limits.Error for too many links.
var (
	ErrNotFound = errors.New("no such file")
	ErrLinkLoop = errors.New("its symbolic links form a loop")
)

// FileSystem is the merged view of an image's layers.
type FileSystem struct {
	root   *node
	faults faults
	err    error
}

// Err is why the layers could not be merged, such as a limit that they passed together, or nil.
// The file system is then empty.
func (fs *FileSystem) Err() error { return fs.err }

// Faults lists what runtimes mind in the layers: a few of each kind, from the bottom up.
func (fs *FileSystem) Faults() []Fault { return fs.faults }

// trail is the nodes from the root down to one of them.
type trail []*node

func (t trail) end() *node { return t[len(t)-1] }

func (t trail) path() string {
	var path strings.Builder
	for _, n := range t[1:] {
		path.WriteByte('/')
		path.WriteString(n.name)
	}
	if path.Len() == 0 {
		return "/"
	}
	return path.String()
}

// walk follows a path and its links without leaving the root. With ErrNotFound, it gives the part that exists and
// the rest.
func (fs *FileSystem) walk(name string) (walked trail, rest string, err error) {
	walked = append(make(trail, 0, 16), fs.root)
	var links []*node
	for more := true; more; {
		var element string
		rest = name
		element, name, more = strings.Cut(name, "/")
		if !walked.end().isFolder() {
			return walked, rest, ErrNotFound
		}
		if element == ".." && len(walked) > 1 {
			walked = walked[:len(walked)-1]
		}
		if element == "" || element == "." || element == ".." {
			continue
		}
		next := walked.end().child(element)
		switch {
		case next == nil:
			return walked, rest, ErrNotFound
		case next.kind != Symlink:
			walked = append(walked, next)
			continue
		case len(links) == limits.Links && slices.Contains(links, next):
			return nil, "", ErrLinkLoop
		case len(links) == limits.Links:
			return nil, "", &limits.Error{What: "the number of symbolic links in one path", Limit: limits.Links}
		}
		links = append(links, next)
		target := next.content.Link
		if path.IsAbs(target) {
			walked = walked[:1]
		}
		if more {
			target += "/" + name
		}
		name, more = target, true
	}
	return walked, "", nil
}

// Resolve follows links to a file or folder, or says why it cannot.
func (fs *FileSystem) Resolve(name string) (Entry, error) {
	trail, _, err := fs.walk(name)
	if err != nil {
		return Entry{}, err
	}
	return trail.end().entry(trail.path()), nil
}

// Stat is Resolve for callers that need no reason.
func (fs *FileSystem) Stat(name string) (Entry, bool) {
	entry, err := fs.Resolve(name)
	return entry, err == nil
}

// RealPath resolves the links in as much of a path as exists, also one that leads nowhere.
func (fs *FileSystem) RealPath(name string) string {
	trail, rest, _ := fs.walk(name)
	if trail == nil {
		return path.Clean(name)
	}
	return path.Join(trail.path(), rest)
}

// Folders lists the folders above the file that a name leads to, from the top, without the root.
func (fs *FileSystem) Folders(name string) (folders []Entry) {
	trail, _, err := fs.walk(name)
	if err != nil {
		return nil
	}
	for depth := 2; depth < len(trail); depth++ {
		folders = append(folders, trail[depth-1].entry(trail[:depth].path()))
	}
	return folders
}

// Names lists a folder, sorted.
func (fs *FileSystem) Names(folder string) (names []string) {
	trail, _, err := fs.walk(folder)
	if err != nil {
		return nil
	}
	for child := range trail.end().children {
		names = append(names, child.name)
	}
	slices.Sort(names)
	return names
}

// Executables yields the programs, libraries and scripts, sorted within each folder.
func (fs *FileSystem) Executables() iter.Seq[Entry] { return fs.each((*node).isCode) }

// WithContent yields the executables, the symbolic links and the files whose text is kept.
func (fs *FileSystem) WithContent() iter.Seq[Entry] { return fs.each((*node).hasContent) }

func (fs *FileSystem) each(wanted func(*node) bool) iter.Seq[Entry] {
	return func(yield func(Entry) bool) { fs.root.each(wanted, make([]byte, 0, 2*limits.PathBytes), yield) }
}
