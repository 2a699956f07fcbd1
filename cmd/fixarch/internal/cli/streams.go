package cli

import (
	"io"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/term"
)

func isPipe(w io.Writer) bool {
	info := statOf(w)
	return info != nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

func statOf(w io.Writer) fs.FileInfo {
	file, ok := w.(*os.File)
	if !ok {
		return nil
	}
	info, _ := file.Stat() // nil for a file that is closed
	return info
}

// sameStream reports whether two outputs end in one place, as after 2>&1.
func sameStream(a, b io.Writer) bool { return a == b || os.SameFile(statOf(a), statOf(b)) }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// width is a terminal's columns, or 0 where that is not known.
func width(w io.Writer) int {
	columns, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	if file, ok := w.(*os.File); ok && columns <= 0 {
		columns, _, _ = term.GetSize(int(file.Fd()))
	}
	return max(columns, 0)
}
