package filter

import (
	"slices"
	"strconv"
	"testing"
)

func TestWhereAndWithoutLeaveTheSliceAlone(t *testing.T) {
	items := []int{1, 2, 3}
	isOdd := func(n int) bool { return n%2 == 1 }
	odd, even := Where(items, isOdd), Without(items, isOdd)
	if !slices.Equal(odd, []int{1, 3}) || !slices.Equal(even, []int{2}) || !slices.Equal(items, []int{1, 2, 3}) {
		t.Errorf("got %v and %v of %v", odd, even, items)
	}
}

func TestMapKeepsTheOrderAndGivesNilForNothing(t *testing.T) {
	if got := Map([]int{2, 1}, strconv.Itoa); !slices.Equal(got, []string{"2", "1"}) {
		t.Errorf("got %q", got)
	}
	if got := Map([]int{}, strconv.Itoa); got != nil {
		t.Errorf("got %#v", got)
	}
}

func TestDistinctKeepsTheFirstOfEach(t *testing.T) {
	if got := Distinct([]int{2, 1, 2, 3, 1}); !slices.Equal(got, []int{2, 1, 3}) {
		t.Errorf("got %v", got)
	}
}
