package document

import "fmt"

// ErrTooManyValues is for a file past its MaxValues.
var ErrTooManyValues = &Error{Message: "its aliases and merge keys take it over the limit of 2000000 values, " +
	"or of two for each of its bytes: write them out, or split it"}

// MaxValues bounds the keys, scalars, lists and maps that a file stands for. What is written out always fits, since
// the listing of a large cluster has many millions. Only aliases and merge keys can make much of little.
func (f *File) MaxValues() int { return maxValues(f.Text) }

func maxValues(text string) int { return max(2_000_000, 2*len(text)) }

// budget is how many more values a file may have.
type budget struct{ left int }

// spend reports whether there was enough.
func (b *budget) spend(values int) bool {
	b.left -= values
	return b.left >= 0
}

// Weight is the work of reading a node without what is under it, counted in values.
func (n *Node) Weight() int { return 1 + len(n.Value)/64 }

// CheckExpanded is for a reader that follows every alias: it refuses a tree that then has too many values.
func (n *Node) CheckExpanded(limit int) error {
	if !n.fits(&budget{limit}) {
		message := fmt.Sprintf("with its aliases expanded, it is over the limit of %d values: split it", limit)
		return &Error{Message: message}
	}
	return nil
}

func (n *Node) fits(b *budget) bool {
	for _, item := range n.Items {
		if !item.fits(b) {
			return false
		}
	}
	for _, pair := range n.Pairs {
		if !pair.Key.fits(b) || !pair.Value.fits(b) {
			return false
		}
	}
	return b.spend(n.Weight())
}
