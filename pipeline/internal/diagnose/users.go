package diagnose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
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
