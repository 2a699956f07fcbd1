package document

import (
	"math/rand/v2"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func count(n *yaml.Node) int {
	values := 1
	for _, child := range n.Content {
		values += count(child)
	}
	return values
}

// Each piece is repeated, so that a mark which is counted too low shows.
func TestNoTextHasMoreValuesThanIsForeseen(t *testing.T) {
	marks := []string{
		"a", `"a"`, ",", ":", ": ", "?", "? ", "- ", "-", "[", "]", "{", "}", "\n", "\u0085", " ", "&a ", "*a ", "!t ",
	}
	random, valid := rand.New(rand.NewPCG(1, 1)), 0
	for range 5000 {
		var piece string
		for range 1 + random.IntN(5) {
			piece += marks[random.IntN(len(marks))]
		}
		pieces := strings.Repeat(piece, 8)
		for _, text := range []string{pieces, "[" + pieces + "]", "{" + pieces + "}"} {
			var document yaml.Node
			if yaml.Unmarshal([]byte(text), &document) != nil || len(document.Content) == 0 {
				continue
			}
			valid++
			if got := count(document.Content[0]); got > New([]byte(text)).EstimateValues() {
				t.Fatalf("%q has %d values, and %d were foreseen", text, got, New([]byte(text)).EstimateValues())
			}
		}
	}
	if valid < 1000 {
		t.Errorf("only %d texts were YAML", valid)
	}
}
