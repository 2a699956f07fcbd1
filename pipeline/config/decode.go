package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/platforms"
)

// decoder fills typed values from YAML nodes. YAML libraries stop at the first
// mistake and reinterpret scalars; this one collects mistakes and keeps text.
type decoder struct {
	lookupEnv func(string) (string, bool)
	dir       string
	problems  []Problem
}

// A finisher checks a struct's fields against each other and resolves its paths.
type finisher interface {
	finish(s section)
}

// section is a decoded map, which knows the line of each of its keys.
type section struct {
	*decoder
	line  int
	lines map[string]int
}

func (s section) has(key string) bool { return s.lines[key] > 0 }

func (s section) reject(key, format string, args ...any) {
	s.failAt(cmp.Or(s.lines[key], s.line), format, args...)
}

// forbid rejects each of the keys that the section has.
func (s section) forbid(why string, keys ...string) {
	for _, key := range filter.Where(keys, s.has) {
		s.reject(key, "%s %s", key, why)
	}
}

func (d *decoder) fail(n *document.Node, format string, args ...any) {
	d.failAt(n.StartLine(), format, args...)
}

func (d *decoder) failAt(line int, format string, args ...any) {
	if d.gaveUp() {
		return
	}
	d.problems = append(d.problems, Problem{Line: line, Message: fmt.Sprintf(format, args...)})
	if d.gaveUp() {
		d.problems = append(d.problems, Problem{Message: fmt.Sprintf(
			"the file has more mistakes than the limit of %d, so the rest is not read", maxProblems)})
	}
}

func (d *decoder) gaveUp() bool { return len(d.problems) >= maxProblems }

func isEmpty(n *document.Node) bool {
	return n.Kind != document.Scalar && len(n.Items)+len(n.Pairs) == 0
}

func (d *decoder) decode(n *document.Node, v reflect.Value, key string) {
	switch target := v.Addr().Interface().(type) {
	case *Reference:
		*target = parseScalar(d, n, key, parseSource)
		target.Layout, target.Archive = d.path(target.Layout), d.path(target.Archive)
	case *Mirror:
		*target = parseScalar(d, n, key, ParseMirror)
		target.Layout = d.path(target.Layout)
	case *platforms.Platform:
		*target = parseScalar(d, n, key, platforms.Parse)
	case *Platforms:
		*target = d.platforms(n, key)
	case *Tags:
		*target = d.tags(n, key)
	case *Env:
		*target = d.env(n, key)
	case *Command:
		*target = d.command(n, key)
	case *[]PlatformTag:
		*target = d.platformTags(n, key)
	case *[]PatchFile:
		*target = d.patchFiles(n, key)
	case *[]Checksum:
		*target = d.checksums(n, key)
	case *bool:
		*target = parseScalar(d, n, key, parseBool)
	case **int: // a count that may be absent may also be 0
		*target = new(parseScalar(d, n, key, countFrom(0)))
	case *int:
		*target = parseScalar(d, n, key, countFrom(1))
	case *int64:
		*target = parseScalar(d, n, key, parseSize)
	case *map[string]string:
		*target = map[string]string{}
		for _, p := range d.pairs(n, key) {
			(*target)[p.Key.Value], _ = d.text(p.Value, p.Key.Value)
		}
	default:
		d.decodeKind(n, v, key)
	}
}

func (d *decoder) decodeKind(n *document.Node, v reflect.Value, key string) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), key)
	case reflect.Slice:
		list := items(n)
		if v.Type().Elem().Kind() == reflect.Struct && len(list) > maxImages {
			d.fail(n, "%s is over the limit of %d entries: split the file, or use tag selectors", key, maxImages)
			return
		}
		v.Grow(len(list))
		v.SetLen(len(list))
		for i, item := range list {
			d.decode(item, v.Index(i), key)
		}
	case reflect.Struct:
		d.decodeStruct(n, v, key)
	default:
		text, _ := d.text(n, key)
		v.SetString(strings.TrimSpace(text))
	}
}

// items lists a sequence without its empty entries. One value stands for a list of one.
func items(n *document.Node) []*document.Node {
	if n.Kind != document.Sequence {
		return []*document.Node{n}
	}
	isBlank := func(item *document.Node) bool { return item.Kind == document.Null && item.Value == "" }
	return filter.Without(n.Items, isBlank)
}

// pairs lists a map's entries, and refuses a key that is repeated.
func (d *decoder) pairs(n *document.Node, key string) (pairs []document.Pair) {
	if n.Kind != document.Mapping && !isEmpty(n) {
		d.fail(n, "%s must be a map of `name: value` lines", key)
	}
	seen := map[string]*document.Node{}
	for _, p := range n.Pairs {
		switch earlier := seen[p.Key.Value]; {
		case p.Key.Value == "<<":
			d.fail(p.Value, "%s must be a map of `name: value` lines", key)
		case earlier != nil:
			d.fail(p.Key, "%q is repeated: it is also on line %d", p.Key.Value, earlier.StartLine())
		default:
			seen[p.Key.Value] = p.Key
			pairs = append(pairs, p)
		}
	}
	return pairs
}

// entries is pairs for a struct. A bare value stands for its key short, if it has one.
func (d *decoder) entries(
	n *document.Node, key string, fields map[string]reflect.StructField, short string,
) []document.Pair {
	if n.Kind != document.Scalar {
		return d.pairs(n, key)
	}
	if short == "" {
		keys := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
		d.fail(n, "%s takes `key: value` lines where a bare value stands: its keys are %s", key, keys)
		return nil
	}
	name := *n
	name.Value = short
	return []document.Pair{{Key: &name, Value: n}}
}

func (d *decoder) decodeStruct(n *document.Node, v reflect.Value, key string) {
	fields, short := fieldsOf(v.Type())
	before := len(d.problems)
	entries := d.entries(n, key, fields, short)
	if entries == nil && len(d.problems) > before {
		return
	}
	s := section{decoder: d, line: n.StartLine(), lines: map[string]int{}}
	misspelt := map[string]bool{}
	for _, p := range entries {
		if d.gaveUp() {
			return
		}
		field, known := fields[p.Key.Value]
		if !known {
			meant := nearest(p.Key.Value, slices.Sorted(maps.Keys(fields)))
			misspelt[meant] = true
			d.fail(p.Key, "unknown key %q in %s: the nearest valid key is %q", p.Key.Value, key, meant)
		} else if !isEmpty(p.Value) {
			s.lines[p.Key.Value] = p.Key.StartLine()
			d.decodeField(p, field, v.FieldByIndex(field.Index))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name].Tag.Get("required") != "" && !s.has(name) && !misspelt[name] {
			s.reject(name, "%s needs %q", key, name)
		}
	}
	for name := range misspelt {
		s.lines[name] = s.line // reported already; not also as missing
	}
	if f, ok := v.Addr().Interface().(finisher); ok {
		f.finish(s)
	}
}

func (d *decoder) decodeField(p document.Pair, field reflect.StructField, v reflect.Value) {
	before := len(d.problems)
	d.decode(p.Value, v, p.Key.Value)
	choices := field.Tag.Get("enum")
	if choices == "" || len(d.problems) > before {
		return
	}
	values, isList := v.Interface().([]string)
	if !isList {
		values = []string{v.String()}
	}
	for _, value := range values {
		if err := oneOf(value, strings.Split(choices, ",")); err != nil {
			d.fail(p.Value, "%s: %v", p.Key.Value, err)
			v.SetZero() // so that no later check stumbles on it too
		}
	}
}

// fieldsOf indexes a struct by YAML key, and names the key that a bare value stands for.
func fieldsOf(t reflect.Type) (fields map[string]reflect.StructField, short string) {
	fields = map[string]reflect.StructField{}
	for field := range t.Fields() {
		if name := field.Tag.Get("yaml"); name != "-" {
			fields[name] = field
			if field.Tag.Get("short") != "" {
				short = name
			}
		}
	}
	return fields, short
}

// parseScalar gives a scalar's value, or the zero value after a mistake.
func parseScalar[T any](d *decoder, n *document.Node, key string, parse func(string) (T, error)) (zero T) {
	text, ok := d.text(n, key)
	if !ok {
		return zero
	}
	value, err := parse(strings.TrimSpace(text))
	if err != nil {
		d.fail(n, "%s: %v", key, err)
		return zero
	}
	return value
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func countFrom(least int) func(text string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
		if err != nil || n < least {
			return 0, fmt.Errorf("%q is not a whole number of %d or more", text, least)
		}
		return n, nil
	}
}

func parseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < humanize.KiByte || size > humanize.TiByte {
		return 0, fmt.Errorf("%q is not a size from 1KiB to 1TiB: write it like 16MiB", text)
	}
	return int64(size), nil
}
