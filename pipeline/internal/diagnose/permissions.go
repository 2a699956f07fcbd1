package diagnose

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// Bits of a file's mode.
const (
	executable uint16 = 1
	readable   uint16 = 4
	setID      uint16 = 0o6000
)

func (a *account) may(file scan.Entry, right uint16) bool {
	switch {
	case a == nil, file.HasACL:
		return true
	case a.uid == file.UID:
		return file.Mode>>6&right != 0
	case slices.Contains(a.groups, file.GID):
		return file.Mode>>3&right != 0
	}
	return file.Mode&right != 0
}

// obstacle finds the file, or the folder above it, that keeps a user out. Folders
// above from do not count: the runtime entered that one while it still could.
func (g *gatherer) obstacle(user *account, file scan.Entry, right uint16, from string) (scan.Entry, bool) {
	if user == nil {
		return scan.Entry{}, false
	}
	for _, folder := range g.view.fs.Folders(file.Path) {
		if !user.may(folder, executable) && !strings.HasPrefix(from, folder.Path+"/") &&
			!g.changes.mayPermit(folder.Path) {
			return folder, true
		}
	}
	return file, !user.may(file, right) && !g.changes.mayPermit(file.Path)
}

// refusal says why l's user lacks a right to the file that l names, or gives "".
func (g *gatherer) refusal(l launch, file scan.Entry, right uint16) string {
	from := ""
	if !path.IsAbs(l.Args[0].Text) {
		from = g.view.fs.RealPath(l.Dir.Text)
	}
	obstacle, blocked := g.obstacle(l.user, file, right, from)
	if !blocked {
		return ""
	}
	return fmt.Sprintf("%s has mode %04o and belongs to %d:%d", obstacle.Path, obstacle.Mode, obstacle.UID,
		obstacle.GID)
}

func (g *gatherer) checkExecutePermission(l launch, name string, file scan.Entry) {
	if g.view.windows || l.by != byRuntime && g.changes.mayPermit(file.Path) {
		return
	}
	if !file.Runnable {
		g.cannotExecute(l, name, file.Code, "is started, but it has no execute permission")
		return
	}
	why := g.refusal(l, file, executable)
	switch {
	case why == "", l.guessed:
	case l.by == byRuntime:
		g.problem(l, Problem{
			Code: finding.NeedsCapabilities, Path: name, Of: file.Code.Platform,
			Message: fmt.Sprintf("the user %s may not execute %s without CAP_DAC_OVERRIDE: %s", l.user.name, name, why),
		})
	default:
		g.cannotExecute(l, name, file.Code, fmt.Sprintf("may not be executed by the user %s: %s", l.user.name, why))
	}
}

// checkReadPermission checks that a script may be read. Its interpreter opens it, and has no capabilities left by then.
func (g *gatherer) checkReadPermission(l launch, name string, file scan.Entry) {
	if why := g.refusal(l, file, readable); why != "" && !l.guessed && l.Certainty > shell.Possible {
		g.cannotExecute(l, name, nil, fmt.Sprintf("may not be read by the user %s: %s", l.user.name, why))
	}
}
