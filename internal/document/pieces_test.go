package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// namesIn lists each name with its line.
func namesIn(n *Node) (names []string) {
	if name := n.Get("name"); name != nil {
		names = append(names, fmt.Sprint(name.Value, name.Line()))
	}
	for _, item := range n.Get("items").List() {
		names = append(names, namesIn(item)...)
	}
	return names
}

func namesOf(files ...*File) (names []string, ok bool) {
	for _, file := range files {
		if file == nil {
			return nil, false
		}
		roots, err := file.Documents()
		if err != nil {
			return nil, false
		}
		for _, root := range roots {
			names = append(names, namesIn(root)...)
		}
	}
	return names, true
}

func TestPiecesHaveTheValuesAndLinesOfTheWhole(t *testing.T) {
	for content, want := range map[string]int{
		"name: a\n---\nname: b\n--- \r\nname: c\n":                                              3,
		"name: a\r\r\n---\r\r\nname: b\r\r\n":                                                   2,
		"{\"name\": \"a\",\r\"b\": 1}\r{\"name\": \"c\"}":                                       3,
		"\ufeffname: a\n---\nname: b":                                                           2,
		"kind: List\nitems:\n- name: a\n  x: |\n    - y\n\n# z\n- name: b\nother:\n- name: c\n": 2,
		"items:\n  - name: a\n    x:\n    - y\n  - name: b\n":                                   2,
		"items:\n  x:\n  - name: a\n  - name: b\n":                                              0,
		"{\"items\": [\n{\"name\": \"a\"},\n\n  {\n\"name\": \"b\"}],\n\"kind\": \"List\"}\n":   4,
		`{"kind": "PodList", "metadata": {}, "items": [{"name": "a\"}"}, {"name": "b"}]}`:       4,
		`{"items": [{"name": "a"}, {"name": "b"}]} {"name": "c"}`:                               5,
		`{"items": [{"name": "a"}, {"name": "b"}], "name": "c"}`:                                0,
		`{"items": [{"name": "a"}, {"name": "b"}], "kind": "PodList"}`:                          0,
		`{"items": [{"name": "a"}, {"name": "b"}`:                                               0,
		`{"items": [{"name": "a"} {"name": "b"}]}`:                                              0,
		"items:\n- name: a\n- name: b\nkind: PodList":                                           0,
		"items:\n- name: &a a\n- name: *a\n":                                                    0,
		"- name: a\n- name: b\n":                                                                0,
	} {
		stream := NewStream(strings.NewReader(content))
		pieces := slices.Collect(stream.Pieces(1))
		joined, ok := namesOf(pieces...)
		if !ok {
			pieces = nil
		}
		file, err := stream.Whole()
		if err != nil || file.content != strings.TrimPrefix(content, "\ufeff") {
			t.Fatalf("%q: the whole is %+v, %v", content, file, err)
		}
		if whole, _ := namesOf(file); len(pieces) != want || want > 0 && !slices.Equal(whole, joined) {
			t.Errorf("%q: %d pieces with %v, want %d with %v", content, len(pieces), joined, want, whole)
		}
	}
}

func TestAStreamThatBreaksOffGivesNeitherPiecesNorAWhole(t *testing.T) {
	stream := NewStream(strings.NewReader(strings.Repeat("a: b\n---\n", 10_000) + strings.Repeat("\x01", 10_000)))
	pieces := slices.Collect(stream.Pieces(1000))
	if _, err := stream.Whole(); err == nil || len(pieces) < 2 || pieces[len(pieces)-1] != nil {
		t.Errorf("%d pieces, and %v", len(pieces), err)
	}
}

// outline has all that a reader can learn of some trees.
func outline(nodes ...*Node) string {
	var text strings.Builder
	for _, n := range nodes {
		fmt.Fprintf(&text, "(%d %q %d %t %d %d %s", n.Kind, n.Value, n.style, n.Anchored, n.StartLine(), n.Line(), outline(n.Items...))
		for _, pair := range n.Pairs {
			text.WriteString(outline(pair.Key, pair.Value))
		}
		text.WriteString(")")
	}
	return text.String()
}

const asKubectlWrites = `# Source: a
apiVersion: v1
items:
- metadata:
    annotations:
      applied: |
        {"a": 1}

        # b
      empty: ""
      escaped: "a\tb \"c\""
      folded: a long line that
        goes on
      "on": 'it''s'
      other: café
    creationTimestamp: null
    fieldsV1:
      f:spec:
        .: {}
        k:{"name":"a"}: {}
  spec:
    args:
    - --a=b:c
    - - d
    - |-
      e
    nothing:
    volumes: []
---
kind: List
`

func FuzzBlocks(f *testing.F) {
	if _, ok := newSource(asKubectlWrites, nil).parseBlocks(); !ok {
		f.Error("kubectl's YAML is left to the slow parser")
	}
	f.Add(asKubectlWrites)
	for _, seed := range []string{"a: &b c\nd: *b", "<<: {}", "a: b\n  c: d", "a:\n  - b\n c: d", "- a\nb: c", "a: |+\n b\n\nc: ~"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fast, ok := newSource(text, nil).parseBlocks()
		if !ok {
			return
		}
		if slow, err := newSource(text, nil).parseYAML(); err != nil || outline(fast...) != outline(slow...) {
			t.Errorf("%q:\n got %s\nwant %s, %v", text, outline(fast...), outline(slow...), err)
		}
	})
}

// tokensOf spells a tree as the standard library's tokens print.
func tokensOf(n *Node) (tokens []string) {
	members := slices.Clone(n.Items)
	for _, pair := range n.Pairs {
		members = append(members, pair.Key, pair.Value)
	}
	for _, member := range members {
		tokens = append(tokens, tokensOf(member)...)
	}
	return map[Kind][]string{
		Null: {"<nil>"}, Scalar: {n.Value},
		Sequence: slices.Concat([]string{"["}, tokens, []string{"]"}), Mapping: slices.Concat([]string{"{"}, tokens, []string{"}"}),
	}[n.Kind]
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, -2.5e3, true, null, "\u00e9\n", "é"], "": {}} []`, `[1,]`, `{"a" 1}`, `{1: 2}`, `[01]`, `["a`, "[\"\t\"]", `[tru]`, `[,1]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = "[" + text + "]"
		roots, err := newSource(text, nil).parseJSON()
		if isOne := err == nil && len(roots) == 1; isOne != json.Valid([]byte(text)) {
			t.Fatalf("%q: got %d values and %v", text, len(roots), err)
		}
		if err != nil {
			return
		}
		var got, want []string
		for _, root := range roots {
			got = append(got, tokensOf(root)...)
		}
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		for token, err := decoder.Token(); !errors.Is(err, io.EOF); token, err = decoder.Token() {
			if want = append(want, fmt.Sprint(token)); err != nil {
				t.Fatalf("%q: %v", text, err)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	})
}
