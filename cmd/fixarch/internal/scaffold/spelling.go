package scaffold

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
)

func list[T string | config.Mirror](items []T, spell func(T) string) string {
	return "[" + strings.Join(filter.Map(items, spell), ", ") + "]"
}

var (
	plainScalar = regexp.MustCompile(`^([\w./][\w./:@-]*)?\w$`)
	printable   = regexp.MustCompile(`^[ -~]*$`)
)

// scalar quotes text where YAML or a variable would otherwise change it.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return quoted(text)
}

// quoted puts text in quotes, and keeps it from being read as a variable.
func quoted(text string) string { return quotedAsIs(strings.ReplaceAll(text, "${", "$${")) }

// quotedAsIs prefers single quotes, in which a regular expression stays readable.
func quotedAsIs(text string) string {
	if printable.MatchString(text) {
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	escaped, _ := json.Marshal(text) //nolint:errchkjson // a string always encodes
	return string(escaped)
}

// spellSetting writes a key of an existing file again, with its variables as they are and its aliases written out.
func spellSetting(key string, value *document.Node) []string {
	if len(value.Pairs) == 0 {
		return []string{key + ": " + spellInline(value)}
	}
	lines := []string{key + ":"}
	for _, pair := range value.Pairs {
		for _, line := range spellSetting(spellInline(pair.Key), pair.Value) {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}

func spellInline(n *document.Node) string {
	spellPair := func(pair document.Pair) string { return spellInline(pair.Key) + ": " + spellInline(pair.Value) }
	switch {
	case n.Kind == document.Mapping:
		return "{" + strings.Join(filter.Map(n.Pairs, spellPair), ", ") + "}"
	case n.Kind == document.Sequence:
		return "[" + strings.Join(filter.Map(n.Items, spellInline), ", ") + "]"
	case n.Kind == document.Null, scalar(n.Value) == n.Value:
		return n.Value
	}
	return quotedAsIs(n.Value)
}

// settings has the lines of an entry, by key.
type settings map[string][]string

// has reports whether a key has these lines already, comments aside.
func (s settings) has(key string, lines []string) bool {
	own, err := document.New([]byte(strings.Join(s[key], "\n"))).Documents()
	return err == nil && len(own) == 1 && slices.Equal(spellSetting(key, own[0].Get(key)), lines)
}

func (s settings) lines() (lines []string) {
	for _, key := range slices.Concat(decidedKeys, carriedKeys) {
		lines = append(lines, s[key]...)
	}
	return lines
}
