package report

import (
	"cmp"
	"slices"

	"github.com/fixarch/fixarch/pipeline"
)

// tableLine has the cells of the table's four columns. A name that spans runs on into the second.
type tableLine struct {
	name, fault, done, digest span
	spans                     bool
	// arrow comes before a name on the mirror.
	arrow string
}

// table has a line for each image, for each of its platforms, and for each of its names.
func (t *terminal) table(v view, images []imageView) {
	var lines []tableLine
	for _, image := range images {
		lines = append(lines, v.linesOf(image)...)
	}
	lines = append([]tableLine{v.header(lines)}, lines...)

	const maxPlatformWidth = 24
	columns := make([]int, 4)
	spanning := 0
	for _, line := range lines {
		if line.spans {
			spanning = max(spanning, widthOf(line.arrow+line.name.text))
		} else {
			columns[0] = max(columns[0], min(widthOf(line.name.text), maxPlatformWidth))
		}
		columns[1] = max(columns[1], widthOf(line.fault.text))
		columns[3] = max(columns[3], widthOf(line.digest.text))
		// A name's state may run on into the digest's column.
		if line.arrow == "" || line.digest.text != "" {
			columns[2] = max(columns[2], widthOf(line.done.text))
		}
	}
	columns[1] = max(columns[1], spanning-columns[0]-gap)
	if t.cuts {
		columns[1] = max(0, min(columns[1], columns[1]+t.width-totalWidth(columns)))
	}
	for _, line := range lines {
		if line.spans && line.done.text != "" {
			line.name.text = t.fit(line.name.text, max(columns[0]+gap+columns[1], t.width/3)-len(line.arrow))
		}
		line.name.text = line.arrow + line.name.text
		t.row(columns, line.name, line.fault, line.done, line.digest)
	}
}

// header names only the columns that the lines use.
func (v view) header(lines []tableLine) tableLine {
	header := tableLine{name: span{"IMAGE", dim}, done: span{"STATUS", dim}}
	if v.Repairs() {
		header.done.text = v.tense("DONE", "PLAN")
	}
	if slices.ContainsFunc(lines, func(line tableLine) bool { return !line.spans }) {
		header.name.text = "IMAGE / PLATFORM"
	}
	if slices.ContainsFunc(lines, func(line tableLine) bool { return line.fault.text != "" }) {
		header.fault = span{v.tense("WHAT WAS WRONG", "WHAT IS WRONG"), dim}
	}
	if slices.ContainsFunc(lines, func(line tableLine) bool { return line.digest.text != "" }) {
		header.digest = span{"DIGEST", dim}
	}
	return header
}

func (v view) linesOf(image imageView) []tableLine {
	first := tableLine{name: span{image.Source, bold}, done: image.Verdict.span(), spans: true}
	if !v.Repairs() {
		first.name.text = v.UnderMirror(image.Source)
	}
	// A prune's image has the digest that stays, and a failed one's is on no tag.
	if v.Command != "prune" && !hasFailed(image.Image) {
		first.digest = plain(shortDigest(image.Digest))
	}
	lines := []tableLine{first}
	for _, r := range image.Rows {
		// A failure of the registry says nothing of a platform.
		if image.Status != pipeline.Failed || len(r.Findings) > 0 || r.Run != "" {
			lines = append(lines, platformLines(r)...)
		}
	}
	for _, n := range image.Names {
		line := tableLine{
			arrow: "  -> ", name: plain(v.UnderMirror(n.Reference)), done: span{v.State(n), dim}, spans: true,
		}
		switch {
		case v.Command == "export": // its names are shown as a node will have them
			line.name = plain(n.Reference)
		case n.State == "":
			continue
		case n.State == pipeline.Deleted:
			line.digest = span{shortDigest(n.Previous), dim}
		}
		lines = append(lines, line)
	}
	return lines
}

// platformLines has a line for each fault, and at least one.
func platformLines(r row) []tableLine {
	lines := []tableLine{{
		name:   plain("  " + cmp.Or(r.Platform.Platform, "no platform")),
		done:   span{r.Done(), r.Verdict.span().colour},
		digest: span{shortDigest(r.Digest), dim},
	}}
	for i, fault := range faults(r.Findings) {
		if i > 0 {
			lines = append(lines, tableLine{})
		}
		lines[i].fault = plain(fault)
	}
	return lines
}
