package document

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (s *source) parseYAML() ([]*Node, error) {
	var roots []*Node
	decoder := yaml.NewDecoder(strings.NewReader(s.text))
	anchors := map[*yaml.Node]*Node{}
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, s.yamlError(err)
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

// convert lets go of each of the parser's nodes once it has its own, so that a large file is not held twice.
func (s *source) convert(from *yaml.Node, anchors map[*yaml.Node]*Node) *Node {
	s.values.spend(1)
	n := &Node{source: s, line: from.Line, column: from.Column, style: from.Style, Anchored: from.Anchor != ""}
	switch {
	case from.Kind == yaml.AliasNode && anchors[from.Alias] != nil:
		return anchors[from.Alias]
	case from.Kind == yaml.AliasNode: // one inside its own anchor stays null, so that the tree has no cycle
	case from.Kind == yaml.SequenceNode:
		n.Kind = Sequence
		n.Items = make([]*Node, len(from.Content))
		for i, item := range from.Content {
			n.Items[i], from.Content[i] = s.convert(item, anchors), nil
		}
	case from.Kind == yaml.MappingNode:
		n.Kind, n.Pairs = Mapping, s.convertPairs(from.Content, anchors)
	case from.Tag != "!!null":
		n.Kind, n.Value, n.isString = Scalar, from.Value, from.Tag == "!!str"
	}
	if n.Anchored {
		anchors[from] = n
	}
	return n
}

func (s *source) convertPairs(content []*yaml.Node, anchors map[*yaml.Node]*Node) (pairs []Pair) {
	var merged []*Node
	seen := map[string]bool{}
	for entry := range slices.Chunk(content, 2) {
		key, value := s.convert(entry[0], anchors), s.convert(entry[1], anchors)
		isMerge := entry[0].Tag == "!!merge"
		clear(entry)
		if isMerge {
			if !s.values.spend(len(value.Items)) {
				return nil
			}
			merged = append(merged, value.List()...)
			continue
		}
		seen[key.Value] = true
		pairs = append(pairs, Pair{key, value})
	}
	for _, mapping := range merged {
		if !s.values.spend(len(mapping.Pairs)) {
			return nil
		}
		for _, pair := range mapping.Pairs {
			if !seen[pair.Key.Value] {
				seen[pair.Key.Value] = true
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}

var (
	// The library gives a syntax error's line only in its text.
	yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t`)
	templateLine  = regexp.MustCompile(`(?m)^[ \t]*\{\{`)
)

func (s *source) yamlError(err error) *Error {
	message, line := err.Error(), 0
	if match := yamlErrorLine.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	}
	advice := "check the quotes and the indentation near here, which must be spaces"
	if tab := tabIndent.FindStringIndex(s.text); tab != nil && s.outer == nil && s.fileLine(tab[0]) <= line+1 {
		line, advice = s.fileLine(tab[0]), "this line is indented with a tab, and YAML needs spaces"
	}
	if templateLine.MatchString(s.text) {
		advice = "this looks like a template, so render it first, as with `helm template`"
	}
	return &Error{Line: line, Message: "it looks like YAML, and is not valid (" + message + "): " + advice}
}
