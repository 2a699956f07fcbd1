package document

import (
	"errors"
	"strings"
	"testing"
)

func TestJSONCountsItsValues(t *testing.T) {
	for left, want := range map[int]error{5: nil, 4: ErrTooManyValues} {
		s := newSource(`{"a": [1, 2]}`, nil)
		s.values.left = left
		if _, err := s.parse(); !errors.Is(err, want) {
			t.Errorf("with room for %d values: got %v", left, err)
		}
	}
}

func TestAliasesCountAsWhatTheyStandFor(t *testing.T) {
	roots, err := newSource("[&a [1, 2, 3], *a, *a]", nil).parse()
	if err != nil || roots[0].checkExpanded(13) != nil {
		t.Fatalf("13 values do not fit: %v", err)
	}
	if err := roots[0].checkExpanded(12); err == nil || !strings.Contains(err.Error(), "limit of 12 values") {
		t.Errorf("got %v", err)
	}
}
