package scan

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

func identified(stack string) (layers []*Layer) {
	scanner := Scanner{Memory: sched.ProcessBudget(), Identifies: true}
	for _, blob := range layersOf(stack) {
		open := func() (Download, error) { return Download{Reader: bytes.NewReader(blob.Content)}, nil }
		layers = append(layers, fixture.Must(scanner.Scan(context.Background(), open)))
	}
	return layers
}

func into(lines *[]string) Differ {
	state := func(e *Entry) string {
		if e == nil {
			return "none"
		}
		return fmt.Sprintf("%s %d %o %d:%d", e.Path, e.Kind, e.Mode, e.UID, e.GID)
	}
	return func(before, after *Entry) { *lines = append(*lines, state(before)+" -> "+state(after)) }
}

func TestTopsThatDecideAgreeWithTheWhole(t *testing.T) {
	decisions := 0
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 1))
		base, before := randomLayer(random), []string{randomLayer(random), randomLayer(random)}
		// Tops decide only if they have much the same paths.
		after := slices.Clone(before)
		words := strings.Fields(after[seed%2])
		at := random.IntN(len(words))
		switch path, _, _ := strings.Cut(words[at], ","); random.IntN(3) {
		case 0:
			words[at] = path + ",mode=711"
		case 1:
			words = slices.Delete(words, at, at+1)
		default:
			slices.Reverse(after)
		}
		after[seed%2] = strings.Join(words, " ")
		olds, news := base+" | "+strings.Join(before, " | "), base+" | "+strings.Join(after, " | ")
		a, b := identified(olds), identified(news)
		var got, want []string
		if !fixture.Must(CompareTops(a[1:], b[1:], into(&got))) || firstRefusal(Merge(a)) != nil ||
			firstRefusal(Merge(b)) != nil {
			continue
		}
		decisions++
		if fixture.Check(Compare(a, b, into(&want))); !slices.Equal(got, want) {
			t.Errorf("%s\n%s\nthe tops give %q, and the whole %q", olds, news, got, want)
		}
	}
	if decisions == 0 {
		t.Error("no tops have decided")
	}
}
