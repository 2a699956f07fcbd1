// Package assemble edits manifests, configs and lists as raw JSON. Keys that it
// does not know, their order and their values survive. The bytes that it writes
// are part of fixarch's promise: the same input gives the same digest in every
// release.
package assemble

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// object is a JSON object in its original order.
type object []member

type member struct {
	name       string
	key, value json.RawMessage
}

// parseObject takes nothing, and null, for an empty object.
func parseObject(raw []byte) (object, error) {
	var compact bytes.Buffer
	if len(raw) == 0 {
		return nil, nil
	}
	if err := json.Compact(&compact, raw); err != nil || compact.String() == "null" {
		return nil, err
	}
	text := compact.Bytes()
	decoder := json.NewDecoder(bytes.NewReader(text))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, errors.New("a JSON object was expected")
	}
	var o object
	for decoder.More() {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		m := member{key: bytes.TrimPrefix(text[start:decoder.InputOffset()], []byte(","))}
		m.name, _ = token.(string)
		if err := decoder.Decode(&m.value); err != nil {
			return nil, err
		}
		o = append(o, m)
	}
	return o, nil
}

// Go's decoder, and so every runtime, ignores a key's case and takes the last of several.
func named(name string) func(member) bool {
	return func(m member) bool { return strings.EqualFold(m.name, name) }
}

func (o *object) get(name string) json.RawMessage {
	for _, m := range slices.Backward(*o) {
		if named(name)(m) {
			return m.value
		}
	}
	return nil
}

// set replaces a value where it stands, or adds it at the end.
func (o *object) set(name string, value json.RawMessage) {
	at := slices.IndexFunc(*o, named(name))
	o.remove(name)
	if at < 0 {
		at = len(*o)
	}
	*o = slices.Insert(*o, at, member{name, quote(name), value})
}

// setText removes the key for an empty text.
func (o *object) setText(name, text string) {
	if text == "" {
		o.remove(name)
	} else {
		o.set(name, quote(text))
	}
}

func (o *object) remove(name string) { *o = slices.DeleteFunc(*o, named(name)) }

// edit changes the object under a key.
func (o *object) edit(name string, change func(*object) error) error {
	inner, err := parseObject(o.get(name))
	if err != nil {
		return err
	}
	err = change(&inner)
	o.set(name, inner.bytes())
	return err
}

// setTextIn is setText for the object under a key.
func (o *object) setTextIn(outer, name, text string) error {
	return o.edit(outer, func(inner *object) error {
		inner.setText(name, text)
		return nil
	})
}

// list gives the array under a key.
func (o *object) list(name string) (items []json.RawMessage, err error) {
	if raw := o.get(name); raw != nil {
		err = json.Unmarshal(raw, &items)
	}
	return items, err
}

func (o *object) bytes() json.RawMessage {
	var members []json.RawMessage
	for _, m := range *o {
		members = append(members, slices.Concat(m.key, []byte(":"), m.value))
	}
	return join('{', members, '}')
}

func array(items []json.RawMessage) json.RawMessage { return join('[', items, ']') }

func join(opening byte, items []json.RawMessage, closing byte) json.RawMessage {
	out := []byte{opening}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, closing)
}

// quote is written out because encoding/json's escapes have changed between Go releases.
func quote(text string) json.RawMessage {
	const hex = "0123456789abcdef"
	out := []byte{'"'}
	for _, c := range []byte(strings.ToValidUTF8(text, "\ufffd")) {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}
