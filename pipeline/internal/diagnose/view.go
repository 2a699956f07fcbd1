package diagnose

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

const (
	// defaultPath is what runtimes set when the config has no PATH.
	defaultPath        = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	defaultWindowsPath = `C:\Windows\System32;C:\Windows`
)

// view finds programs as the image's own process would.
type view struct {
	fs      *scan.FileSystem
	process image.Process
	windows bool
	// root is where the container's files are in the layers.
	root, workingDir string
	path             []string
}

func newView(fs *scan.FileSystem, process image.Process, os string) *view {
	v := &view{fs: fs, process: process}
	_, hasFiles := fs.Stat("/Files")
	_, hasHives := fs.Stat("/Hives")
	search, _ := process.Getenv("PATH")
	folders := strings.Split(cmp.Or(search, defaultPath), ":")
	if v.windows = hasFiles && (hasHives || os == "windows"); v.windows {
		v.root, folders = "/Files", strings.Split(cmp.Or(search, defaultWindowsPath), ";")
	}
	v.workingDir = path.Join("/", v.slashed(process.WorkingDir))
	for _, folder := range folders {
		v.path = append(v.path, v.absolute(folder))
	}
	return v
}

var drive = regexp.MustCompile(`^[A-Za-z]:`)

func (v *view) slashed(name string) string {
	if !v.windows {
		return name
	}
	return strings.ReplaceAll(drive.ReplaceAllString(name, ""), `\`, "/")
}

func (v *view) absolute(name string) string {
	if name = v.slashed(name); !path.IsAbs(name) {
		name = v.workingDir + "/" + name
	}
	// Cleaning ".." away would be wrong after a link.
	if strings.Contains(name, "..") {
		return name
	}
	return path.Clean(name)
}

// inLayers gives a container's path as the layers have it. Windows ignores case.
func (v *view) inLayers(name string) string {
	if !v.windows {
		return name
	}
	found := v.root
	for element := range strings.SplitSeq(name, "/") {
		if _, exact := v.fs.Stat(found + "/" + element); !exact {
			names := v.fs.Names(found)
			if at := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, element) }); at >= 0 {
				element = names[at]
			}
		}
		found += "/" + element
	}
	return found
}

func (v *view) stat(name string) (scan.Entry, bool) { return v.fs.Stat(v.inLayers(name)) }

func (v *view) names(folder string) []string { return v.fs.Names(v.inLayers(folder)) }

// find resolves a command's name: by PATH if it is bare, else from the working folder.
func (v *view) find(command string) (name string, entry scan.Entry, ok bool) {
	candidates := []string{v.absolute(command)}
	bare := !strings.Contains(v.slashed(command), "/")
	if bare {
		if !v.windows {
			candidates = nil
		}
		for _, folder := range v.path {
			candidates = append(candidates, path.Join(folder, command))
		}
	}
	// A file that may not be executed is the answer only if no other is.
	for _, anyMode := range []bool{v.windows, true} {
		for _, name := range candidates {
			if entry, ok = v.stat(name); !ok && v.windows {
				name += ".exe"
				entry, ok = v.stat(name)
			}
			if ok && (!bare || entry.Kind == scan.Regular && (entry.Runnable || anyMode)) {
				return name, entry, true
			}
		}
	}
	return "", scan.Entry{}, false
}

// Locate gives the absolute path of a command in an image, if it has it.
func Locate(fs *scan.FileSystem, process image.Process, command string) (string, bool) {
	name, _, ok := newView(fs, process, "linux").find(command)
	return name, ok
}
