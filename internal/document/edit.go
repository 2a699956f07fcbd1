package document

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
)

// Edit replaces an excerpt. The new text must need no escape in any style of scalar, as is true of image references.
type Edit struct {
	Excerpt
	New string
}

// Apply gives the file as it was saved, but for the edits.
func (f *File) Apply(edits []Edit) ([]byte, error) {
	type change struct {
		span
		edit Edit
	}
	changes := filter.Map(edits, func(edit Edit) change { return change{edit.inFile(), edit} })
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	var previous change
	for i, c := range changes {
		switch {
		case i > 0 && c.span == previous.span && c.edit.New == previous.edit.New:
			continue
		case i > 0 && (c.from < previous.to || c.span == previous.span):
			return nil, Errorf(c.edit.Line(),
				"%q would have to become both %q and %q: write the value out for each alias or image that shares it",
				c.edit.Text(), previous.edit.New, c.edit.New)
		case c.edit.New == c.edit.Text():
			out.WriteString(f.content[previous.to:c.to])
		default:
			out.WriteString(f.content[previous.to:c.from] + c.edit.spelling())
		}
		previous = c
	}
	out.WriteString(f.content[previous.to:])
	return text.EncodeLike(f.data, []byte(out.String())), nil
}

// spelling is the new text, with quotes where a bare value would be read as something else, as the tag 1.10 would.
func (e Edit) spelling() string {
	if !e.Node.IsBare() || e.Excerpt != e.Node.Whole() {
		return e.New
	}
	var parsed yaml.Node
	err := yaml.Unmarshal([]byte(e.New), &parsed)
	if e.Node.isString && err == nil && len(parsed.Content) == 1 && parsed.Content[0].Tag == "!!str" {
		return e.New
	}
	quote := `"`
	for outer := e.Node.source.outer; outer != nil; outer = outer.source.outer {
		if outer.style&yaml.DoubleQuotedStyle != 0 {
			quote = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(quote)
		}
	}
	return quote + e.New + quote
}
