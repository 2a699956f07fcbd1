package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Questions is what an image's scripts have asked about their surroundings.
type Questions struct {
	// Variables has those whose value was read.
	Variables map[string]bool
	// Files has the programs, files and folders that were tested for, by their paths and by their last names.
	Files map[string]bool
}

// NewQuestions has none yet.
func NewQuestions() Questions {
	return Questions{Variables: map[string]bool{}, Files: map[string]bool{}}
}

// TestedFor reports whether a script has asked if a command, or a folder above it, is there.
func (q Questions) TestedFor(command string) bool {
	for name := command; name != "/" && name != "."; name = path.Dir(name) {
		if q.Files[name] {
			return true
		}
	}
	return q.Files[path.Base(command)]
}

var fileTests = []string{"-x", "-f", "-e", "-s", "-r", "-d"}

// noteQuestions records what a command asks about.
func (r *runner) noteQuestions(command []Word, at position) {
	args := command[1:]
	has := func(options ...string) bool {
		return slices.ContainsFunc(args, func(w Word) bool { return w.is(options...) })
	}
	switch name := path.Base(command[0].Text); {
	case name == "arch", name == "uname" && has("-m", "-p", "-i", "-a", "-sm", "-ms", "--machine"),
		has("--print-architecture", "--print-arch"):
		r.platformReads++
	case name == "which", name == "type", name == "hash", name == "command" && has("-v", "-V"):
		r.noteTestedFor(args...)
	case name == "[", name == "test":
		for i := 1; i < len(args); i++ {
			if args[i-1].is(fileTests...) {
				r.noteTestedFor(args[i])
			}
		}
	case at.isCondition:
		r.noteTestedFor(command[0])
	}
}

// noteTestsIn records what bash's [[ ]] asks about.
func (r *runner) noteTestsIn(expression syntax.TestExpr) {
	syntax.Walk(expression, func(n syntax.Node) bool {
		if test, isUnary := n.(*syntax.UnaryTest); isUnary && slices.Contains(fileTests, test.Op.String()) {
			if operand, isWord := test.X.(*syntax.Word); isWord {
				r.noteTestedFor(r.value(operand, Possible))
			}
		}
		_, isWord := n.(*syntax.Word)
		return !isWord
	})
}

func (r *runner) noteTestedFor(words ...Word) {
	for _, word := range words {
		for _, reading := range word.Readings() {
			if reading != "" && !strings.HasPrefix(reading, "-") {
				r.questions.Files[path.Clean(reading)] = true
				r.questions.Files[path.Base(reading)] = true
			}
		}
	}
}

// lookup notes that a variable's value may matter.
func (r *runner) lookup(name string) variable {
	r.questions.Variables[name] = true
	if r.ofPlatform[name] || name == "HOSTTYPE" || name == "MACHTYPE" {
		r.platformReads++
	}
	return r.state.lookup(name)
}

// isByPlatform reports whether the statement that is being followed depends on which processor the machine has.
func (r *runner) isByPlatform() bool { return r.inPlatformBranch || r.platformReads > r.readsBefore }
