package shell

import (
	"cmp"
	"maps"

	"mvdan.cc/sh/v3/syntax"
)

// nameTheRest reports the commands that no run was seen to reach: those of branches that were ruled out, of
// functions that nothing called, and past a limit. It does not depend on the order of a script, so it needs no
// idiom to be understood. start is the state in which the script began. The error is a limit that was passed.
func (r *runner) nameTheRest(start state) error {
	followErr, budget := r.err, r.budget
	if budget.naming == nil {
		budget.naming = &Budget{}
		budget.named = map[string]bool{}
	}
	r.err, r.budget = nil, budget.naming
	r.naming, r.named = true, true
	start.args = many(Either(joined(start.args), Word{}))
	start.dir = Either(start.dir, r.dir)
	start.functions = r.functions
	start.openEnv = r.openEnv
	for i := 0; i < len(r.sources); i++ { // it grows as more files are sourced
		source := r.sources[i]
		if budget.named[source.text] {
			continue
		}
		budget.named[source.text] = true
		for _, statement := range source.statements {
			r.nameWithin(statement, source.file, start)
		}
	}
	return cmp.Or(followErr, r.err)
}

// nameWithin follows each statement that has not been reached by itself, with all values that variables have had.
func (r *runner) nameWithin(outer *syntax.Stmt, file string, start state) {
	syntax.Walk(outer, func(node syntax.Node) bool {
		statement, isStatement := node.(*syntax.Stmt)
		if isStatement && !r.reachedOnce[statement] && r.spend(len(r.everAssigned)/16) {
			r.state = start.clone()
			maps.Copy(r.variables, r.everAssigned)
			r.place.File = file
			r.call = &frame{shadowed: map[string]variable{}}
			r.statement(statement, position{})
		}
		return r.err == nil
	})
}
