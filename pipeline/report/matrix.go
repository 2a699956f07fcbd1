package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
)

// matrix has one line for each image, with a column for each platform if there is room for that.
func (t *terminal) matrix(v view, images []imageView) {
	lines := [][]span{{{"IMAGE", dim}, {"STATUS", dim}}}
	for _, name := range v.Columns {
		lines[0] = append(lines[0], span{short(name), dim})
	}
	for _, image := range images {
		line := []span{plain(v.UnderMirror(image.Source)), image.Verdict.span()}
		for _, name := range v.Columns {
			line = append(line, image.Cell(name).Verdict.span())
		}
		lines = append(lines, line)
	}
	if totalWidth(columnWidths(lines)) > t.width && len(v.Columns) > 0 {
		lines = t.compact(v, images, lines)
	}
	columns := columnWidths(lines)
	if t.cuts {
		columns[0] = min(columns[0], max(columns[0]+t.width-totalWidth(columns), t.width/3))
	}
	for _, line := range lines {
		line[0].text = t.fit(line[0].text, columns[0])
		t.row(columns, line...)
	}
}

// compact puts each image's platforms in one cell, and names as many as the names of the images leave room for.
func (t *terminal) compact(v view, images []imageView, lines [][]span) [][]span {
	columns := columnWidths(lines)
	room := max(t.width-columns[0]-columns[1]-2*gap, t.width/4)
	lines[0] = append(lines[0][:2], span{"PLATFORMS", dim})
	for i, image := range images {
		lines[i+1] = append(lines[i+1][:2], platformsInOneCell(v, image, room))
	}
	return lines
}

// platformsInOneCell reads "arm64 FAULT; amd64 s390x ok". To fit, it counts in place of naming, from the best up.
func platformsInOneCell(v view, image imageView, room int) span {
	present := filter.Where(v.Columns, func(name string) bool { return len(image.Cell(name).Rows) > 0 })
	if len(present) == 0 {
		return span{"-", dim}
	}
	groups := filter.GroupBy(present, func(name string) verdict { return image.Cell(name).Verdict })
	verdictOf := func(names []string) verdict { return image.Cell(names[0]).Verdict }
	slices.SortStableFunc(groups, func(a, b []string) int { return cmp.Compare(verdictOf(b).Tone, verdictOf(a).Tone) })
	parts := make([]string, len(groups))
	for i, names := range groups {
		parts[i] = short(strings.Join(names, " ")) + " " + verdictOf(names).Label
	}
	for i := len(parts) - 1; i >= 0 && widthOf(strings.Join(parts, "; ")) > room; i-- {
		parts[i] = fmt.Sprint(len(groups[i]), " ", verdictOf(groups[i]).Label)
	}
	return span{strings.Join(parts, "; "), verdictOf(groups[0]).span().colour}
}

func columnWidths(lines [][]span) []int {
	columns := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			columns[i] = max(columns[i], widthOf(cell.text))
		}
	}
	return columns
}

func totalWidth(columns []int) int {
	total := gap * (len(columns) - 1)
	for _, width := range columns {
		total += width
	}
	return total
}
