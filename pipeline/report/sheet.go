package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
)

// sheet is a report that is made of tables, as text or Markdown shows it.
type sheet struct {
	command  string
	intro    []string
	sections []section
	notes    []string
	summary  string
}

type section struct {
	title  string
	tables []grid
	notes  []string
}

// grid is a table. A column in which no row has anything is left out.
type grid struct {
	header []string
	rows   []gridRow
}

type gridRow struct {
	cells []span
	// details are lines under the row, and in Markdown its last cell.
	details []string
}

// name is a cell that Markdown shows as code.
func name(text string) span { return span{text, code} }

// code is the colour of a name, which a terminal leaves plain.
const code = "0"

func (s sheet) write(w io.Writer, format Format, options Options) error {
	var out string
	switch format {
	case Text:
		out = s.text(options)
	case Markdown:
		out = s.markdown()
	default:
		return fmt.Errorf("%s has no format %q", s.command, format)
	}
	_, err := io.WriteString(w, text.GuardLines(out))
	return err
}

// used lists the columns that have something.
func (g grid) used() (columns []int) {
	for i := range g.header {
		if len(filter.Where(g.rows, func(r gridRow) bool { return r.cells[i].text != "" })) > 0 {
			columns = append(columns, i)
		}
	}
	return columns
}

func (s sheet) text(options Options) string {
	t := &terminal{width: max(cmp.Or(options.Width, 100), 40), color: options.Color, cuts: options.Width > 0}
	for _, line := range s.intro {
		t.WriteString(text.OneLine(line) + "\n")
	}
	for _, part := range s.sections {
		t.gapBefore()
		if part.title != "" {
			t.WriteString(t.paint(span{part.title, bold}) + "\n")
		}
		for _, g := range part.tables {
			t.grid(g, part.title != "")
		}
		for _, note := range part.notes {
			t.paragraph(2, plain(text.OneLine(note)))
		}
	}
	t.gapBefore()
	for _, note := range s.notes {
		t.paragraph(0, plain(text.OneLine(note)))
	}
	t.paragraph(0, span{s.summary, bold})
	return t.String()
}

func (t *terminal) grid(g grid, indented bool) {
	if len(g.rows) == 0 {
		return
	}
	const maxColumn = 60
	used := g.used()
	margin := 0
	if indented {
		margin = gap
	}
	header := gridRow{cells: filter.Map(g.header, func(h string) span { return span{strings.ToUpper(h), dim} })}
	rows := append([]gridRow{header}, g.rows...)
	widths := make([]int, len(used)+1)
	widths[0] = margin - gap
	for _, r := range rows {
		for i, column := range used {
			if width := widthOf(r.cells[column].text); width <= maxColumn {
				widths[i+1] = max(widths[i+1], width)
			}
		}
	}
	for _, r := range rows {
		cells := []span{{}}
		for _, column := range used {
			cell := r.cells[column]
			if cell.colour == code {
				cell.colour = ""
			}
			cells = append(cells, cell)
		}
		t.row(widths, cells...)
		for _, line := range r.details {
			t.WriteString(strings.Repeat(" ", margin+gap) + t.paint(span{line, dim}) + "\n")
		}
	}
}

func (s sheet) markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "## fixarch %s\n\n**%s**\n", s.command, inertMarkdown(s.summary))
	list := func(items []string) {
		if len(items) > 0 {
			fmt.Fprintf(&out, "\n- %s\n", strings.Join(filter.Map(items, inertMarkdown), "\n- "))
		}
	}
	list(append(s.intro[:len(s.intro):len(s.intro)], s.notes...))
	for _, part := range s.sections {
		if part.title != "" {
			fmt.Fprintf(&out, "\n### %s\n", inertMarkdown(part.title))
		}
		for _, g := range part.tables {
			g.markdown(&out)
		}
		list(part.notes)
	}
	return out.String()
}

func (g grid) markdown(out *strings.Builder) {
	if len(g.rows) == 0 {
		return
	}
	used := g.used()
	header := filter.Map(used, func(column int) string { return g.header[column] })
	hasDetails := len(filter.Where(g.rows, func(r gridRow) bool { return len(r.details) > 0 })) > 0
	if hasDetails {
		header = append(header, "Details")
	}
	fmt.Fprintf(out, "\n| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, r := range g.rows {
		cells := filter.Map(used, func(column int) string {
			if r.cells[column].colour == code {
				return codeSpan(r.cells[column].text)
			}
			return inertMarkdown(r.cells[column].text)
		})
		if hasDetails {
			cells = append(cells, strings.Join(filter.Map(r.details, inertMarkdown), "<br>"))
		}
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
	}
}
