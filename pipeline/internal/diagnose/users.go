package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// account is a user whom modes restrict. nil stands for root with its usual capabilities, and for a user who is not
// known.
type account struct {
	name   string
	uid    uint32
	groups []uint32
}

// accounts has the rules on users and their rights.
type accounts struct{ *trace }

// checkUser finds the user of the config.
func (a accounts) checkUser() *account {
	if a.view.windows || a.view.os == "windows" {
		return nil
	}
	text := a.view.process.User
	if a.view.pod != nil {
		text = cmp.Or(text, "0")
	}
	if !shell.IsExact(text) {
		return nil
	}
	user, problem := a.lookUp(text)
	if problem != nil {
		a.problem(always, *problem)
	}
	if a.view.pod == nil {
		return user
	}
	extra, known := a.extraGroups()
	if user == nil || !known {
		return nil
	}
	user.groups = append(user.groups, extra...)
	return user
}

// extraGroups looks up the groups that a workload adds.
func (a accounts) extraGroups() (ids []uint32, known bool) {
	for _, name := range a.view.pod.ExtraGroups {
		id, isNumber := parseID(name)
		if !isNumber {
			groups, groupsKnown := a.database("/etc/group")
			group := findEntry(groups, name, false)
			if group == nil && groupsKnown && a.view.pod.ByDocker && shell.IsExact(name) {
				a.problem(always, Problem{
					Code: finding.UserUnknown, Path: "/etc/group", Needs: name, setting: pod.OfUser,
					Message: fmt.Sprintf("group_add names %q, and the image has no such group", name),
				})
			}
			if group == nil {
				return nil, false
			}
			id, _ = parseID(group[2])
		}
		ids = append(ids, id)
	}
	return ids, true
}

// entryOf gives the line of /etc/passwd for a name, or nil.
func (a accounts) entryOf(name string) []string {
	users, _ := a.database("/etc/passwd")
	return findEntry(users, name, false)
}

// lookUp resolves "user" or "user:group" as runtimes do. Numbers need no entry.
func (a accounts) lookUp(text string) (*account, *Problem) {
	userName, groupName, _ := strings.Cut(text, ":")
	if text == "" {
		return nil, nil
	}
	users, usersKnown := a.database("/etc/passwd")
	groups, groupsKnown := a.database("/etc/group")
	uid, isNumber := parseID(userName)
	entry := findEntry(users, userName, isNumber)
	if entry == nil && !isNumber && userName != "" {
		return nil, a.unknownName("user", userName, "/etc/passwd", usersKnown)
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
		return nil, a.unknownName("group", groupName, "/etc/group", groupsKnown)
	}
	if user.uid == 0 && a.view.overridesModes() || !usersKnown || !groupsKnown {
		return nil, nil
	}
	user.groups = append(user.groups, gid)
	return user, nil
}

func (a accounts) unknownName(kind, name, file string, fileKnown bool) *Problem {
	p := &Problem{Code: finding.UserUnknown, Path: file, Needs: name, setting: pod.OfUser}
	subject := "the config's User"
	if a.view.pod != nil {
		subject = "the container's user"
	}
	p.Message = fmt.Sprintf("%s is %q, and %s has no %s %q", subject, a.view.process.User, file, kind, name)
	if _, exists := a.view.fs.Stat(file); !exists {
		p.Message = fmt.Sprintf("%s is %q, and the image has no %s", subject, a.view.process.User, file)
	}
	if !fileKnown {
		p.Code = finding.Unverified
		p.Message = fmt.Sprintf("the %s %q was not looked up: the text of %s was not kept", kind, name, file)
	}
	return p
}

// database gives the lines of /etc/passwd or /etc/group, each as four fields or more. Runtimes read them before they
// mount anything.
func (a accounts) database(name string) (entries [][]string, known bool) {
	file, found := a.view.fs.Stat(name)
	if found && !a.followed.Spend(len(file.Text)/256) {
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

func (u *account) may(file scan.Entry, right uint16) bool {
	switch {
	case u == nil, file.HasACL:
		return true
	case u.uid == file.UID:
		return file.Mode>>6&right != 0
	case slices.Contains(u.groups, file.GID):
		return file.Mode>>3&right != 0
	}
	return file.Mode&right != 0
}

// obstacle finds the file, or the folder above it, that keeps a user out. Folders
// above from do not count: the runtime entered that one while it still could.
func (a accounts) obstacle(user *account, file scan.Entry, right uint16, from string) (scan.Entry, bool) {
	if user == nil {
		return scan.Entry{}, false
	}
	for _, folder := range a.view.fs.Folders(file.Path) {
		if !user.may(folder, executable) && !strings.HasPrefix(from, folder.Path+"/") &&
			!a.changes.mayPermit(folder.Path) {
			return folder, true
		}
	}
	return file, !user.may(file, right) && !a.changes.mayPermit(file.Path)
}

// refusal says why l's user lacks a right to the file that l names, or gives "".
func (a accounts) refusal(l launch, file scan.Entry, right uint16) string {
	from := ""
	if !path.IsAbs(l.Args[0].Text) {
		from = a.view.fs.RealPath(l.Dir.Text)
	}
	obstacle, blocked := a.obstacle(l.user, file, right, from)
	if !blocked {
		return ""
	}
	return fmt.Sprintf("%s has mode %04o and belongs to %d:%d", obstacle.Path, obstacle.Mode, obstacle.UID,
		obstacle.GID)
}

func (a accounts) checkExecutePermission(l launch, name string, file scan.Entry) {
	if a.view.windows || l.Certainty == shell.Possible || l.isLater() && a.changes.mayPermit(file.Path) {
		return
	}
	if !file.Runnable {
		a.problem(l, cannotExecute(l, name, file, "is started, but it has no execute permission"))
		return
	}
	why := a.refusal(l, file, executable)
	switch {
	case why == "", l.guessed:
	case l.by == byRuntime && a.view.pod != nil && a.view.overridesModes():
	case l.by == byRuntime:
		a.problem(l, Problem{
			Code: finding.NeedsCapabilities, Path: name, Of: file.Code.Platform,
			Fatal: a.view.pod != nil, setting: pod.OfCapabilities,
			Message: fmt.Sprintf("the user %s may not execute %s without CAP_DAC_OVERRIDE: %s", l.user.name, name, why),
		})
	default:
		a.problem(l, cannotExecute(l, name, file, "may not be executed by the user "+l.user.name+": "+why))
	}
}

// checkReadPermission checks that a script may be read. Its interpreter opens it, and has no capabilities left by then.
func (a accounts) checkReadPermission(l launch, name string, file scan.Entry) {
	if why := a.refusal(l, file, readable); why != "" && !l.guessed && l.Certainty > shell.Possible {
		a.problem(l, cannotExecute(l, name, file, "may not be read by the user "+l.user.name+": "+why))
	}
}
