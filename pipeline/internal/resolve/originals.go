package resolve

import (
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Original is the tag that holds upstream's own digest beside the name, as a name of its own.
func (t Tag) Original() Tag {
	t.Name = config.OriginalName(t.Name)
	_, t.Ref.Tag = config.SplitName(t.Name)
	t.Current, t.Locked, t.Overwrite = "", lock.Entry{}, true
	return t
}

// OriginalOf is an entry's original, as if it had been published as it is.
func OriginalOf(entry lock.Entry) lock.Entry {
	return lock.Entry{Source: entry.Source, Digest: entry.OriginalDigest(), ForeignLayers: entry.ForeignLayers}
}
