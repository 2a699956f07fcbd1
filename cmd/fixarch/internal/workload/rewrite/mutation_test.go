package rewrite

import (
	"math/rand/v2"
	"testing"
)

// Damage of a few bytes must give an error or a stable result, and never a panic.
func TestDamagedFiles(t *testing.T) {
	const symbols = "\"'\\&*!|>#:-{}[], \t\r\n=@/\u00a0\u2028\xff1a"
	random := rand.New(rand.NewPCG(1, 2))
	before, _ := sides(sample)
	m := newMirror(t, true)
	for range 600 {
		text := before
		for range 1 + random.IntN(3) {
			at, symbol := random.IntN(len(text)-1), random.IntN(len(symbols)-1)
			text = text[:at] + symbols[symbol:symbol+random.IntN(3)] + text[at+random.IntN(2):]
		}
		checkStable(t, m, text, random.IntN(2) == 0)
	}
}

func checkStable(t *testing.T, m *Mirror, text string, pin bool) {
	t.Helper()
	first, err := m.File([]byte(text), pin)
	if err != nil {
		return
	}
	if second, err := m.File(first.Content, pin); err != nil || string(second.Content) != string(first.Content) {
		t.Errorf("%q became %q, and then %q, %v", text, first.Content, second.Content, err)
	}
}
