package diagnose

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// services follows what the service files of s6, runit and supervisord name. All of it only may start.
type services struct{ *follower }

// supervisor matches the programs that go on to read folders of services.
var supervisor = regexp.MustCompile(`^(s6-(svscan|supervise|rc.*|overlay-.+|linux-init.*)|execlineb|` +
	`runsv(dir(-start)?)?|runit(-init)?|my_init)$`)

// usualServices are the files that s6-overlay and runit start without being told where they are.
var usualServices = strings.Fields(`/etc/cont-init.d/* /etc/services.d/*/run /etc/services.d/*/log/run
	/etc/s6-overlay/s6-rc.d/*/run /etc/s6-overlay/s6-rc.d/*/up /etc/service/*/run /etc/service/*/log/run
	/etc/runit/1 /etc/runit/2 /etc/my_init.d/*`)

var usualSupervisordFiles = strings.Fields(`supervisord.conf etc/supervisord.conf /etc/supervisord.conf
	/etc/supervisor/supervisord.conf`)

// followSupervisor follows the services of the program that l starts, if it has any.
func (s services) followSupervisor(l launch, program string) {
	var patterns []string
	switch {
	case s.view.windows:
	case program == "supervisord":
		s.followSupervisord(l)
	case program == "run-parts":
		patterns = underArguments(l, "/*")
	case supervisor.MatchString(program):
		patterns = underArguments(l, "/run", "/*/run", "/*/log/run")
		if !s.supervised {
			s.supervised = true
			patterns = append(patterns, usualServices...)
		}
	}
	for _, pattern := range patterns {
		for _, name := range s.view.of(l).match(asReading(pattern)) {
			s.followService(l, name)
		}
	}
}

func asReading(glob string) string { return strings.ReplaceAll(glob, "*", shell.Star) }

// underArguments joins each of a command's arguments with each ending.
func underArguments(l launch, endings ...string) (patterns []string) {
	for _, argument := range l.Args[1:] {
		for _, folder := range argument.Readings() {
			for _, ending := range endings {
				if shell.IsExact(folder) && folder != "" {
					patterns = append(patterns, path.Clean(folder)+ending)
				}
			}
		}
	}
	return patterns
}

func (s services) followService(l launch, name string) {
	l = l.naming(shell.Literal(name))
	l.Exec, l.guessed = true, false
	entry, _ := s.view.stat(name)
	switch {
	case entry.Code != nil:
		finder(s).follow(l)
	case path.Base(name) == "up": // s6-rc has one line of execline there
		s.followExecline(l.through(name), entry)
	case entry.TextState == scan.TextKept:
		scripts(s).followFile(l.through(name), name, entry, shell.Script{})
	}
}

// followOtherLanguage follows a script for execline, or for a shell behind a wrapper such as with-contenv.
// words are those of its #! line.
func (s services) followOtherLanguage(l launch, words []string, script scan.Entry) {
	names := func(word string) bool { return path.Base(word) == "execlineb" }
	switch interpreter := path.Base(words[0]); {
	case slices.ContainsFunc(words, names):
		s.followExecline(l, script)
		s.followSupervisor(l, "execlineb")
	case len(words) > 1 && shell.IsShell(path.Base(words[1])) && interpreter != "env" && interpreter != "busybox":
		finder(s).follow(l.naming(l.Args[1:]...))
	}
}

var comment = regexp.MustCompile(`(?m)(^|\s)#.*`)

// followExecline takes each word for a program. In that language, each program starts the rest of the script.
func (s services) followExecline(l launch, script scan.Entry) {
	words := strings.Fields(comment.ReplaceAllString(script.Text, ""))
	l = l.naming(shell.Literals(append([]string{"execlineb"}, words...)...)...)
	guesser(s).fromArguments(l)
}

var (
	// setting matches the lines of supervisord's settings that name a command, or more files.
	setting = regexp.MustCompile(`(?m)^[ \t]*(command|files)[ \t]*[=:](.*(?:\n[ \t]+[^=\n]+$)*)`)
	// expansion matches supervisord's own variables.
	expansion     = regexp.MustCompile(`%\((?:ENV_)?(\w+)\)\w`)
	inlineComment = regexp.MustCompile(`\s;.*`)
)

func (s services) followSupervisord(l launch) {
	view := s.view.of(l)
	files := usualSupervisordFiles
	for i, argument := range l.Args {
		if value, found := strings.CutPrefix(argument.Text, "--configuration="); found {
			files = []string{value}
		} else if slices.Contains([]string{"-c", "--configuration", "-nc"}, argument.Text) && i+1 < len(l.Args) {
			files = l.Args[i+1].Readings()
		}
	}
	for _, file := range files {
		if names := view.match(file); len(names) > 0 {
			s.followSettings(l, names[0], true)
			return
		}
	}
}

// followSettings follows the commands of one of supervisord's files. Only the main one can include others.
func (s services) followSettings(l launch, name string, isMain bool) {
	file, _ := s.view.stat(name)
	if file.TextState == scan.TextPastLimit {
		s.giveUpOn(l, name, "it is past the limits of what is kept")
	}
	for _, match := range setting.FindAllStringSubmatch(strings.ReplaceAll(file.Text, "\r", ""), -1) {
		value := strings.ReplaceAll(inlineComment.ReplaceAllString(match[2], ""), "%(here)s", path.Dir(name))
		if match[1] == "command" {
			command := "exec " + strings.Join(strings.Fields(expansion.ReplaceAllString(value, "$${$1}")), " ")
			inner := l.through(name).naming(shell.Literal(name))
			inner.guessed = false
			scripts(s).follow(inner, name, shell.Script{Command: inner.Command, Text: shell.Literal(command)})
			continue
		}
		for _, pattern := range strings.Fields(value) {
			if !path.IsAbs(pattern) {
				pattern = path.Join(path.Dir(name), pattern)
			}
			for _, included := range s.view.match(asReading(pattern)) {
				if isMain {
					s.followSettings(l, included, false)
				}
			}
		}
	}
}
