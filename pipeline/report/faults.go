package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// several joins the platforms in an Executables field, if the files do not agree on one.
const several = " + "

// faults lists what was wrong, each code once.
func faults(findings []finding.Finding) (names []string) {
	for _, f := range findings {
		name := string(f.Code)
		switch {
		case f.Accepted != "":
			name += " (accepted)"
		case f.Code == finding.ConfigMismatch && f.Config != "":
			name += " (said " + short(f.Config) + ")"
		case f.Code == finding.WrongBinary && foreignPlatform(f) != "":
			name += " (built for " + short(foreignPlatform(f)) + ")"
		}
		names = filter.AppendNew(names, name)
	}
	return names
}

// foreignPlatform is what the files that do not fit were built for. It is "" unless they agree.
func foreignPlatform(f finding.Finding) string {
	served, _ := platforms.Parse(f.Platform) // one that does not parse runs nothing
	foreign := slices.DeleteFunc(strings.Split(f.Executables, several), func(name string) bool {
		code, err := platforms.Parse(name)
		return err == nil && served.Runs(code)
	})
	if len(foreign) != 1 {
		return ""
	}
	return foreign[0]
}

// executables words the field so that files of several platforms do not read like one universal binary.
func executables(field string) string {
	if !strings.Contains(field, several) {
		return field
	}
	return "some " + strings.ReplaceAll(field, several, ", some ")
}

// threePlaces words what the index, the config and the executables say, or gives "" where they agree.
func threePlaces(f finding.Finding) string {
	index := cmp.Or(f.List, f.Config)
	if column(index) == column(f.Config) && column(f.Config) == column(f.Executables) {
		return ""
	}
	return fmt.Sprintf("index: %s; config: %s; executables: %s", cmp.Or(f.List, "none"), cmp.Or(f.Config, "none"),
		cmp.Or(executables(f.Executables), "none"))
}
