package resolve

import (
	"regexp"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
)

// HistoryTag names the tag that holds one of a tag's earlier digests. It starts
// with a word, so that nothing which picks the highest version takes it for one.
func HistoryTag(tag string, d digest.Digest) string {
	const room = 128 - len("history--") - 12
	return "history-" + tag[:min(len(tag), room)] + "-" + d.Encoded()[:12]
}

var historyTag = regexp.MustCompile(`^history-.+-[0-9a-f]{12}$`)

// Serving is the tag as it is signed while it holds an entry's digest, which may come from an earlier source.
func (t Tag) Serving(entry lock.Entry, source config.Reference) Tag {
	if source.Host != "" && source.Host != t.Mirror.Host {
		source.Repository, _ = config.SplitName(entry.Source)
	}
	_, source.Tag = config.SplitName(entry.Source)
	t.Source = source
	return t
}

// History is the tag that holds one of the name's earlier digests. It keeps
// the Name, since that is what pods ask for and what is signed.
func (t Tag) History(earlier lock.Entry, source config.Reference) Tag {
	t = t.Serving(earlier, source)
	t.Ref.Tag = HistoryTag(t.Ref.Tag, earlier.Digest)
	t.Current, t.Locked, t.Overwrite = "", lock.Entry{}, true
	return t
}
