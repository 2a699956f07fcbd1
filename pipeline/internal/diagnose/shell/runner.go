package shell

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// shared is what a script and its subshells have in common.
type shared struct {
	host       Host
	budget     *Budget
	bash, dash bool
	depth      int
	err        error
	// place is the statement that is being followed.
	place Place
	// evaluating means that it is in the text of an eval, whose lines are not the file's.
	evaluating bool
	// named means that no run was seen to reach the script, and naming that its runs have been followed.
	named, naming bool

	// sources has each text that was parsed, in order, and parsed has them by their text.
	sources []*source
	parsed  map[string]*source
	// reachedOnce has the statements that have been followed.
	reachedOnce map[*syntax.Stmt]bool
	// calling and sourcing have the bodies of functions, and the files, that are being followed.
	calling  map[*syntax.Stmt]bool
	sourcing map[string]bool
	// everAssigned has all the values that each variable has had.
	everAssigned map[string]variable

	questions Questions
	// platformReads counts how often the processor, or one of the variables ofPlatform that depend on it, was asked
	// for. readsBefore is that count at the start of the statement.
	platformReads, readsBefore int
	ofPlatform                 map[string]bool
	inPlatformBranch           bool
	// input is the statement's here-document for a shell, or nil.
	input *Word
}

func newShared(host Host, budget *Budget, bash bool) *shared {
	return &shared{
		host: host, budget: budget, bash: bash, parsed: map[string]*source{}, reachedOnce: map[*syntax.Stmt]bool{},
		calling: map[*syntax.Stmt]bool{}, sourcing: map[string]bool{}, everAssigned: map[string]variable{},
		ofPlatform: map[string]bool{},
	}
}

// runner follows one shell process.
type runner struct {
	*shared
	state
	// name is $0, and file the file that is being sourced, if any.
	name, file Word
	// doubted is the first place where some run may have left without failing, or unseen code has run.
	doubted Place
	// trapped means that a handler runs when a command fails.
	trapped bool
	// call and loop are the innermost function or sourced file, and loop.
	call, loop *frame
	// output collects what a command substitution prints. It is nil elsewhere.
	output *[]Word
}

// frame is a stretch of script that return, or break and continue, can leave early.
type frame struct {
	exits []state
	// shadowed has the values that local variables hide.
	shadowed map[string]variable
}

// position is where a statement stands.
type position struct {
	// reach is how certain it is that a run gets here.
	reach Certainty
	// unsure is where that stopped being Certain.
	unsure Place
	// fatal means that the statement's failure is the script's, even without set -e.
	fatal bool
	// tested means that set -e does not apply.
	tested bool
	// isCondition marks the condition of an if.
	isCondition bool
}

// atMost is a position in a branch that begins at a place.
func (p position) atMost(reach Certainty, branch Place) position {
	p.reach = min(p.reach, reach)
	p.unsure = cmp.Or(p.unsure, branch)
	return p
}

func (p position) asTest() position { return position{reach: p.reach, unsure: p.unsure, tested: true} }

func (r *runner) running() bool { return !r.ended && r.err == nil }

func (r *runner) fail(err error) { r.err = cmp.Or(r.err, err) }

// doubt makes all that follows no more than likely.
func (r *runner) doubt() { r.doubted = cmp.Or(r.doubted, r.place) }

func (r *runner) spend(steps int) bool {
	if !r.budget.Spend(steps) {
		r.fail(fmt.Errorf("it is over the limit of %d steps", MaxSteps))
	}
	return r.err == nil
}

func (r *runner) snapshot() state {
	r.spend((len(r.variables) + len(r.functions)) / 16)
	return r.clone()
}

// reached says how certain it is that a run gets to a position, after what has gone before.
func (r *runner) reached(at position) Certainty {
	if r.doubted != (Place{}) || r.call != nil && len(r.call.exits) > 0 {
		return min(at.reach, Likely)
	}
	return at.reach
}

// certainty says how far the script depends on the success of what stands at a position.
func (r *runner) certainty(at position) Certainty {
	switch {
	case !at.fatal && (!r.errexit || at.tested):
		return Possible
	case r.trapped:
		return min(r.reached(at), Likely)
	}
	return r.reached(at)
}

func (r *runner) statements(list []*syntax.Stmt, at position) (status truth) {
	for i, statement := range list {
		here := at
		here.fatal = at.fatal && i == len(list)-1 || i+1 < len(list) && exitsWithLastStatus(list[i+1])
		status = r.statement(statement, here)
	}
	return status
}

// nest runs something one level deeper, if the limits allow it.
func (r *runner) nest(run func()) {
	if r.depth >= maxDepth {
		r.fail(fmt.Errorf("it is nested past the limit of %d levels", maxDepth))
	}
	if r.spend(1) {
		r.depth++
		run()
		r.depth--
	}
}

func (r *runner) statement(s *syntax.Stmt, at position) (status truth) {
	if !r.running() {
		return unknown
	}
	r.reachedOnce[s] = true
	outer, outerReads, outerInput := r.place.Line, r.readsBefore, r.input
	r.readsBefore = r.platformReads
	if !r.evaluating {
		r.place.Line = s.Pos().Line()
	}
	defer func() { r.place.Line, r.readsBefore, r.input = outer, outerReads, outerInput }()
	r.nest(func() {
		// To a POSIX shell, &> puts the command in the background.
		background := s.Background || !r.bash && slices.ContainsFunc(s.Redirs, func(redirect *syntax.Redirect) bool {
			return redirect.Op == syntax.RdrAll || redirect.Op == syntax.AppAll
		})
		r.input = r.scriptInput(s)
		output := r.output
		if r.redirect(s.Redirs) {
			r.output = nil
		}
		switch {
		case background:
			r.subshell(Possible, func(sub *runner, at position) { sub.command(s.Cmd, at) })
		case s.Negated:
			status = r.command(s.Cmd, at.asTest()).not()
		default:
			status = r.command(s.Cmd, at)
		}
		r.output = output
	})
	return status
}

// scriptInput gives the here-document of a command that may run it as a script, or nil.
func (r *runner) scriptInput(s *syntax.Stmt) *Word {
	runsIt := func(word string) bool { return IsShell(path.Base(word)) || word == "su" }
	for _, redirect := range s.Redirs {
		if redirect.Hdoc != nil && slices.ContainsFunc(commandWords(s), runsIt) {
			return new(r.value(redirect.Hdoc, Possible))
		}
	}
	return nil
}

// redirect reports written files to the host, and says whether standard output goes elsewhere.
func (r *runner) redirect(redirects []*syntax.Redirect) (diverted bool) {
	for _, redirect := range redirects {
		switch redirect.Op {
		case syntax.RdrOut, syntax.AppOut, syntax.RdrClob, syntax.RdrAll, syntax.AppAll:
			if file := r.absolute(r.value(redirect.Word, Possible)); !r.naming {
				r.host.Write(file)
			}
			fallthrough
		case syntax.DplOut:
			diverted = diverted || redirect.N == nil || redirect.N.Value == "1"
		default:
		}
	}
	return diverted
}

// subshell runs something in a copy of the shell. Its failure matters with the given certainty.
func (r *runner) subshell(certainty Certainty, run func(sub *runner, at position)) {
	sub := &runner{shared: r.shared, state: r.snapshot(), name: r.name, file: r.file, output: r.output}
	if certainty < Certain {
		sub.doubted = r.doubted
	}
	run(sub, position{reach: certainty, fatal: true})
}

// apart follows statements in a subshell, in which set -e applies only if it does at their position.
func (r *runner) apart(certainty Certainty, at position, statements ...*syntax.Stmt) {
	r.subshell(certainty, func(sub *runner, inner position) {
		inner.tested, inner.unsure = at.tested, at.unsure
		sub.statements(statements, inner)
	})
}

func (r *runner) print(text Word) {
	if r.output != nil {
		*r.output = append(*r.output, text)
	}
}

func (r *runner) command(command syntax.Command, at position) truth {
	switch c := command.(type) {
	case nil:
	case *syntax.CallExpr:
		return r.simpleCommand(c, at)
	case *syntax.Block:
		return r.statements(c.Stmts, at)
	case *syntax.Subshell:
		r.apart(r.certainty(at), at, c.Stmts...)
	case *syntax.BinaryCmd:
		return r.binary(c, at)
	case *syntax.IfClause:
		r.ifClause(c, at)
	case *syntax.CaseClause:
		r.caseClause(c, at)
	case *syntax.WhileClause:
		r.whileClause(c, at)
	case *syntax.ForClause:
		r.forClause(c, at)
	case *syntax.FuncDecl:
		if c.Name != nil {
			r.functions[c.Name.Value] = function{body: c.Body, file: r.place.File}
		}
	case *syntax.DeclClause:
		r.declare(c)
	case *syntax.TestClause:
		r.noteTestsIn(c.X)
		return r.extendedTest(c.X)
	case *syntax.ArithmCmd, *syntax.LetClause:
		r.forgetNamesIn(c)
	case *syntax.TimeClause:
		if c.Stmt != nil {
			r.statement(c.Stmt, at)
		}
	default:
		r.doubt()
	}
	return unknown
}
