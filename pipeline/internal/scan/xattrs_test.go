package scan

import (
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
)

func TestAFilesCapabilitiesAreRecorded(t *testing.T) {
	// The sets permit bits 10 and 39, and make bit 0 inheritable.
	const sets, both = "\x00\x04\x00\x00\x01\x00\x00\x00\x80\x00\x00\x00\x00\x00\x00\x00", 1<<10 | 1<<39
	with := func(value string) fixture.File {
		return fixture.Program("app", nil).WithAttribute("security.capability", value)
	}
	for name, c := range map[string]struct {
		file fixture.File
		want uint64
	}{
		"none":          {fixture.Program("app", nil), 0},
		"the fixture's": {fixture.Program("app", nil).WithCapabilities(both), both},
		"version 2":     {with("\x01\x00\x00\x02" + sets), both},
		"version 3":     {with("\x01\x00\x00\x03" + sets + "\x00\x00\x00\x00"), both},
		"not effective": {with("\x00\x00\x00\x02" + sets), 0},
		"cut short":     {with("\x01\x00\x00\x03" + sets), 0},
	} {
		files := merged(c.file, fixture.Hardlink("link", c.file))
		for _, path := range []string{"/app", "/link"} {
			if entry := fixture.Must(files.Resolve(path)); entry.Capabilities != c.want {
				t.Errorf("%s: %s has %#x, want %#x", name, path, entry.Capabilities, c.want)
			}
		}
	}
}
