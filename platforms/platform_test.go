package platforms

import "testing"

func TestParseUnderstandsUsualSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"aarch64": "linux/arm64", "linux/x86_64": "linux/amd64", "Linux/ARM64/8": "linux/arm64/v8", "armv7l": "linux/arm/v7",
		"arm/v6": "linux/arm/v6", "windows/amd64": "windows/amd64", "ppc64el": "linux/ppc64le",
		"": "", "linux": "", "linux/z80": "", "linux/amd64/v8": "", "linux/arm/v7/x": "",
	} {
		if got, err := Parse(text); got.String() != want || (err == nil) != (want != "") {
			t.Errorf("Parse(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestIsAndRuns(t *testing.T) {
	for _, c := range []struct {
		label, other string
		is, runs     bool
	}{
		{"arm64/v8", "arm64", true, true},
		{"arm", "arm/v7", true, true},
		{"arm/v7", "arm/v5", false, true},
		{"arm/v6", "arm/v7", false, false},
		{"amd64", "386", false, true},
		{"386", "amd64", false, false},
		{"arm64", "arm/v7", false, false},
		{"ppc64le", "ppc64", false, false},
		{"amd64", "windows/amd64", false, false},
	} {
		label, _ := Parse(c.label)
		other, _ := Parse(c.other)
		if label.Is(other) != c.is || label.Runs(other) != c.runs {
			t.Errorf("%+v: Is = %t, Runs = %t", c, label.Is(other), label.Runs(other))
		}
	}
}
