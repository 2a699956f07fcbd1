package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnyValidPatternMatchesWholeTags(t *testing.T) {
	tags := []string{"", "v1.2", "v1x2", "v1.2.3", "xv1.2"}
	for pattern, want := range map[string]string{
		`\Qv1.2`:      "[v1.2]",
		`v1|v1\.2\.3`: "[v1.2.3]",
		`v1\..*?`:     "[v1.2 v1.2.3]",
		`(?i)V1X2`:    "[v1x2]",
		strings.Repeat("(", 999) + "v1x2" + strings.Repeat(")", 999): "[v1x2]",
	} {
		cfg, err := read("mirror: m.example\nimages: {source: r.io/a, tags: {match: '" + pattern + "'}}")
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(cfg.Images[0].Tags.Select(tags)); got != want {
			t.Errorf("%.40s chooses %s, want %s", pattern, got, want)
		}
		if got := (Tags{Match: []string{pattern}, Exclude: []string{pattern}}).Select(tags); got != nil {
			t.Errorf("%.40s does not exclude %s", pattern, got)
		}
	}
}

func TestANameCannotTakeASignaturesTag(t *testing.T) {
	hex := strings.Repeat("a", 64)
	for tag, refused := range map[string]bool{
		"sha256-" + hex: true, "sha256-" + hex + ".sig": true, "sha512-" + hex + ".att": true,
		"sha384-" + hex: true, "sha384-" + hex + ".sig": true,
		"sha384-" + hex + hex[:32]: false, "sha256-abc": false, "pinned-sha256-" + hex: false,
	} {
		_, err := read("mirror: m.example\nimages: r.io/a:" + tag)
		chosen := Tags{Match: []string{".*"}}.Select([]string{tag})
		if (err != nil) != refused || (chosen == nil) != refused {
			t.Errorf("%s: got %v, and a selector chooses %v", tag, err, chosen)
		}
	}
}

func TestMistakesInNamespacesAndFilters(t *testing.T) {
	for entries, want := range map[string]string{
		"{source: 'r.io/team/*'}":                                        "has no tag",
		"{source: 'r.io/team/*:1'}":                                      "is not a namespace",
		"{source: 'r.io/te*m', tags: a}":                                 "is not a namespace",
		"{source: 'team/*', tags: a}":                                    "is not a namespace",
		"{source: 'me:secret@r.io/team/*', tags: a}":                     "holds credentials",
		"{source: 'r.io/*', tags: a, names: app}":                        "needs one *",
		"{source: 'r.io/a:1', names: 'x/*'}":                             "is not repository",
		"{source: 'r.io/a:1', repositories: {match: a}}":                 "only to a namespace",
		"{source: 'r.io/*', tags: a, repositories: {match: '('}}":        "regular expressions",
		"[{source: 'r.io/*', tags: a}, {source: 's.io/b/*', tags: a}]":   "keep-host",
		"[{source: 'r.io/a/*', tags: a}, {source: 's.io/b/*', tags: a}]": "<nil>",
		"{source: 'r.io/a:1', platforms: if-present}":                    "if-present goes with",
		"{source: 'r.io/a:1', platforms: [arm64, others, if-present]}":   "if-present goes with",
	} {
		if _, err := read("mirror: m.example\nimages: " + entries); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", entries, err, want)
		}
	}
}
