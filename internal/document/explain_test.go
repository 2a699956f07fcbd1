package document

import (
	"fmt"
	"strings"
	"testing"
)

func TestATabOrATemplateIsBlamedOnlyWhereItIsTheCause(t *testing.T) {
	const (
		script = "a: |\n  all:\n  \tmake\n  {{ range . }}\n"
		tab    = ": this line is indented with a tab"
		other  = "check the quotes and the indentation"
	)
	for content, want := range map[string]string{
		script + "b: \"open\n":                other,
		script + "b: c: d\n":                  other,
		script + "b: @c\n":                    other,
		"b: @c\n" + script:                    other,
		"a: [1,\n\t2]\nb: c: d":               other,
		"a: b: c\n\td: 1":                     other,
		script + "\tb: 1\n":                   "line 5" + tab,
		script + "b: 1\n\n\n\tc: 2\n\td: 3\n": "line 8" + tab,
		script + "b:\n\t- c\n":                "line 6" + tab,
		"```\nb: 'c'\n \td: 1\n```":           "line 3" + tab,
		"\ta: 1":                              "line 1" + tab,
		script + "{{- if .X }}\nb: 2":         "render it first",
		"{{- if .X }}\nb: 2\n{{- end }}":      "render it first",
	} {
		if _, err := New([]byte(content)).Documents(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
