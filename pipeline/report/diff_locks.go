package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

func lockSheet(d *pipeline.Diff) sheet {
	s := sheet{command: "diff", summary: "No difference, in " + text.Plural(d.Unchanged, "name") + "."}
	if !d.Changed {
		return s
	}
	g := grid{header: []string{"Name", "Change", "Digest", "Repair"}}
	var changes []string
	for _, n := range d.Names {
		before, after := cmp.Or(n.Old, n.New), cmp.Or(n.New, n.Old)
		repair := repairWords(after)
		if was := repairWords(before); was != repair {
			repair = fromTo(cmp.Or(was, "none"), cmp.Or(repair, "none"))
		}
		g.rows = append(g.rows, gridRow{
			cells: []span{
				name(n.Name), changeSpan(n.Change), name(fromTo(shortDigest(before.Digest), shortDigest(after.Digest))),
				plain(repair),
			},
			details: nameChanges(n),
		})
		changes = append(changes, n.Change)
	}
	s.sections = []section{{tables: []grid{g}}}
	s.summary = fmt.Sprintf("%s: %s, %d unchanged.", text.Plural(len(d.Names)+d.Unchanged, "name"), tally(changes),
		d.Unchanged)
	return s
}

var actionWords = map[pipeline.Action]string{
	pipeline.Keep: "kept", pipeline.Relabel: "relabelled", pipeline.Patch: "patched", pipeline.Rebuild: "rebuilt",
	pipeline.LeaveOut: "left out",
}

func actionWord(action pipeline.Action) string { return cmp.Or(actionWords[action], string(action)) }

func repairWords(n *pipeline.LockedName) string {
	if n.Repaired && len(n.Repairs) == 0 {
		return "new index"
	}
	return strings.Join(filter.Map(n.Repairs, func(action pipeline.Action) string {
		if action == pipeline.LeaveOut {
			return "filtered"
		}
		return actionWord(action)
	}), ", ")
}

// served lists the platforms that a name has on the mirror.
func served(n *pipeline.LockedName) string {
	kept := filter.Without(n.Platforms, func(p pipeline.Platform) bool { return p.Action == pipeline.LeaveOut })
	return strings.Join(filter.Map(kept, func(p pipeline.Platform) string { return short(p.Platform) }), ", ")
}

func sourceOf(n *pipeline.LockedName) string {
	if n.SourceDigest == "" {
		return n.Source
	}
	return n.Source + " (" + shortDigest(n.SourceDigest) + ")"
}

// repairLines has a line for each platform that is not as upstream has it.
func repairLines(n *pipeline.LockedName) (lines []string) {
	for _, p := range n.Platforms {
		if !slices.Contains(n.Repairs, p.Action) {
			continue
		}
		line := p.Platform + " " + actionWord(p.Action)
		if p.Patch != nil {
			parts := filter.Map(p.Patch.Files, func(f pipeline.PatchedFile) string { return f.Path })
			if p.Patch.Base != nil {
				parts = append([]string{"base " + p.Patch.Base.To}, parts...)
			}
			line += ": " + text.SomeOf(parts, 5)
		}
		lines = append(lines, line)
	}
	return lines
}

func digestsOf(steps []pipeline.LockedName) string {
	return strings.Join(filter.Map(steps, func(n pipeline.LockedName) string { return shortDigest(n.Digest) }), ", ")
}

func nameChanges(n pipeline.NameDiff) (lines []string) {
	if n.New == nil {
		return nil
	}
	if n.Old == nil {
		return append([]string{"from " + sourceOf(n.New) + ": " + served(n.New)}, repairLines(n.New)...)
	}
	add := func(what, before, after string) {
		if before != after {
			lines = append(lines, what+" "+fromTo(cmp.Or(before, "none"), cmp.Or(after, "none")))
		}
	}
	if n.Old.Source == n.New.Source {
		add("source", shortDigest(n.Old.SourceDigest), shortDigest(n.New.SourceDigest))
	} else {
		add("source", sourceOf(n.Old), sourceOf(n.New))
	}
	add("platforms", served(n.Old), served(n.New))
	kept := map[bool]string{true: "kept"}
	add("original", kept[n.Old.Original], kept[n.New.Original])
	add("rolled back from", digestsOf(n.Old.RolledBackFrom), digestsOf(n.New.RolledBackFrom))
	if n.Old.Digest == n.New.Digest {
		add("history", digestsOf(n.Old.History), digestsOf(n.New.History))
		return lines
	}
	return append(lines, repairLines(n.New)...)
}
