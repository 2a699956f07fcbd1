package document

import (
	"fmt"
	"slices"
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

func TestPiecesHaveTheValuesAndLinesOfTheWhole(t *testing.T) {
	for content, want := range map[string]int{
		"name: a\n---\nname: b\n--- \r\nname: c\n":                                              3,
		"kind: List\nitems:\n- name: a\n  x: |\n    - y\n\n# z\n- name: b\nother:\n- name: c\n": 3,
		"{\"items\": [\n{\"name\": \"a\"},\n\n  {\n\"name\": \"b\"}],\n\"kind\": \"List\"}\n":   2,
		`{"items": [{"name": "a"}, {"name": "b"}], "name": "c"}`:                                0,
		`{"items": [{"name": "a"}, {"name": "b"}]} {"name": "c"}`:                               0,
		`{"items": [{"name": "a"}, {"name": "b"}`:                                               0,
		`{"items": {"name": "a"}}`:                                                              0,
		"items:\n- name: a\n- name: b\nkind: PodList\n":                                         0,
		"- name: a\n- name: b\n":                                                                0,
	} {
		var whole, joined []string
		pieces := slices.Collect(Pieces([]byte(content), 1))
		for i, file := range append(pieces, New([]byte(content))) {
			roots, _ := file.Documents()
			for _, root := range roots {
				if i < len(pieces) {
					joined = append(joined, namesIn(root)...)
				} else {
					whole = append(whole, namesIn(root)...)
				}
			}
		}
		if len(pieces) != want || want > 0 && !slices.Equal(whole, joined) {
			t.Errorf("%q: %d pieces with %v, want %d with %v", content, len(pieces), joined, want, whole)
		}
	}
}
