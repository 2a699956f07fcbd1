package check

import (
	"context"
	"errors"
	"fmt"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Originals checks that upstream's own digests are whole, where the lock has them. They are neither judged nor signed.
func (c Content) Originals(ctx context.Context, tags []resolve.Tag) (sum stage.Summary, err error) {
	for _, tag := range tags {
		s, err := c.checkOriginals(ctx, tag)
		sum = stage.Join(sum, s)
		if err != nil {
			return sum, err
		}
	}
	return sum, nil
}

func (c Content) checkOriginals(ctx context.Context, name resolve.Tag) (sum stage.Summary, err error) {
	if left := name.Locked.LeftOriginal; left != "" && !c.Config.Imported {
		sum.RunNotes = []string{LeftOriginalNote(name.Name)}
	}
	if name.Locked.OriginalDigest() != "" && name.Current == name.Locked.Digest {
		original := resolve.OriginalOf(name.Locked)
		original.ForeignLayers = name.HasForeignLayers(c.Config)
		sum.Findings, err = c.checkOriginal(ctx, name.Original(), original)
	}
	if err != nil || c.Config.Imported && name.Locked.Behind { // only an import writes the history's tags
		return sum, err
	}
	c.Signatures = Signatures{}
	for _, earlier := range name.Locked.KeptWithOriginals() {
		original := resolve.OriginalOf(earlier)
		s, err := c.checkEarlier(ctx, name.Original().History(original, c.Target.Source), original)
		sum = stage.Join(sum, s)
		if err != nil {
			return sum, err
		}
	}
	return sum, nil
}

// LeftOriginalNote tells of a tag that no longer has the original of what its name holds.
func LeftOriginalNote(name string) string {
	return fmt.Sprintf("%s has no original now. The tag of its earlier one stays until `fixarch prune --yes`.", name)
}

func (c Content) checkOriginal(ctx context.Context, tag resolve.Tag, entry lock.Entry) ([]finding.Finding, error) {
	fault := func(code finding.Code, format string, args ...any) []finding.Finding {
		f := finding.New(code, "", "", fmt.Sprintf(format, args...))
		f.Next = "Run `fixarch publish --recheck`."
		return []finding.Finding{f}
	}
	switch current, err := store.Lookup(ctx, tag.Reader, tag.Ref.Tag); {
	case err != nil:
		return nil, err
	case current == "":
		return fault(finding.MissingTag, "%s does not exist", tag.Ref), nil
	case current != entry.Digest:
		return fault(finding.MovedTag, "%s holds %s, and the lock says %s", tag.Ref, current, entry.Digest), nil
	}
	root, err := image.Load(ctx, tag.Reader, entry.Digest.String())
	if err == nil {
		_, err = inspect.Whole(ctx, c.Fetcher, root.WithForeignLayers(entry.ForeignLayers))
	}
	if errors.Is(err, store.ErrNotFound) {
		return fault(finding.MissingContent, "under %s, %v", tag.Ref.Tag, err), nil
	}
	return nil, err
}
