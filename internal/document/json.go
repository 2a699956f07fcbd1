package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads a stream of JSON values. The YAML parser refuses several values in a row, and some of JSON's escapes.
func (s *source) parseJSON() ([]*Node, error) {
	if err := s.checkJSON(); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(s.text))
	decoder.UseNumber()
	var roots []*Node
	for decoder.More() {
		root, err := s.readJSON(decoder)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	return roots, nil
}

// checkJSON finds any syntax error. It comes first, since tokens have no limit on their depth, and vaguer errors.
func (s *source) checkJSON() error {
	decoder := json.NewDecoder(strings.NewReader(s.text))
	var err error
	for err == nil {
		err = decoder.Decode(new(json.RawMessage))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	offset := len(s.text)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = int(syntax.Offset)
	}
	return Errorf(s.fileLine(offset-1), "it looks like JSON, and is not valid: %v", err)
}

func (s *source) readJSON(decoder *json.Decoder) (*Node, error) {
	if !s.values.spend(1) {
		return nil, ErrTooManyValues
	}
	rest := strings.TrimLeft(s.text[decoder.InputOffset():], " \t\r\n,:")
	n := &Node{source: s, offset: len(s.text) - len(rest)}
	token, err := decoder.Token()
	switch value := token.(type) {
	case nil:
		n.Value = "null"
	case string:
		n.style = yaml.DoubleQuotedStyle
		n.setScalar(value, true)
	case json.Delim:
		n.style = yaml.FlowStyle
		err = s.readJSONMembers(decoder, n, value == '{')
	default:
		n.setScalar(fmt.Sprint(value), false)
	}
	return n, err
}

func (s *source) readJSONMembers(decoder *json.Decoder, n *Node, isObject bool) error {
	var members []*Node
	for decoder.More() {
		member, err := s.readJSON(decoder)
		if err != nil {
			return err
		}
		members = append(members, member)
	}
	if isObject {
		n.Kind = Mapping
		for i := 0; i+1 < len(members); i += 2 {
			n.Pairs = append(n.Pairs, Pair{members[i], members[i+1]})
		}
	} else {
		n.Kind = Sequence
		n.Items = members
	}
	_, err := decoder.Token()
	return err
}
