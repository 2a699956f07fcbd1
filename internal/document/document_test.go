package document

import (
	"strings"
	"testing"
)

// editAll replaces the first old in every scalar, in embedded documents too.
func editAll(n *Node, old, replacement string) (edits []Edit) {
	for _, item := range n.Items {
		edits = append(edits, editAll(item, old, replacement)...)
	}
	for _, pair := range n.Pairs {
		value := pair.Value
		if roots, err := value.Embedded(); pair.Key.Value == "embedded" && err == nil && len(roots) > 0 {
			value = roots[0]
		}
		edits = append(edits, editAll(value, old, replacement)...)
	}
	if at := strings.Index(n.Value, old); at >= 0 {
		edits = append(edits, Edit{n.Whole().Slice(at, at+len(old)), replacement})
	}
	return edits
}

func edited(text, old, replacement string) (result string, edits []Edit, err error) {
	file := New([]byte(text))
	roots, err := file.Documents()
	if err != nil {
		return "", nil, err
	}
	for _, root := range roots {
		edits = append(edits, editAll(root, old, replacement)...)
	}
	content, err := file.Apply(edits)
	return string(content), edits, err
}

// Each has OLD once in a value, on its last line but one. A comment spells it OLD!.
var styles = []string{
	"a: OLD # OLD!\nz: 1",
	"é: [ü, 'it''s OLD']\nz: 1",
	"a: &x !!str # OLD!\n  OLD\nz: *x",
	"a: >- # OLD!\n  one\n\n  two OLD\nz: 1",
	"a: \"tab\\t \\x41 \\u00e9 \\\n  more OLD\"\nz: 1",
	"\ufeffa: 1\r\n\t\r\nb:\u00a0OLD\r\nz: 1\x1a",
	"a: 1\rb: OLD\rz: 1",
	"```yaml\n# caf\xe9 \u2028\na: OLD\n```",
	"x: &base {a: OLD}\ny: {<<: *base}",
	"{\"a\": \"\\ud83d\\ude00\"}\n{\"b\":\t[1, null, \"\\/ OLD\"]\n}",
	"{a: OLD,\n}",
	"embedded: |\n  a:\n    - \"OLD\"\nz: 1",
	"embedded: \"{\\\"a\\\":\\n \\\"OLD\\\"}\"\nz: 1",
	"embedded: |\n  embedded: '{\"a\": \"OLD\"}'\nz: 1",
}

func TestAnEditChangesNoOtherByte(t *testing.T) {
	for _, text := range styles {
		want := strings.NewReplacer("OLD!", "OLD!", "OLD", "a/new:1").Replace(text)
		got, edits, err := edited(text, "OLD", "a/new:1")
		if err != nil || got != want {
			t.Fatalf("%q became %q, %v", text, got, err)
		}
		line := strings.Count(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
		if edits[0].Line() != line {
			t.Errorf("%q: line %d, want %d", text, edits[0].Line(), line)
		}
	}
}

func TestABareValueStaysText(t *testing.T) {
	for _, c := range []struct{ text, old, replacement, want string }{
		{"tag: v1.10", "v1.10", "1.10", `tag: "1.10"`},
		{`{"tag": 16}`, "16", "16@a", `{"tag": "16@a"}`},
		{`{"tag": 16}`, "16", "16", `{"tag": 16}`},
		{`embedded: "{\"tag\": 16}"`, "16", "16@a", `embedded: "{\"tag\": \"16@a\"}"`},
		{`digest: ""`, "", "a:b", `digest: "a:b"`},
	} {
		file := New([]byte(c.text))
		roots, _ := file.Documents()
		got, err := file.Apply(editAll(roots[0], c.old, c.replacement)[:1])
		if err != nil || string(got) != c.want {
			t.Errorf("%s became %s, %v", c.text, got, err)
		}
	}
}

func TestErrorsHaveTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: 2\n\tc: 3":            "indented with a tab",
		"{\n\"a\": 1,\n\"b\" 2 \"c\"]}": "line 3: it looks like JSON",
		"a: 1\n{{- if .X }}\nb: 2":      "render it first",
	} {
		if _, _, err := edited(text, "OLD", ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzEdit(f *testing.F) {
	for _, text := range styles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, _, err := edited(text, "OLD", "OLD")
		isUTF16 := strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff")
		if err == nil && !isUTF16 && got != text {
			t.Errorf("%q became %q", text, got)
		}
	})
}
