package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

// markdownRows bounds a platform's fields and files in Markdown, which often becomes a comment of limited size.
const markdownRows = 100

// WriteDiff writes a comparison as Text, JSON or Markdown.
func WriteDiff(w io.Writer, d *pipeline.Diff, format Format, options Options) error {
	if format == JSON {
		return writeJSON(w, d)
	}
	if d.Kind == "locks" {
		return lockSheet(d).write(w, format, options)
	}
	return imageSheet(d, format == Markdown).write(w, format, options)
}

func writeJSON[T *pipeline.Diff | *pipeline.Listing](w io.Writer, value T) error {
	out, err := inertJSON(value)
	if err == nil {
		_, err = io.WriteString(w, out)
	}
	return err
}

func changeSpan[T ~string](change T) span {
	tones := map[T]verdict{"added": {Tone: good}, "removed": {Tone: caution}, "rolled-back": {Tone: caution}}
	v, found := tones[change]
	if !found {
		v.Tone = changed
	}
	v.Label = strings.ReplaceAll(string(change), "-", " ")
	return v.span()
}

// fromTo words a value that may have changed, come or gone.
func fromTo(before, after string) string {
	if before == "" || after == "" || before == after {
		return cmp.Or(after, before)
	}
	return before + " -> " + after
}

// tally words how often each word comes, in the order of their first.
func tally(words []string) string {
	groups := filter.GroupBy(words, func(word string) string { return word })
	return strings.Join(filter.Map(groups, func(same []string) string {
		return fmt.Sprint(len(same), " ", strings.ReplaceAll(same[0], "-", " "))
	}), ", ")
}

func imageSheet(d *pipeline.Diff, cut bool) sheet {
	s := sheet{command: "diff", notes: d.Notes, intro: []string{
		"Old: " + d.Old + " (" + shortDigest(d.OldDigest) + ")",
		"New: " + d.New + " (" + shortDigest(d.NewDigest) + ")",
	}}
	if len(d.Fields) > 0 {
		s.sections = append(s.sections, section{title: "The index", tables: []grid{fieldGrid(d.Fields)}})
	}
	var changes []string
	for _, p := range d.Platforms {
		changes = append(changes, string(p.Change))
		if p.Change != "same" {
			s.sections = append(s.sections, platformSection(p, cut))
		}
	}
	s.summary = text.Plural(len(changes), "platform") + ": " + tally(changes) + "."
	switch {
	case !d.Changed:
		s.summary = "No difference, in " + text.Plural(len(changes), "platform") + "."
	case len(s.sections) == 0:
		s.notes = append(slices.Clone(s.notes), "The indexes differ only in how they are written, such as in order.")
	}
	return s
}

func platformSection(p pipeline.PlatformDiff, cut bool) section {
	s := section{title: p.Platform + ": " + string(p.Change), notes: slices.Clone(p.Notes)}
	switch {
	case p.Change == "added" && p.OldDigest != "":
		s.title += ", and compared with " + cmp.Or(p.OldPlatform, p.Platform) + ", whose layers it has"
	case p.OldPlatform != "":
		s.title += ", was " + p.OldPlatform
	}
	s.title += " (" + fromTo(shortDigest(p.OldDigest), shortDigest(p.NewDigest)) + ")"
	if p.OldDigest == "" || p.NewDigest == "" {
		return s
	}
	fields, files := p.Fields, p.Files
	if cut {
		files = slices.Concat(filter.Where(files, pipeline.FileDiff.IsProgram),
			filter.Without(files, pipeline.FileDiff.IsProgram))
		fields, files = fields[:min(len(fields), markdownRows)], files[:min(len(files), markdownRows)]
	}
	s.tables = []grid{fieldGrid(fields), layerGrid(p.Layers), fileGrid(files)}
	all := len(p.Files) + p.MoreFiles
	count := fmt.Sprintf("Differences: %s, %s, %s. Shared: %s.", text.Plural(len(p.Fields), "field"),
		text.Plural(len(p.Layers), "layer"), text.Plural(all, "file"), text.Plural(p.SharedLayers, "layer"))
	if hidden := all - len(files) + len(p.Fields) - len(fields); hidden > 0 {
		count += fmt.Sprintf(" Not shown: %d.", hidden)
	}
	if len(p.Fields)+len(p.Layers)+all == 0 && p.OldDigest != p.NewDigest {
		s.notes = append(s.notes, "The manifests or configs differ only in what is not compared, such as in order.")
	}
	s.notes = append(s.notes, count)
	return s
}

func fieldGrid(fields []pipeline.FieldDiff) grid {
	const maxRunes = 200
	value := func(json string) span {
		if short := fmt.Sprintf("%.*s", maxRunes, json); short != json {
			json = short + "…"
		}
		return name(cmp.Or(json, "-"))
	}
	g := grid{header: []string{"Field", "Old", "New"}}
	for _, f := range fields {
		before, after := fromDifference(f.Old, f.New, maxRunes)
		g.rows = append(g.rows, gridRow{cells: []span{name(f.Name), value(before), value(after)}})
	}
	return g
}

// fromDifference drops most of a common start, if two values would otherwise look the same once they are cut.
func fromDifference(before, after string, room int) (string, string) {
	const context = 40
	old, now, same := []rune(before), []rune(after), 0
	for same < min(len(old), len(now)) && old[same] == now[same] {
		same++
	}
	if same < room-context || max(len(old), len(now)) <= room {
		return before, after
	}
	return "…" + string(old[same-context:]), "…" + string(now[same-context:])
}

func layerGrid(layers []pipeline.LayerDiff) grid {
	g := grid{header: []string{"Layer", "Change", "Size"}}
	for _, l := range layers {
		g.rows = append(g.rows, gridRow{cells: []span{
			name(fromTo(shortDigest(l.OldDigest), shortDigest(l.Digest))), changeSpan(l.Change),
			plain(text.Size(l.Bytes)),
		}})
	}
	return g
}

func fileGrid(files []pipeline.FileDiff) grid {
	g := grid{header: []string{"File", "Change", "Program for", "What"}}
	for _, f := range files {
		before, after := cmp.Or(f.Old, &pipeline.FileState{}), cmp.Or(f.New, &pipeline.FileState{})
		platform := fromTo(before.Platform, after.Platform)
		if f.IsProgram() && f.Old != nil && f.New != nil {
			platform = fromTo(cmp.Or(before.Platform, "none"), cmp.Or(after.Platform, "none"))
		}
		g.rows = append(g.rows, gridRow{cells: []span{
			name(f.Path), changeSpan(f.Change), plain(platform), plain(whatDiffers(f)),
		}})
	}
	return g
}

func whatDiffers(f pipeline.FileDiff) string {
	if f.Old == nil || f.New == nil {
		return describeFile(cmp.Or(f.New, f.Old))
	}
	words := map[string]string{
		"type":       describeFile(f.Old) + " -> " + describeFile(f.New),
		"content":    "content, " + fromTo(text.Size(f.Old.Bytes), text.Size(f.New.Bytes)),
		"target":     "target " + fromTo(f.Old.Target, f.New.Target),
		"mode":       "mode " + fromTo(f.Old.Mode, f.New.Mode),
		"owner":      "owner " + fromTo(f.Old.Owner, f.New.Owner),
		"attributes": "extended attributes or device numbers",
	}
	return strings.Join(filter.Map(f.Differs, func(what string) string { return words[what] }), "; ")
}

func describeFile(s *pipeline.FileState) string {
	switch s.Type {
	case "file":
		return text.Size(s.Bytes) + ", mode " + s.Mode
	case "link":
		return "link to " + s.Target
	case "special":
		return "special file"
	}
	return s.Type
}
