package diagnose

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

const (
	// defaultPath is what runtimes set when the config has no PATH.
	defaultPath        = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	defaultWindowsPath = `C:\Windows\System32;C:\Windows`
	maxPathFolders     = 256
	// unknownFolder stands for a working folder that cannot be known. No image can have it.
	unknownFolder = "/" + shell.Hole
)

// view finds programs as the image's own process would.
type view struct {
	fs      *scan.FileSystem
	process image.Process
	os      string
	windows bool
	// user is nil for root.
	user *account
	// root is where the container's files are in the layers.
	root, workingDir string
	path             []string
	// pathUnsure means that PATH may have other folders than those of path.
	pathUnsure bool
	index      *index
	// pod is nil unless a workload says how the image is started. Its mounts hide the image's files.
	pod    *pod.Start
	mounts []string
	// read gets the variables that its scripts ask for.
	read map[string]bool
}

func newView(fs *scan.FileSystem, process image.Process, os string) *view {
	v := &view{fs: fs, process: process, os: os, index: &index{fs: fs}}
	_, hasFiles := fs.Stat("/Files")
	_, hasHives := fs.Stat("/Hives")
	search, _ := process.Getenv("PATH")
	folders := strings.Split(cmp.Or(search, defaultPath), ":")
	v.windows = hasFiles && (hasHives || os == "windows")
	if v.windows {
		v.root = "/Files"
		folders = strings.Split(cmp.Or(search, defaultWindowsPath), ";")
	}
	v.workingDir = path.Join("/", v.slashed(process.WorkingDir))
	v.path = filter.Map(folders, v.absolute)
	return v
}

// wordOf is a text of the config or of a workload, of which parts may not be known.
func wordOf(text string) shell.Word {
	if !strings.Contains(text, pod.Unknown) {
		return shell.Literal(text)
	}
	return shell.Reading(strings.ReplaceAll(text, pod.Unknown, shell.Hole))
}

// wordsOf is a command of the config or of a workload. In a shell's script, what is not known becomes a variable that
// the runtime sets, so that the rest can still be parsed.
func wordsOf(command []string) (words []shell.Word) {
	for i, text := range command {
		if i > 0 && strings.Contains(command[i-1], "c") && shellOption.MatchString(command[i-1]) {
			text = strings.ReplaceAll(text, pod.Unknown, "${HOSTNAME}")
		}
		words = append(words, wordOf(text))
	}
	return words
}

// environment is the config's variables, with the PATH that runtimes add.
func (v *view) environment() map[string]shell.Word {
	env := map[string]shell.Word{}
	for _, variable := range v.process.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = wordOf(value)
	}
	if search, isSet := env["PATH"]; !isSet || search == shell.Literal("") {
		env["PATH"] = shell.Literal(defaultPath)
	}
	return env
}

// of gives the view of a program that is launched in another folder, or with another PATH or user.
func (v *view) of(l launch) *view {
	if v.windows {
		return v
	}
	moved := *v
	moved.workingDir = unknownFolder
	moved.user = l.user
	if l.Dir.Known {
		moved.workingDir = l.Dir.Text
	}
	search := l.Env["PATH"]
	folders := strings.Split(search.Text, ":")
	if !search.Known {
		folders = filter.Distinct(append(knownFolders(search), strings.Split(defaultPath, ":")...))
	}
	moved.pathUnsure = !search.Known || len(folders) > maxPathFolders
	moved.path = filter.Map(folders[:min(len(folders), maxPathFolders)], moved.absolute)
	return &moved
}

// knownFolders are those that an unknown search path may have.
func knownFolders(search shell.Word) []string {
	folders := text.SplitAny(strings.Join(search.Readings(), ":"), ":")
	return filter.Distinct(filter.Where(folders, shell.IsExact))
}

var drive = regexp.MustCompile(`^[A-Za-z]:`)

func (v *view) slashed(name string) string {
	if !v.windows {
		return name
	}
	return strings.ReplaceAll(drive.ReplaceAllString(name, ""), `\`, "/")
}

func (v *view) absolute(name string) string {
	name = v.slashed(name)
	if !path.IsAbs(name) {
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

func (v *view) stat(name string) (scan.Entry, bool) {
	if v.isMounted(name) {
		return scan.Entry{}, false
	}
	return v.fs.Stat(v.inLayers(name))
}

// isMounted reports whether one of the paths is under a workload's mount, or leads there.
func (v *view) isMounted(names ...string) bool {
	return len(v.mounts) > 0 && slices.ContainsFunc(names, func(name string) bool {
		return within(v.mounts, name, v.fs.RealPath(name))
	})
}

func (v *view) isFolder(name string) bool {
	entry, found := v.stat(name)
	return found && entry.Kind == scan.Folder
}

func (v *view) names(folder string) []string { return v.fs.Names(v.inLayers(folder)) }

// brokenLinks says why a path's links cannot be followed, or gives nil.
func (v *view) brokenLinks(name string) error {
	if _, err := v.fs.Resolve(v.inLayers(name)); !errors.Is(err, scan.ErrNotFound) {
		return err
	}
	return nil
}

// whyMissing completes the words "a file, which".
func (v *view) whyMissing(name string) string {
	if cause := v.brokenLinks(name); cause != nil {
		return "leads to no file: " + cause.Error()
	}
	return "the image lacks"
}

// candidates lists where a command is looked for: on PATH if its name is bare, else from the working folder.
func (v *view) candidates(command string) (names []string) {
	bare := !strings.Contains(v.slashed(command), "/")
	if !bare || v.windows {
		names = append(names, v.absolute(command))
	}
	if bare {
		for _, folder := range v.path {
			names = append(names, path.Join(folder, command))
		}
	}
	return names
}

// find resolves a command's name. A file that may not be executed is the answer only if no other is.
func (v *view) find(command string) (name string, entry scan.Entry, found bool) {
	bare := !strings.Contains(v.slashed(command), "/")
	for _, candidate := range v.candidates(command) {
		file, exists := v.stat(candidate)
		if !exists && v.windows {
			candidate += ".exe"
			file, exists = v.stat(candidate)
		}
		switch {
		case !exists, bare && file.Kind != scan.Regular:
		case v.windows, file.Runnable && v.user.may(file, executable):
			return candidate, file, true
		case !found, file.Runnable && !entry.Runnable:
			name, entry, found = candidate, file, true
		}
	}
	return name, entry, found
}

// Locate gives the absolute path of a command in an image, if it has it.
func Locate(fs *scan.FileSystem, process image.Process, command string) (string, bool) {
	name, _, ok := newView(fs, process, "linux").find(command)
	return name, ok
}
