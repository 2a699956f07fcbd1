package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
)

// outputOf knows the commands by which scripts find their own folder, or a program.
func (r *runner) outputOf(command []Word) Word {
	words := filter.Without(command, func(w Word) bool { return w.is("--") })
	if r.output == nil || len(words) == 0 {
		return Word{}
	}
	name := path.Base(words[0].Text)
	last := words[len(words)-1]
	switch {
	case name == "pwd" && len(words) == 1:
		return r.dir
	case name == "pwd" && last.is("-P"):
		return r.realPath(r.dir)
	case len(words) == 1, strings.HasPrefix(last.Text, "-"), strings.Contains(last.Text, `\`):
	case name == "realpath" && len(words) == 2, name == "readlink" && len(words) == 3 && words[1].is("-f"):
		return r.realPath(last)
	case slices.Contains([]string{"which", "command", "type", "readlink", "realpath"}, name):
		return Either(last) // it prints a path to the same file
	case len(words) != 2:
	case name == "echo":
		last.Many = false
		return last
	case name == "dirname" && !strings.Contains(last.Text, ".."):
		return withPath(last, func(name string) string { return path.Dir(path.Clean(name)) })
	case name == "basename" && !last.is(""):
		return withPath(last, path.Base)
	}
	return Word{}
}

// withPath changes a path. A reading with a mark may have any number of folders, so nothing is known of the result.
func withPath(name Word, change func(string) string) Word {
	if name.Known {
		name.Text = change(name.Text)
		return name
	}
	return name.transformed(func(reading string) string {
		if !IsExact(reading) {
			return Hole
		}
		return change(reading)
	})
}
