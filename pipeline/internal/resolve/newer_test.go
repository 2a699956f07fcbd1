package resolve

import (
	"strings"
	"testing"
)

func TestNewerTagsHaveTheSameForm(t *testing.T) {
	forms := FormsOf(strings.Fields(`latest 7 8 10 20240101 20250101 v1.9.0 v1.10.0 v1.11.0-rc.1 1.12.0 3.5.9-0 3.5.9-1
		1.0-arm32v7 1.1-arm32v6 1.2-arm64 3-alpine3.20 RELEASE.2025-01-02T03-04-05Z`))
	for tag, want := range map[string]string{
		"latest": "", "7": "10 8", "20240101": "20250101", "v1.9.0": "v1.10.0", "v1.11.0-rc.0": "v1.11.0-rc.1",
		"3.5.9-0": "3.5.9-1", "1.0-arm32v6": "1.1-arm32v6", "3-alpine3.9": "3-alpine3.20", "1.12.0": "",
		"RELEASE.2024-12-31T23-00-00Z": "RELEASE.2025-01-02T03-04-05Z",
	} {
		if got := strings.Join(forms.Newer(tag), " "); got != want {
			t.Errorf("newer than %s: got %q, want %q", tag, got, want)
		}
	}
}
