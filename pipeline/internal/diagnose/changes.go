package diagnose

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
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
	// origins has the file that each path was copied or linked from.
	origins [][2]string
	// unknown means that code has run which may have changed any file. A fault after that is only likely.
	unknown      bool
	unknownSince shell.Place
	// packages means that the system's packages may have changed, so nothing can be said of libraries.
	// modules says the same of a language's packages.
	packages, modules bool
	// ldconfig means that it has run, so the loader may look in any folder, and loaderVariables that some script
	// names one of the loader's variables.
	ldconfig, loaderVariables bool
}

var (
	// writers change the files that their arguments name.
	writers = strings.Fields("rm tee sed dd patchelf mount")
	// copiers change only their last argument, and permitters only modes, owners and capabilities.
	copiers    = strings.Fields("cp mv ln install")
	permitters = strings.Fields("chmod chown chgrp setfacl setcap")
	// unpackers put files where their arguments do not say.
	unpackers = strings.Fields("tar unzip gunzip curl wget git rsync make gcc cc go xargs su sudo update-alternatives")
	// installers bring libraries, and moduleInstallers modules, if they are given one of the installVerbs.
	installers = strings.Fields(`apt apt-get aptitude dpkg apk yum dnf microdnf tdnf rpm zypper pacman
		conda mamba`)
	moduleInstallers = regexp.MustCompile(`^(pip[\d.x]*|uv|poetry|pipenv|npm|pnpm|yarn|bun|gem|bundler?|dotnet)$`)
	installVerbs     = regexp.MustCompile(
		`^((--)?(re|local)?install|in?|add|(dist-|full-)?upgrade|update|rebuild|ci|sync|pristine|restore|-[iUS]\w*)$`)
)

// note records what a command may have changed.
func (c *changes) note(command shell.Command) {
	name, args := path.Base(command.Args[0].Text), command.Args[1:]
	has := func(words ...string) bool {
		return slices.ContainsFunc(args, func(w shell.Word) bool { return slices.Contains(words, w.Text) })
	}
	c.noteInstallation(command)
	switch {
	case !command.Args[0].Known, slices.Contains(unpackers, name):
		c.noteUnknown(command.At)
	case name == "find" && has(permitters...):
		c.anyPermission = true
	case name == "find" && has("-exec", "-execdir"):
		c.noteUnknown(command.At)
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
			// sed's expression is often computed, or looks like a folder.
			if name != "sed" || operand.Known && !c.view.isFolder(operand.Text) {
				c.write(operand)
			}
		}
	}
	if c.unknown {
		c.noteUnknown(command.At)
	}
}

// noteInstallation looks for a package manager anywhere in a command, since it may be behind sudo, xargs or python -m.
func (c *changes) noteInstallation(command shell.Command) {
	for i, word := range command.Args {
		name, rest := path.Base(word.Text), command.Args[i+1:]
		mayInstall := len(rest) > 0 && !rest[0].Known ||
			slices.ContainsFunc(rest, func(w shell.Word) bool { return installVerbs.MatchString(w.Text) })
		switch {
		case name == "ldconfig" || name == "ldconfig.real":
			c.ldconfig = c.ldconfig || !slices.Contains(rest, shell.Literal("-p"))
			continue
		case slices.Contains(installers, name) && mayInstall:
			c.packages, c.modules = true, true
		case moduleInstallers.MatchString(name) && (mayInstall || name == "yarn" && len(rest) == 0):
			c.modules = true
		default:
			continue
		}
		c.noteUnknown(command.At)
		return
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
		case arg.Text == "", strings.HasPrefix(arg.Text, "-"):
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
	for _, from := range paths[:len(paths)-1] {
		landed := to
		if to.Known && from.Known && c.view.isFolder(to.Text) {
			landed = shell.Literal(to.Text + "/" + path.Base(from.Text))
		}
		c.write(landed)
		if landed.Known && from.Known && len(c.origins) < maxWritten {
			c.origins = append(c.origins, [2]string{path.Clean(landed.Text), from.Text})
		}
	}
}

// originOf gives the file that a script last copied or linked to one of the paths, or "".
func (c *changes) originOf(names ...string) string {
	for _, origin := range slices.Backward(c.origins) {
		if slices.Contains(names, origin[0]) {
			return origin[1]
		}
	}
	return ""
}

func (c *changes) write(name shell.Word) {
	c.unknown = c.unknown || !name.Known
	c.written = c.add(c.written, name)
}

// add puts a path in a list, as it is written and with its links resolved.
func (c *changes) add(list []string, name shell.Word) []string {
	c.unknown = c.unknown || len(list) >= maxWritten
	for _, reading := range name.Readings() {
		// "$dir/$name" also reads as a folder, if a variable may be empty. That must not excuse all under it.
		isGuessedFolder := !name.Known && c.view.isFolder(reading)
		if shell.IsExact(reading) && path.IsAbs(reading) && !isGuessedFolder && len(list) < maxWritten {
			list = filter.AppendNew(list, path.Clean(reading), c.view.fs.RealPath(reading))
		}
	}
	return list
}

// mayPermit reports whether a script may have changed a file's mode or owner.
func (c *changes) mayPermit(name string) bool {
	return c.anyPermission || within(c.permitted, name) || c.wrote(name)
}

// noteUnknown records that code has run which may have changed any file.
func (c *changes) noteUnknown(at shell.Place) {
	c.unknown = true
	c.unknownSince = cmp.Or(c.unknownSince, at)
}

// noteUnread records that a script has run which could not be followed.
func (c *changes) noteUnread(at shell.Place) {
	c.noteUnknown(at)
	c.loaderVariables = true
}

func (c *changes) noteText(script string) {
	c.loaderVariables = c.loaderVariables || strings.Contains(script, "LD_")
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

// replaced reports whether a script has written one of the paths itself.
func (c *changes) replaced(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(c.written, name) })
}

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
func (c *changes) bring(names ...string) bool { return c.packages || c.cover(names...) }
