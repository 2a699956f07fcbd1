// Package document is the reader of YAML and JSON. Its tree remembers where each value stands in the file, so that
// a mistake has a line, and a value can be changed without touching any other byte.
package document

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
)

// File is a text file as somebody saved it.
type File struct {
	// KeepValues is for a file in which every character of a value counts. Only what cannot be part of one is
	// forgiven.
	KeepValues bool

	data    []byte
	content string
	// isPiece marks a part of a long file, which is only read. linesBefore is what it adds to its own lines.
	isPiece     bool
	linesBefore int
}

// Remark is something to say about a file. Line is 0 where it has no single place.
type Remark struct {
	Line    int
	Message string
}

// Error is a mistake in a file.
type Error Remark

// Errorf makes an *Error.
func Errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// New makes a File of UTF-8, or of UTF-16 with a byte order mark.
func New(data []byte) *File { return &File{data: data, content: string(text.Decode(data))} }

// Plain is the content without what editors, terminals and web pages add, for a file that is neither YAML nor JSON.
// Its lines are the file's lines.
func (f *File) Plain() string {
	tidied, _ := tidy(f.content, indented)
	return tidied
}

// Documents parses the file as a stream of JSON values or of YAML documents. Any error is an *Error.
func (f *File) Documents() ([]*Node, error) { return f.parse(f.MaxValues()) }

// Single parses a file of one document, for a reader that follows every alias. It gives nil for an empty file.
// Any error is an *Error.
func (f *File) Single(maxValues int) (*Node, error) {
	roots, err := f.parse(maxValues)
	switch {
	case errors.Is(err, ErrTooManyValues):
		return nil, expandsPast(maxValues)
	case err != nil || len(roots) == 0:
		return nil, err
	case len(roots) > 1:
		return nil, &Error{roots[1].StartLine(),
			"a second YAML document starts here: remove the --- line above it and merge the two"}
	}
	return roots[0], roots[0].checkExpanded(maxValues)
}

// parse takes the content as it is. Only if that fails does it tidy it, and then as little as will do.
func (f *File) parse(maxValues int) ([]*Node, error) {
	s := f.sourceOf(f.content, maxValues)
	roots, err := s.parse()
	for kind := pasted; kind <= indented; kind++ {
		if err == nil && !s.misread || errors.Is(err, ErrTooManyValues) || kind > pasted && f.KeepValues {
			break
		}
		tidied, moved := tidy(f.content, kind)
		if tidied == s.text {
			continue
		}
		next := f.sourceOf(tidied, maxValues)
		next.shifts = moved
		// What only looked like debris was content, if the file does not parse without it.
		if nextRoots, nextErr := next.parse(); nextErr == nil || err != nil {
			s = next
			roots, err = nextRoots, nextErr
		}
	}
	if invalid, ok := errors.AsType[*yamlError](err); ok {
		return nil, s.explain(invalid)
	}
	return roots, err
}

func (f *File) sourceOf(content string, maxValues int) *source {
	return &source{text: content, values: &budget{maxValues}, isPiece: f.isPiece, linesBefore: f.linesBefore}
}

// Embedded parses a scalar that itself holds YAML or JSON, as a ConfigMap's values do.
func (n *Node) Embedded() ([]*Node, error) { return newSource(n.Value, n).parse() }

// source is a text that is parsed: the whole file's, or the value of the scalar outer.
type source struct {
	text   string
	outer  *Node
	shifts shifts
	// lines and parserLines have the offset of each line, once one was asked for. Only the parser ends a line at
	// U+0085, U+2028 and U+2029.
	lines, parserLines []int
	isPiece            bool
	linesBefore        int
	// misread means that a scalar holds debris.
	misread bool
	// values is shared with the texts that are embedded in this one.
	values *budget
	// located is the node whose offset was last worked out. The next is often further along the same line.
	located struct{ line, column, offset int }
}

func newSource(content string, outer *Node) *source {
	s := &source{text: content, outer: outer, values: &budget{maxValues(content)}}
	if outer != nil {
		s.values = outer.source.values
	}
	return s
}

func (s *source) parse() ([]*Node, error) {
	start := strings.TrimSpace(s.text)
	if !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") || strings.HasPrefix(start, "{{") {
		return s.parseYAML()
	}
	nodes, jsonErr := s.parseJSON()
	if jsonErr == nil || errors.Is(jsonErr, ErrTooManyValues) {
		return nodes, jsonErr
	}
	// YAML's flow style starts in the same way.
	if nodes, err := s.parseYAML(); err == nil || errors.Is(err, ErrTooManyValues) {
		return nodes, err
	}
	return nil, jsonErr
}
