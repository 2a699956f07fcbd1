package shell

import (
	"slices"
	"strings"
)

// text follows a script's statements up to any that cannot be parsed. What comes
// after an exec or exit may be another language, or an archive.
func (r *runner) text(text string, at position) {
	parsed := r.load(text)
	if r.naming {
		return
	}
	before := at
	before.fatal = at.fatal && parsed.err == nil
	r.statements(parsed.statements, before)
	if parsed.err == nil || !r.running() {
		return
	}
	r.host.Unparsed(SyntaxError{
		File: parsed.file, Cause: parsed.err, LineEndings: parsed.failsOnLineEndings(), Certainty: r.reached(at),
	})
	r.runUnseen()
}

var (
	// marksAsShell writes a reading as shell. Nothing is ever known of the variable _.
	marksAsShell  = strings.NewReplacer(Hole, "${_}", Star, "*")
	withoutQuotes = strings.NewReplacer(`"`, "", `'`, "")
)

// code follows what is given to eval or to sh -c, or each reading of it.
func (r *runner) code(code Word, at position) {
	if code.Known {
		r.text(code.Text, at)
		return
	}
	readings := code.Readings()
	if slices.ContainsFunc(readings, func(reading string) bool { return !IsExact(reading) }) {
		r.runUnseen()
	}
	for _, reading := range readings {
		if reading == Hole {
			continue
		}
		text := marksAsShell.Replace(reading)
		if r.load(text).err != nil { // a Hole may have taken one of a pair of quotes
			text = withoutQuotes.Replace(text)
		}
		if r.load(text).err == nil {
			r.maybe(at, func(at position) { r.text(text, at) })
		}
	}
}

func (r *runner) eval(args []Word, at position) {
	outer := r.evaluating
	r.evaluating = true
	r.code(joined(args), at)
	r.evaluating = outer
}

// runUnseen notes that code which cannot be seen has run in this shell. What is known stays, as likely.
func (r *runner) runUnseen() {
	r.doubt()
	r.openEnv = true
	r.run(many(Word{}), position{}, Possible, false)
}

func (r *runner) source(args []Word, at position) {
	if len(args) == 0 {
		return
	}
	if name := r.absolute(args[0]); name.Known && strings.Contains(args[0].Text, "/") {
		r.sourceFile(name.Text, args, at)
		return
	}
	for _, reading := range args[0].Readings() {
		// A name without a slash is looked for in ways that differ between shells.
		if !strings.Contains(reading, "/") {
			reading = Hole + "/" + reading
		}
		for _, name := range r.absolute(wordOf(reading)).Readings() {
			r.sourceMatches(name, args[1:], at)
		}
	}
}

// sourceMatches follows each file that a reading may stand for.
func (r *runner) sourceMatches(reading string, args []Word, at position) {
	names := []string{reading}
	if !IsExact(reading) {
		names = r.host.Match(reading)
	}
	if len(names) == 0 && strings.Contains(reading, Hole) {
		r.runUnseen()
	}
	for _, name := range names {
		r.maybe(at, func(at position) { r.sourceFile(name, append(Literals(name), args...), at) })
	}
}

// sourceFile follows a file. args start with the name by which the script asks for it.
func (r *runner) sourceFile(name string, args []Word, at position) {
	text, state := r.host.Read(name)
	switch {
	case state == Unreadable:
		r.runUnseen()
		return
	case state == Absent && at.reach > Possible:
		// Unless the script asked first whether it is there, it counts on a mount.
		r.doubt()
		return
	case state == Absent, r.sourcing[name]:
		return
	}
	outerFile, outerArgs := r.file, r.args
	r.file = args[0]
	if len(args) > 1 {
		r.args = many(Either(joined(r.args), joined(args[1:]))) // only some shells pass them on
	}
	r.sourcing[name] = true
	r.within(name, at, func(at position) { r.text(text, at) })
	delete(r.sourcing, name)
	r.file = outerFile
	if len(args) > 1 {
		r.args = outerArgs
	}
}
