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
