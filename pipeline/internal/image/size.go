package image

import (
	"sync"
	"sync/atomic"

	"github.com/fixarch/fixarch/internal/limits"
)

// treeSize adds up the manifests and configs that have been read under one root. A nil treeSize counts nothing.
type treeSize struct{ bytes atomic.Int64 }

func (t *treeSize) add(bytes int64) error {
	if t == nil {
		return nil
	}
	return limits.Check("the size in bytes of an image's manifests and configs together",
		t.bytes.Add(max(0, bytes)), limits.TreeBytes)
}

// CheckSize fails if reading the node's tree has passed its limit. Which entries were refused depends on
// timing, so this is the error to report.
func (n *Node) CheckSize() error { return n.size.add(0) }

// largeDocument is far more than builders write.
const largeDocument = 100 << 10

// parsingLarge keeps the garbage of parsing to that of one large document.
var parsingLarge sync.Mutex

// beginParsing refuses JSON that would take many times its size in memory.
func beginParsing(raw []byte) (end func(), err error) {
	if len(raw) < largeDocument {
		return func() {}, nil
	}
	err = limits.Check("the number of values in a manifest or config", countValues(raw), limits.DocumentValues)
	if err != nil {
		return nil, err
	}
	parsingLarge.Lock()
	return parsingLarge.Unlock, nil
}

// countValues counts the commas outside strings.
func countValues(raw []byte) (values int) {
	inString := false
	for i := 0; i < len(raw); i++ {
		switch c := raw[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && c == ',':
			values++
		}
	}
	return values
}
