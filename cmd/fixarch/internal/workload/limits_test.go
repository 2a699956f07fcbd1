package workload

import (
	"fmt"
	"strings"
	"testing"
)

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestASmallFileThatStandsForMillionsOfValuesIsRefused(t *testing.T) {
	for name, text := range map[string]string{
		"aliases":    "a: &a [" + strings.Repeat("a", 64_000) + "]\n" + numbered("key%d: *a\n", 4000),
		"globals":    "a: &a {" + numbered("key%d,", 2000) + "}\nb: {" + numbered("key%d: {global: *a},", 2000) + "}",
		"variables":  "a: &a {" + numbered("key%d,", 2000) + "}\nb: [" + strings.Repeat("*a,", 2000) + "]",
		"merge keys": "a: &a {" + numbered("key%d,", 2000) + "}\nb: {<<: [" + strings.Repeat("*a,", 2000) + "]}",
	} {
		if _, _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), "limit of 2000000 values") {
			t.Errorf("%s: got %.200v", name, err)
		}
	}
}

func TestTheListingOfALargeClusterIsRead(t *testing.T) {
	pod := `{"spec": {"containers": [{"image": "example.com/app:%d"}]}, "status": [` + strings.Repeat("1,", 1000) + "1]},\n"
	refs, _, err := Parse([]byte(`{"items": [` + numbered(pod, 2100) + "{}]}"))
	if err != nil || len(refs) != 2100 {
		t.Errorf("got %d images and %v", len(refs), err)
	}
}
