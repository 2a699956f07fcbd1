package text

import (
	"slices"
	"strings"
	"testing"
)

func TestEachEncodingIsReadAndWrittenBack(t *testing.T) {
	for name, file := range map[string]string{
		"UTF-8":             "é\r\n",
		"UTF-8 with a mark": "\ufeffé\r\n",
		"UTF-16LE":          "\xff\xfe\xe9\x00\r\x00\n\x00",
		"UTF-16BE":          "\xfe\xff\x00\xe9\x00\r\x00\n",
	} {
		content := Decode([]byte(file))
		if string(content) != "é\r\n" {
			t.Errorf("%s is read as %q", name, content)
		}
		if back := EncodeLike([]byte(file), content); string(back) != file {
			t.Errorf("%s is written back as %q", name, back)
		}
	}
}

func TestWrapCountsColumnsAndKeepsACommandWhole(t *testing.T) {
	got := Wrap(Words("éé éé 日本 日本 run `fixarch keygen` now"), 5)
	want := []string{"éé éé", "日本", "日本", "run", "`fixarch keygen`", "now"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestQuantities(t *testing.T) {
	got := []string{Plural(0, "part"), Plural(1, "part"), Size(999), Size(1000), Size(999_950)}
	if !slices.Equal(got, []string{"0 parts", "1 part", "999 B", "1.0 kB", "1.0 MB"}) {
		t.Errorf("got %q", got)
	}
}

func TestFirstFewCountsTheRestAndLeavesTheListAlone(t *testing.T) {
	items := SplitAny("a:b, c", ":, ")
	for most, want := range map[int]string{1: "a|and 2 more", 2: "a|b|and 1 more", 3: "a|b|c"} {
		if got := strings.Join(FirstFew(items, most), "|"); got != want || items[1]+items[2] != "bc" {
			t.Errorf("%d: got %s of %q", most, got, items)
		}
	}
}
