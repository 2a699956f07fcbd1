package document

// ErrTooManyValues is the error of a file past its MaxValues.
var ErrTooManyValues = &Error{Message: "its aliases and merge keys take it over the limit of 2000000 values, " +
	"or of two for each of its bytes: write them out, or split it"}

// MaxValues bounds the keys, scalars, lists and maps that a file stands for. What is written out always fits, since
// the listing of a large cluster has many millions. Only aliases and merge keys can make much of little.
func (f *File) MaxValues() int {
	if f.isPiece {
		return valuesPerByte * len(f.content) // so that the pieces together stay within the file's limit
	}
	return maxValues(f.content)
}

const valuesPerByte = 2

func maxValues(content string) int { return max(2_000_000, valuesPerByte*len(content)) }

// EstimateValues is never less than the number of values that the file has written out. It counts the marks that can
// bring one, so those in comments and quotes count too. It is for use before the parser, which has no limit of its
// own and takes some 200 bytes for a value that is written in two.
func (f *File) EstimateValues() int {
	values := 1
	content := f.content
	for i := range len(content) {
		// Some line breaks are beyond ASCII.
		beforeBlank := i+1 == len(content) || content[i+1] <= ' ' || content[i+1] > '~'
		switch mark := content[i]; {
		case mark == ',' || mark == '{', (mark == ':' || mark == '?') && beforeBlank:
			values += 2 // a key and its value
		case mark == '[' || mark == ':' || mark == '?', mark == '-' && beforeBlank:
			values++
		}
	}
	return values
}

// budget is how many more values a file may have.
type budget struct{ left int }

// spend reports whether there was enough.
func (b *budget) spend(values int) bool {
	b.left -= values
	return b.left >= 0
}

// Weight is the work of reading a node without what is under it, counted in values.
func (n *Node) Weight() int { return 1 + len(n.Value)/64 }

// checkExpanded refuses a tree that has too many values once every alias is followed.
func (n *Node) checkExpanded(limit int) error {
	if !n.fits(&budget{limit}) {
		return expandsPast(limit)
	}
	return nil
}

func expandsPast(limit int) error {
	return Errorf(0, "its values and aliases expand to more than the limit of %d values: split it", limit)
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
