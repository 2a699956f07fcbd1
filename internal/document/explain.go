package document

import (
	"regexp"
	"sort"
	"strconv"
)

// yamlError is the YAML parser's own error.
type yamlError struct{ error }

var (
	// errorLine finds a syntax error's line, which the parser gives only in its text.
	errorLine    = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	tabError     = regexp.MustCompile(`tab character|cannot start any token`)
	tabIndent    = regexp.MustCompile(`(?m)^ *\t`)
	templateLine = regexp.MustCompile(`(?m)^[ \t]*\{\{.*`)
)

// explain words the parser's error. Tabs and templates are also at home inside values, and the parser's line is
// often where a block starts, so it blames one only after a trial with and without it.
func (s *source) explain(err *yamlError) *Error {
	message, line := err.Error(), 0
	if match := errorLine.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	}
	if at, found := s.tabBehind(err); found {
		return &Error{s.fileLine(at), "this line is indented with a tab: YAML needs spaces"}
	}
	advice := "check the quotes and the indentation near here, and quote values that hold { } * or start with >"
	if templateLine.MatchString(s.text) && !err.recursIn(templateLine.ReplaceAllString(s.text, "")) {
		advice = "this looks like a template, so render it first, as with `helm template`"
	}
	return &Error{line, "it looks like YAML, and is not valid (" + message + "): " + advice}
}

// tabBehind finds the indentation at whose tab the error arises.
func (s *source) tabBehind(err *yamlError) (offset int, found bool) {
	if !tabError.MatchString(err.Error()) {
		return 0, false
	}
	tabs := tabIndent.FindAllStringIndex(s.text, -1)
	first := sort.Search(len(tabs), func(i int) bool { return err.recursIn(s.text[:tabs[i][1]]) })
	if first == len(tabs) {
		return 0, false
	}
	offset = tabs[first][0]
	return offset, !err.recursIn(s.text[:offset])
}

// recursIn reports whether another text gives the same error.
func (e *yamlError) recursIn(content string) bool {
	_, err := newSource(content, nil).parseYAML()
	return err != nil && err.Error() == e.Error()
}
