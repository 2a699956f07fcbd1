package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// tone is how a verdict is coloured. A higher one is worse.
type tone int

const (
	quiet tone = iota
	good
	changed
	caution
	bad
)

func (t tone) String() string { return [...]string{"quiet", "good", "changed", "caution", "bad"}[t] }

type verdict struct {
	Label string
	Tone  tone
}

func (v view) statusOf(image *pipeline.Image) verdict {
	switch {
	case image.OnlySigned:
		return verdict{v.tense("signed", "to sign"), changed}
	case image.Status == pipeline.Healthy:
		return v.healthyStatusOf(image)
	case image.Status == pipeline.Mended && repairedEarlier(image):
		return verdict{"mended earlier", good}
	case image.Status == pipeline.Mended:
		return verdict{v.tense("mended", "to mend"), changed}
	case image.Status == pipeline.Copied && repairedEarlier(image):
		return verdict{"copied as is", caution}
	case image.Status == pipeline.Copied:
		return verdict{v.tense("copied as is", "to copy as is"), caution}
	}
	return verdict{string(image.Status), bad}
}

// healthyStatusOf says what was done, for the commands that do not judge images.
func (v view) healthyStatusOf(image *pipeline.Image) verdict {
	switch {
	case v.Command == "prune" && image.Changed:
		return verdict{v.tense("pruned", "to prune"), changed}
	case v.Command == "prune":
		return verdict{"left", caution}
	case v.Command == "import" && image.Changed:
		return verdict{"imported", changed}
	case v.Command == "rollback" && image.Changed:
		return verdict{"moved", changed}
	case v.Command == "import", v.Command == "rollback":
		return verdict{"unchanged", good}
	case v.Command == "export":
		return verdict{"ok", good}
	case image.Repaired:
		return verdict{"repaired", good}
	}
	return verdict{"healthy", good}
}

func (iv imageView) verdictOf(r row) verdict {
	has := func(test func(finding.Finding) bool) bool { return slices.ContainsFunc(r.Findings, test) }
	switch {
	case r.Action == pipeline.Refuse:
		return verdict{"refused", bad}
	case r.Action == pipeline.LeaveOut && len(r.Findings) > 0:
		return verdict{"left out", caution}
	case r.Action == pipeline.LeaveOut:
		return verdict{"left out", quiet}
	case r.Action != "" && hasFailed(iv.Image) && !isServed(iv.Image):
		return verdict{"held back", quiet}
	case r.Action == pipeline.Relabel:
		return verdict{iv.tense("relabelled", "relabel"), changed}
	case r.Action == pipeline.Patch:
		return verdict{iv.tense("patched", "patch"), changed}
	case r.Action == pipeline.Rebuild:
		return verdict{iv.tense("rebuilt", "rebuild"), changed}
	case r.Action == pipeline.Keep && has(func(f finding.Finding) bool { return standing(f).Tone >= caution }):
		return verdict{iv.tense("kept", "keep") + ", warned", caution}
	case r.Action == pipeline.Keep:
		return verdict{iv.tense("kept", "keep"), good}
	case has(func(f finding.Finding) bool { return f.Counts() && f.Code == finding.MissingPlatform }):
		return verdict{"missing", bad}
	case has(finding.Finding.Counts):
		return verdict{"FAULT", bad}
	case has(func(f finding.Finding) bool { return f.Accepted == "" }):
		return verdict{"warning", caution}
	case len(r.Findings) > 0:
		return verdict{"accepted", good}
	case iv.Repairs[r.Platform.Platform] != "":
		return verdict{actionWord(iv.Repairs[r.Platform.Platform]), good}
	}
	return verdict{"ok", good}
}

// standing says whether a finding still needs attention.
func standing(f finding.Finding) verdict {
	switch {
	case f.Accepted != "":
		return verdict{"accepted", quiet}
	case f.Mended:
		return verdict{"mended", changed}
	case f.Severity == finding.Warning:
		return verdict{"warning", caution}
	}
	return verdict{"error", bad}
}

// Standing is standing, in the tense of the image's repairs.
func (iv imageView) Standing(f finding.Finding) verdict {
	s := standing(f)
	if f.Mended {
		s.Label = iv.tense("mended", "to mend")
	}
	return s
}

func isWarning(f finding.Finding) bool { return standing(f).Tone == caution }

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
