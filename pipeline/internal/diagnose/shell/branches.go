package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxPasses is how often a loop is followed before its variables must have settled.
const maxPasses = 8

// branch follows one of two ways if the condition is known, and else both. No
// command in a branch is Certain.
func (r *runner) branch(condition truth, at position, then, otherwise func(position)) {
	if !r.running() {
		return
	}
	if condition == no {
		then, otherwise = otherwise, then
	}
	reach := Likely
	if condition == unknown {
		reach = Possible
		r.print(Word{})
	}
	defer func(outer bool) { r.inPlatformBranch = outer }(r.inPlatformBranch)
	r.inPlatformBranch = r.isByPlatform()
	before, inside := r.snapshot(), at.atMost(reach, r.place)
	then(inside)
	// A branch that only fails is a usage check, which the image's users get past.
	if condition == unknown || r.ended && r.failed {
		after := r.state
		r.state = before
		otherwise(inside)
		r.join(after)
	}
}

func nothing(position) {}

// maybe follows something that a run may or may not do.
func (r *runner) maybe(at position, do func(position)) { r.branch(unknown, at, do, nothing) }

func (r *runner) ifClause(c *syntax.IfClause, at position) {
	if len(c.Cond) == 0 { // the else part
		r.statements(c.Then, at)
		return
	}
	condition := at.asTest()
	condition.isCondition = true
	r.branch(r.statements(c.Cond, condition), at, func(at position) { r.statements(c.Then, at) }, func(at position) {
		if c.Else != nil {
			r.nest(func() { r.ifClause(c.Else, at) })
		}
	})
}

func (r *runner) caseClause(c *syntax.CaseClause, at position) {
	subject := r.value(c.Word, Possible)
	if slices.ContainsFunc(c.Items, func(item *syntax.CaseItem) bool { return item.Op != syntax.Break }) {
		// One item may fall through to the next.
		for _, item := range c.Items {
			r.maybe(at, func(at position) { r.statements(item.Stmts, at) })
		}
		return
	}
	r.caseItems(subject, c.Items, at)
}

func (r *runner) caseItems(subject Word, items []*syntax.CaseItem, at position) {
	if len(items) == 0 {
		return
	}
	matched := no
	for _, pattern := range items[0].Patterns {
		matched = matched.or(r.matches(subject, pattern))
	}
	r.branch(matched, at,
		func(at position) { r.statements(items[0].Stmts, at) },
		func(at position) { r.caseItems(subject, items[1:], at) })
}

func (r *runner) binary(c *syntax.BinaryCmd, at position) truth {
	first := at.asTest()
	second := unknown
	runSecond := func(at position) { second = r.statement(c.Y, at) }
	switch c.Op {
	case syntax.AndStmt:
		// Where the list's failure is the script's, both sides must work.
		first.fatal = at.fatal
		status := r.statement(c.X, first)
		if at.fatal && !isTest(c.X) {
			runSecond(at)
		} else {
			r.branch(status, at, runSecond, nothing)
		}
		return status.and(second)
	case syntax.OrStmt:
		first.fatal = r.onlyFails(c.Y, 0)
		status := r.statement(c.X, first)
		r.branch(status.not(), at, runSecond, nothing)
		return status.or(second)
	default:
		r.pipeline(c, at)
		return unknown
	}
}

func (r *runner) pipeline(c *syntax.BinaryCmd, at position) {
	r.print(Word{})
	certainty := Possible
	if r.pipefail {
		certainty = r.certainty(at)
	}
	r.apart(certainty, at, c.X)
	r.apart(r.certainty(at), at, c.Y)
}

func (r *runner) whileClause(c *syntax.WhileClause, at position) {
	endless := len(c.Cond) == 1 && !c.Until && slices.Contains([]string{"true", ":"}, commandName(c.Cond[0]))
	r.repeat(at, endless, func(at position) {
		r.statements(c.Cond, at.asTest())
		r.leave(r.loop, !endless)
		r.statements(c.Do, at)
	})
}

func (r *runner) forClause(c *syntax.ForClause, at position) {
	if words, overWords := c.Loop.(*syntax.WordIter); overWords {
		items := r.args
		if words.InPos.IsValid() {
			items = r.fields(words.Items)
		}
		r.assign(words.Name.Value, anyOf(items))
	} else {
		r.forgetNamesIn(c.Loop)
	}
	r.repeat(at, false, func(at position) { r.statements(c.Do, at) })
}

// anyOf is a word that may be each of a list's.
func anyOf(list []Word) Word {
	var readings []string
	for _, word := range list {
		for _, reading := range word.Readings() {
			if word.Many {
				readings = append(readings, strings.Fields(reading)...)
			} else {
				readings = append(readings, reading)
			}
		}
	}
	return oneOf(readings...)
}

// repeat follows a loop's body until another pass would change nothing that is known.
func (r *runner) repeat(at position, endless bool, body func(position)) {
	r.print(Word{})
	outer := r.loop
	loop := &frame{}
	breaks := false
	r.loop = loop
	for pass := 0; r.running(); pass++ {
		before := r.snapshot()
		body(at.atMost(Possible, r.place))
		breaks = breaks || len(loop.exits) > 0
		r.joinExits(loop)
		r.join(before.clone())
		if r.knowsAsMuch(before) {
			break
		}
		if pass == maxPasses {
			r.doubt()
			break
		}
	}
	r.loop = outer
	if endless && !breaks {
		r.ended = true
		r.doubt()
	}
}

// leave notes that a run may leave a frame from here.
func (r *runner) leave(f *frame, may bool) {
	if may && f != nil && r.running() {
		f.exits = append(f.exits, r.snapshot())
	}
}

func (r *runner) joinExits(f *frame) {
	for _, exit := range f.exits {
		r.join(exit)
	}
	f.exits = nil
}
