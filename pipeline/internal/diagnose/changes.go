package diagnose

import (
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// maxWritten bounds the paths that are remembered. Past it, any file may have changed.
const maxWritten = 256

// changes is how the files may differ at run time from those of the image:
// through volumes, and through the commands that a script has run so far.
type changes struct {
	view             *view
	volumes, written []string
	// permitted has the paths whose mode or owner has changed. anyPermission means that some are not known.
	permitted     []string
	anyPermission bool
	// unknown means that code has run which may have changed any file. A fault after that is only likely.
	unknown bool
	// installed means that packages or the loader's cache have changed, so nothing can be said of libraries.
	installed bool
	// searchPath means that some script may set the loader's variables.
	searchPath bool
}

var (
	// writers change the files that their arguments name.
	writers = strings.Fields("rm tee sed dd patchelf mount")
	// copiers change only their last argument, and permitters only modes and owners.
	copiers    = strings.Fields("cp mv ln install")
	permitters = strings.Fields("chmod chown chgrp setfacl")
	// unpackers put files where their arguments do not say.
	unpackers = strings.Fields("tar unzip gunzip curl wget git rsync make gcc cc go xargs su sudo update-alternatives")
	// installers bring libraries or modules.
	installers = strings.Fields("ldconfig ldconfig.real apt apt-get dpkg apk yum dnf microdnf rpm zypper pacman")
	// installVerbs do so as an argument of pip, npm, bundle and their like.
	installVerbs = strings.Fields("install rebuild ci sync pristine")
)

// note records what a command may have changed.
func (c *changes) note(command shell.Command) {
	name, args := path.Base(command.Args[0].Text), command.Args[1:]
	has := func(words ...string) bool {
		return slices.ContainsFunc(args, func(w shell.Word) bool { return slices.Contains(words, w.Text) })
	}
	switch {
	case !command.Args[0].Known, slices.Contains(unpackers, name):
		c.unknown = true
	case slices.Contains(installers, name), has(installVerbs...), name == "yarn" && len(args) == 0:
		c.installed = true
		c.unknown = true
	case name == "find" && has(permitters...):
		c.anyPermission = true
	case name == "find" && has("-exec", "-execdir"):
		c.unknown = true
	case name == "sed" && !slices.ContainsFunc(args, isInPlaceOption):
	case slices.Contains(permitters, name):
		for _, operand := range operands(command) {
			c.anyPermission = c.anyPermission || !operand.Known
			c.permitted = c.add(c.permitted, operand)
		}
	case slices.Contains(copiers, name) && !has("-t", "-T"):
		c.noteCopy(operands(command), command.Dir)
	case slices.Contains(writers, name), slices.Contains(copiers, name):
		for _, operand := range operands(command) {
			// sed's expression is often computed.
			if operand.Known || name != "sed" {
				c.write(operand)
			}
		}
	}
}

func isInPlaceOption(w shell.Word) bool {
	return strings.HasPrefix(w.Text, "-") && strings.Contains(w.Text, "i")
}

// operands takes each argument that may name a file for an absolute path.
func operands(command shell.Command) (paths []shell.Word) {
	for _, arg := range command.Args[1:] {
		if _, value, hasValue := strings.Cut(arg.Text, "="); hasValue {
			arg.Text = value
		}
		switch {
		case !arg.Known || path.IsAbs(arg.Text):
			paths = append(paths, arg)
		case strings.HasPrefix(arg.Text, "-"):
		case command.Dir.Known:
			paths = append(paths, shell.Literal(command.Dir.Text+"/"+arg.Text))
		default:
			paths = append(paths, shell.Word{})
		}
	}
	return paths
}

// noteCopy records where the last operand makes the others land.
func (c *changes) noteCopy(paths []shell.Word, dir shell.Word) {
	if len(paths) == 1 { // ln links into the working folder
		paths = append(paths, dir)
	}
	if len(paths) == 0 {
		return
	}
	to := paths[len(paths)-1]
	folder, _ := c.view.stat(to.Text)
	for _, from := range paths[:len(paths)-1] {
		if to.Known && from.Known && folder.Kind == scan.Folder {
			c.write(shell.Literal(to.Text + "/" + path.Base(from.Text)))
		} else {
			c.write(to)
		}
	}
}

func (c *changes) write(name shell.Word) {
	c.unknown = c.unknown || !name.Known
	c.written = c.add(c.written, name)
}

// add puts a path in a list, as it is written and with its links resolved.
func (c *changes) add(list []string, name shell.Word) []string {
	c.unknown = c.unknown || len(list) >= maxWritten
	if !name.Known || len(list) >= maxWritten {
		return list
	}
	return filter.AppendNew(list, path.Clean(name.Text), c.view.fs.RealPath(name.Text))
}

// mayPermit reports whether a script may have changed a file's mode or owner.
func (c *changes) mayPermit(name string) bool {
	return c.anyPermission || within(c.permitted, name) || c.wrote(name)
}

// noteUnread records that a script has run which could not be followed.
func (c *changes) noteUnread() { c.unknown, c.searchPath = true, true }

func (c *changes) noteText(script string) {
	c.searchPath = c.searchPath || strings.Contains(script, "LD_")
}

func within(folders []string, names ...string) bool {
	for _, name := range names {
		name = path.Clean(name)
		for _, folder := range folders {
			rest, found := strings.CutPrefix(name, folder)
			if found && (rest == "" || rest[0] == '/' || folder == "/") {
				return true
			}
		}
	}
	return false
}

// wrote reports whether a script has written one of the paths, or a folder above it.
func (c *changes) wrote(names ...string) bool { return within(c.written, names...) }

// cover reports whether one of the paths may hold something else at run time.
func (c *changes) cover(names ...string) bool {
	if len(c.written)+len(c.volumes) > 0 {
		names = append(names, filter.Map(names, c.view.fs.RealPath)...)
	}
	inUnknownFolder := slices.ContainsFunc(names,
		func(name string) bool { return strings.HasPrefix(name, unknownFolder) })
	return inUnknownFolder || c.wrote(names...) || within(c.volumes, names...)
}

// bring reports whether a file that the image lacks may be at one of the paths by now.
func (c *changes) bring(names ...string) bool { return c.installed || c.cover(names...) }
