package diagnose

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// account is a user other than root. nil stands for root, and for a user who is not known.
type account struct {
	name   string
	uid    uint32
	groups []uint32
}

// checkUser finds the user of the config.
func (g *gatherer) checkUser() *account {
	if g.view.windows || g.view.os == "windows" {
		return nil
	}
	user, problem := g.lookUpUser(g.view.process.User)
	if problem != nil {
		g.problem(always, *problem)
	}
	return user
}

// lookUpUser resolves "user" or "user:group" as runtimes do. Numbers need no entry.
func (g *gatherer) lookUpUser(text string) (*account, *Problem) {
	userName, groupName, _ := strings.Cut(text, ":")
	if text == "" {
		return nil, nil
	}
	users, usersKnown := g.database("/etc/passwd")
	groups, groupsKnown := g.database("/etc/group")
	uid, isNumber := parseID(userName)
	entry := findEntry(users, userName, isNumber)
	if entry == nil && !isNumber && userName != "" {
		return nil, g.unknownName("user", userName, "/etc/passwd", usersKnown)
	}
	var gid uint32
	user := &account{name: text, uid: uid}
	if entry != nil {
		user.uid, _ = parseID(entry[2])
		gid, _ = parseID(entry[3])
		for _, group := range groups {
			if id, ok := parseID(group[2]); ok && slices.Contains(strings.Split(group[3], ","), entry[0]) {
				user.groups = append(user.groups, id)
			}
		}
	}
	if id, isNumber := parseID(groupName); isNumber {
		gid = id
	} else if group := findEntry(groups, groupName, false); group != nil {
		gid, _ = parseID(group[2])
	} else if groupName != "" {
		return nil, g.unknownName("group", groupName, "/etc/group", groupsKnown)
	}
	if user.uid == 0 || !usersKnown || !groupsKnown {
		return nil, nil
	}
	user.groups = append(user.groups, gid)
	return user, nil
}

func (g *gatherer) unknownName(kind, name, file string, fileKnown bool) *Problem {
	p := &Problem{Code: finding.UserUnknown, Path: file, Needs: name}
	p.Message = fmt.Sprintf("the config's User is %q, and %s has no %s %q", g.view.process.User, file, kind, name)
	if _, exists := g.view.stat(file); !exists {
		p.Message = fmt.Sprintf("the config's User is %q, and the image has no %s", g.view.process.User, file)
	}
	if !fileKnown {
		p.Code = finding.Unverified
		p.Message = fmt.Sprintf("the %s %q was not looked up: the text of %s was not kept", kind, name, file)
	}
	return p
}

// database gives the lines of /etc/passwd or /etc/group, each as four fields or more.
func (g *gatherer) database(name string) (entries [][]string, known bool) {
	file, found := g.view.stat(name)
	if found && !g.budget.Spend(len(file.Text)/256) {
		return nil, false
	}
	for line := range strings.Lines(file.Text) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			entries = append(entries, append(strings.SplitN(line, ":", 5), "", "", ""))
		}
	}
	return entries, !found || file.TextState == scan.TextKept
}

func findEntry(entries [][]string, key string, byID bool) []string {
	for _, entry := range entries {
		if key != "" && (byID && entry[2] == key || !byID && entry[0] == key) {
			return entry
		}
	}
	return nil
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}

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
