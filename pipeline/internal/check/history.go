package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// History checks that the tags' earlier digests are whole and signed. It does not judge them again.
func (c Content) History(ctx context.Context, tags []resolve.Tag) (sum stage.Summary, err error) {
	for _, tag := range tags {
		if c.Config.Imported && tag.Locked.Behind { // only an import writes the history's tags
			continue
		}
		for _, earlier := range tag.Locked.Kept() {
			s, err := c.checkEarlier(ctx, tag.History(earlier, c.Target.Source), earlier)
			sum = stage.Join(sum, s)
			if err != nil {
				return sum, err
			}
		}
	}
	return sum, nil
}

func (c Content) checkEarlier(ctx context.Context, tag resolve.Tag, earlier lock.Entry) (s stage.Summary, err error) {
	d := earlier.Digest
	var current digest.Digest
	switch tag.Ref.Tag, current, err = lookUpEarlier(ctx, tag.Reader, tag.Name, d); {
	case err != nil:
		return s, err
	case current == "":
		return c.missingEarlier(ctx, tag, d), nil
	case current != d:
		message := fmt.Sprintf("%s holds %s, and the lock says %s", tag.Ref, current, d)
		return stage.Of(finding.New(finding.MovedTag, "", "", message)), nil
	}
	s.Findings, err = c.checkKept(ctx, tag, earlier)
	if errors.Is(err, store.ErrNotFound) {
		lost := Lost(err)
		lost.Next += " If that finds no copy, delete the tag."
		s.Findings, err = []finding.Finding{lost}, nil
	}
	for i, f := range s.Findings {
		s.Findings[i].Platform = ""
		s.Findings[i].Message = fmt.Sprintf("under %s, %s", tag.Ref.Tag, f.Message)
	}
	return s, err
}

// lookUpEarlier gives the history tag for one of a name's digests, and what that holds.
func lookUpEarlier(
	ctx context.Context, from store.Reader, name string, d digest.Digest,
) (tag string, current digest.Digest, err error) {
	_, own := config.SplitName(name)
	tag, former := resolve.HistoryTag(own, d), resolve.FormerHistoryTag(own, d)
	if current, err = store.Lookup(ctx, from, tag); err != nil || current != "" || former == "" {
		return tag, current, err
	}
	if current, err = store.Lookup(ctx, from, former); current == "" {
		return tag, "", err
	}
	return former, current, nil
}

// missingEarlier is a fault only if another mirror has the tag, since one lock may also serve mirrors of other configs,
// each with a history of its own.
func (c Content) missingEarlier(ctx context.Context, tag resolve.Tag, d digest.Digest) stage.Summary {
	for _, other := range c.Mirrors {
		ref := other.Address.At(tag.Name)
		// A mirror that cannot be read fails its own check.
		_, held, _ := lookUpEarlier(ctx, other.Open(ref), tag.Name, d)
		if held == d && !c.mayBeRefused(ctx, other.Open(ref), d) {
			message := fmt.Sprintf("%s does not exist, and keeps %s on another of the mirrors", tag.Ref, d)
			missing := finding.New(finding.MissingTag, "", "", message)
			missing.Next = "Run `fixarch publish --recheck`."
			return stage.Of(missing)
		}
	}
	note := fmt.Sprintf("The lock's history has %s, and the mirror has no %s to keep it.", d, tag.Ref)
	return stage.Summary{RunNotes: []string{note}}
}

// mayBeRefused reports whether an earlier digest still has the attestations that the image now goes without, because
// some mirror does not take them.
func (c Content) mayBeRefused(ctx context.Context, from store.Reader, d digest.Digest) bool {
	if c.Config.KeepsAttestations(c.Target.Image) {
		return false
	}
	root, err := image.Load(ctx, from, d.String())
	return err == nil && slices.ContainsFunc(root.Leaves(), (*image.Node).IsAttestation)
}

func (c Content) checkKept(ctx context.Context, tag resolve.Tag, kept lock.Entry) ([]finding.Finding, error) {
	root, err := image.Load(ctx, tag.Reader, kept.Digest.String())
	if err != nil {
		return nil, err
	}
	root = root.WithForeignLayers(kept.ForeignLayers)
	if _, err := inspect.Whole(ctx, c.Fetcher, root); err != nil {
		return nil, err
	}
	return c.Signatures.Missing(ctx, tag.Source, []resolve.Tag{tag}, root)
}

// Lost is the finding for content that a mirror no longer has.
func Lost(notFound error) finding.Finding {
	gone := finding.New(finding.MissingContent, "", "", notFound.Error())
	gone.Next = "Run `fixarch publish --recheck`."
	return gone
}
