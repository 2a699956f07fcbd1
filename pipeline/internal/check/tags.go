// Package check compares what a mirror serves with what images.yaml and the lock
// say: its tags, its content and its signatures. It only reads.
package check

import (
	"cmp"
	"fmt"
	"path"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// Tags finds the tags that are missing, or not where the lock says. wanted is what
// the config would put in the lock, and hasLock is false if the lock is empty.
func Tags(tags []resolve.Tag, wanted lock.Entry, hasLock bool) (s stage.Summary) {
	found := func(code finding.Code, next, format string, args ...any) {
		f := finding.New(code, "", "", fmt.Sprintf(format, args...))
		f.Next = cmp.Or(next, f.Next)
		s.Findings = append(s.Findings, f)
	}
	for _, tag := range tags {
		switch entry := tag.Locked; {
		case tag.Current == "":
			found(finding.MissingTag, "", "%s does not exist", tag.Ref)
		case !tag.InLock() && hasLock:
			s.RunNotes = append(s.RunNotes, tag.Name+" is not in the lock, so its digest is not checked.")
		case !tag.InLock():
		case entry.Behind && entry.Had(tag.Current):
			found(finding.MovedTag, "Run `fixarch publish`.",
				"%s has missed a move: it holds %s, and the lock says %s", tag.Ref, tag.Current, entry.Digest)
		case entry.Digest != tag.Current:
			found(finding.MovedTag, "", "%s holds %s, and the lock says %s", tag.Ref, tag.Current, entry.Digest)
		case entry.RolledBack():
			s.RunNotes = append(s.RunNotes, fmt.Sprintf("%s is rolled back from %s.", tag.Name, entry.Latest().Digest))
		case !tag.Overwrite && path.Base(entry.Source) != path.Base(wanted.Source):
			s.RunNotes = append(s.RunNotes, fmt.Sprintf(
				"%s stays as it was published from %s, because overwrite is false.", tag.Name, entry.Source))
		case path.Base(entry.Source) != path.Base(wanted.Source): // a path's prefix may differ across an air gap
			found(finding.MovedTag, "Run `fixarch publish`.",
				"%s was published from %s, and images.yaml now names %s", tag.Ref, entry.Source, wanted.Source)
		case !wanted.HasSettings(entry.Settings):
			s.RunNotes = append(s.RunNotes, "The settings have changed since the lock was written.")
		}
		s.Digest = cmp.Or(s.Digest, tag.Current)
	}
	return s
}
