package resolve

import (
	"regexp"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
)

const (
	hexLength = 12
	// historyRoom is how much of a tag fits in a history tag.
	historyRoom = 128 - len("history--") - hexLength
)

var historyTag = regexp.MustCompile(`^history-.+-[0-9a-f]{12}$`)

// HistoryTag names the tag that holds one of a tag's earlier digests. It starts with a word, so that nothing which
// picks the highest version takes it for one. A tag that does not fit ends in a hash of itself.
func HistoryTag(tag string, d digest.Digest) string {
	if len(tag) > historyRoom {
		hash := "-" + digest.FromString(tag).Encoded()[:hexLength]
		tag = tag[:historyRoom-len(hash)] + hash
	}
	return "history-" + tag + "-" + d.Encoded()[:hexLength]
}

// FormerHistoryTag is the tag that earlier releases wrote in place of HistoryTag, or "" if that is the same. They only
// cut a long tag, so several names may share it. It is never written, and keeps its digest where it exists.
func FormerHistoryTag(tag string, d digest.Digest) string {
	if len(tag) <= historyRoom {
		return ""
	}
	return HistoryTag(tag[:historyRoom], d)
}

// History is the tag that holds one of the name's earlier digests. It keeps
// the Name, since that is what pods ask for and what is signed.
func (t Tag) History(earlier lock.Entry, source config.Reference) Tag {
	t = t.Serving(earlier, source)
	t.Ref.Tag = HistoryTag(t.Ref.Tag, earlier.Digest)
	t.Current, t.Locked, t.Overwrite = "", lock.Entry{}, true
	return t
}
