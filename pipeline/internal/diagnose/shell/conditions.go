package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/fixarch/fixarch/internal/filter"
)

// truth is whether a command succeeds.
type truth int

const (
	unknown truth = 0
	yes     truth = 1
	no      truth = -1
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func (t truth) not() truth { return -t }

func (t truth) and(other truth) truth { return min(t, other) }

func (t truth) or(other truth) truth { return max(t, other) }

func (w Word) decidable() bool { return w.Known && !w.overridable }

func (w Word) is(texts ...string) bool { return w.Known && slices.Contains(texts, w.Text) }

// test evaluates the arguments of the test command. Whether a file exists is
// always unknown, since it may be mounted.
func test(args []Word) truth {
	if !countable(args) {
		return unknown
	}
	switch {
	case len(args) > 4 && args[3].is("-a") && !slices.ContainsFunc(args, func(w Word) bool { return w.is("-o") }):
		return test(args[:3]).and(test(args[4:]))
	case len(args) == 3 && args[0].decidable() && args[1].Known && args[2].decidable():
		return compare(args[0].Text, args[1].Text, args[2].Text)
	case len(args) == 2 && args[0].is("-z") && args[1].decidable():
		return truthOf(args[1].Text == "")
	case len(args) == 2 && args[0].is("-n") && args[1].decidable():
		return truthOf(args[1].Text != "")
	}
	return unknown
}

func compare(left, operator, right string) truth {
	switch operator {
	case "=":
		return truthOf(left == right)
	case "!=":
		return truthOf(left != right)
	}
	a, leftErr := strconv.Atoi(left)
	b, rightErr := strconv.Atoi(right)
	results := map[string]bool{"-eq": a == b, "-ne": a != b, "-lt": a < b, "-le": a <= b, "-gt": a > b, "-ge": a >= b}
	if holds, isNumeric := results[operator]; isNumeric && leftErr == nil && rightErr == nil {
		return truthOf(holds)
	}
	return unknown
}

// extendedTest evaluates one comparison of strings in bash's [[ ]].
func (r *runner) extendedTest(expression syntax.TestExpr) truth {
	comparison, isBinary := expression.(*syntax.BinaryTest)
	if !isBinary || !r.bash {
		return unknown
	}
	left, leftIsWord := comparison.X.(*syntax.Word)
	right, rightIsWord := comparison.Y.(*syntax.Word)
	switch {
	case !leftIsWord || !rightIsWord:
	case comparison.Op == syntax.TsMatch, comparison.Op == syntax.TsMatchShort:
		return r.matches(r.value(left, Possible), right)
	case comparison.Op == syntax.TsNoMatch:
		return r.matches(r.value(left, Possible), right).not()
	}
	return unknown
}

func (r *runner) matches(subject Word, pattern *syntax.Word) truth {
	if pattern.Lit() == "*" {
		return yes
	}
	expression, known := r.pattern(pattern)
	if !known || !subject.decidable() {
		return unknown
	}
	return truthOf(expression.MatchString(subject.Text))
}

// commandWords gives the plain words of a simple command, with "" for the others.
func commandWords(s *syntax.Stmt) []string {
	if call, isCall := s.Cmd.(*syntax.CallExpr); isCall && !s.Background {
		return filter.Map(call.Args, (*syntax.Word).Lit)
	}
	return nil
}

func commandName(s *syntax.Stmt) string {
	if words := commandWords(s); len(words) > 0 {
		return words[0]
	}
	return ""
}

// isTest reports whether a statement is there to ask a question.
func isTest(s *syntax.Stmt) bool {
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		return c.Op != syntax.AndStmt || isTest(c.Y) || isTest(c.X)
	case *syntax.CallExpr:
		questions := strings.Fields("[ test command type which hash grep false")
		return s.Negated || slices.Contains(questions, commandName(s))
	}
	return true
}

// exitsWithLastStatus recognises "exit" and "exit $?".
func exitsWithLastStatus(s *syntax.Stmt) bool {
	if commandName(s) != "exit" {
		return false
	}
	args := s.Cmd.(*syntax.CallExpr).Args
	if len(args) == 1 {
		return true
	}
	parameter, isParameter := args[1].Parts[0].(*syntax.ParamExp)
	return isParameter && parameter.Param != nil && parameter.Param.Value == "?"
}

// onlyFails recognises what scripts put after ||: an exit with a failure, alone
// or after some messages, perhaps in a function.
func (r *runner) onlyFails(s *syntax.Stmt, depth int) bool {
	if depth > 4 {
		return false
	}
	if block, isBlock := s.Cmd.(*syntax.Block); isBlock && len(block.Stmts) > 0 {
		last := len(block.Stmts) - 1
		return !slices.ContainsFunc(block.Stmts[:last], isNoMessage) && r.onlyFails(block.Stmts[last], depth+1)
	}
	if called, isFunction := r.functions[commandName(s)]; isFunction && !called.dependsOnBranch {
		return r.onlyFails(called.body, depth+1)
	}
	if exitsWithLastStatus(s) {
		return depth == 0
	}
	words := commandWords(s)
	return len(words) == 2 && words[0] == "exit" && isFailure(words[1])
}

func isNoMessage(s *syntax.Stmt) bool {
	return !slices.Contains([]string{"echo", "printf", "cat", "log", "logger", "sleep"}, commandName(s))
}

func isFailure(status string) bool {
	number, err := strconv.Atoi(status)
	return err == nil && number%256 != 0
}
