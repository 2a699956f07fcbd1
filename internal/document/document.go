// Package document parses YAML and JSON into a tree that remembers where each value stands in the file, so that a
// value can be changed without touching any other byte.
package document

import (
	"errors"
	"fmt"
	"strings"
)

// File is a text file as somebody saved it.
type File struct {
	// Text is the content without what editors, terminals and web pages add. Its lines are the file's lines.
	Text string

	saved
	source *source
}

// Error is a mistake in a file. Line is 0 where it has no single place.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// Read takes UTF-8, or UTF-16 with a byte order mark.
func Read(data []byte) (*File, error) {
	content, err := decode(data)
	if err != nil {
		return nil, err
	}
	f := &File{saved: content}
	f.Text = f.clean()
	f.source = newSource(f.Text, nil)
	return f, nil
}

// Documents parses the file as a stream of JSON values or of YAML documents.
func (f *File) Documents() ([]*Node, error) { return f.source.parse() }

// Embedded parses a scalar that itself holds YAML or JSON, as a ConfigMap's values do.
func (n *Node) Embedded() ([]*Node, error) { return newSource(n.Value, n).parse() }

// source is a text that is parsed: the whole file's, or the value of the scalar outer.
type source struct {
	text       string
	outer      *Node
	lineStarts []int
	// values is shared with the texts that are embedded in this one.
	values *budget
	// located is the node whose offset was last worked out. The next is often further along the same line.
	located struct{ line, column, offset int }
}

func newSource(text string, outer *Node) *source {
	s := &source{text: text, outer: outer, lineStarts: []int{0}, values: &budget{maxValues(text)}}
	if outer != nil {
		s.values = outer.source.values
	}
	for line := range strings.Lines(text) {
		s.lineStarts = append(s.lineStarts, s.lineStarts[len(s.lineStarts)-1]+len(line))
	}
	return s
}

func (s *source) parse() ([]*Node, error) {
	start := strings.TrimSpace(s.text)
	if !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") {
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
