package document

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (s *source) parseYAML() ([]*Node, error) {
	if s.isPiece {
		if roots, ok := s.parseBlocks(); ok {
			return roots, nil
		}
	}
	var roots []*Node
	decoder := yaml.NewDecoder(strings.NewReader(s.text))
	anchors := map[*yaml.Node]*Node{}
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, &yamlError{err}
		}
		root := s.convert(document.Content[0], anchors)
		if s.values.left < 0 {
			return nil, ErrTooManyValues
		}
		if root.Kind != Null {
			roots = append(roots, root)
		}
	}
}

// convert makes a Node of one of the parser's. It lets go of each of those once it has its own, so that a large file is
// not held twice.
func (s *source) convert(from *yaml.Node, anchors map[*yaml.Node]*Node) *Node {
	s.values.spend(1)
	n := &Node{source: s, line: from.Line, column: from.Column, style: from.Style, Anchored: from.Anchor != ""}
	switch {
	case from.Kind == yaml.AliasNode && anchors[from.Alias] != nil:
		return anchors[from.Alias]
	case from.Kind == yaml.AliasNode: // one inside its own anchor stays null, so that the tree has no cycle
		n.Value = "*" + from.Value
	case from.Kind == yaml.SequenceNode:
		n.Kind = Sequence
		n.Items = make([]*Node, len(from.Content))
		for i, item := range from.Content {
			n.Items[i] = s.convert(item, anchors)
			from.Content[i] = nil
		}
	case from.Kind == yaml.MappingNode:
		n.Kind = Mapping
		n.Pairs = s.convertPairs(from.Content, anchors)
	case from.Tag == "!!null":
		n.Value = from.Value
	default:
		n.setScalar(from.Value, from.Tag == "!!str")
	}
	if n.Anchored {
		anchors[from] = n
	}
	return n
}

// convertPairs applies merge keys. One that merges anything but maps stays as a pair, for the reader to refuse.
func (s *source) convertPairs(content []*yaml.Node, anchors map[*yaml.Node]*Node) (pairs []Pair) {
	var merged []*Node
	isNoMap := func(n *Node) bool { return n.Kind != Mapping }
	for entry := range slices.Chunk(content, 2) {
		key, value := s.convert(entry[0], anchors), s.convert(entry[1], anchors)
		isMerge := entry[0].Tag == "!!merge"
		clear(entry)
		if isMerge && !s.values.spend(len(value.Items)) {
			return nil
		}
		if isMerge && !slices.ContainsFunc(value.List(), isNoMap) {
			merged = append(merged, value.List()...)
		} else {
			pairs = append(pairs, Pair{key, value})
		}
	}
	return s.merge(pairs, merged)
}

// merge adds to pairs the keys of each mapping that nothing before it has.
func (s *source) merge(pairs []Pair, mappings []*Node) []Pair {
	seen := map[string]bool{}
	counted := 0
	for _, mapping := range mappings {
		if !s.values.spend(len(mapping.Pairs)) {
			return nil
		}
		for _, pair := range pairs[counted:] {
			seen[pair.Key.Value] = true
		}
		counted = len(pairs)
		for _, pair := range mapping.Pairs {
			if !seen[pair.Key.Value] {
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}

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
