package pipeline

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
	"github.com/fixarch/fixarch/platforms"
)

// This file is about repair in place, where a source is one of its own names.

const originalEnding = "-original"

var keptOriginal = regexp.MustCompile(originalEnding + `(-[0-9a-f]{12})?$`)

// original gives what the tag holds, unless that is an earlier repair: then it
// gives what that repair was made from.
func (j *job) original(ctx context.Context, p *part) (digest.Digest, error) {
	held := p.own.held
	if entry := j.lock.Names[p.own.text]; held != "" && entry.Digest == held {
		if from := cmp.Or(entry.Parts[p.platform.String()], entry.SourceDigest); from != "" {
			return from, nil
		}
	}
	kept, err := store.Lookup(ctx, p.own.reader, p.ref.Tag+originalEnding)
	if err != nil || kept == "" || held == "" || kept == held {
		return cmp.Or(held, kept), err
	}
	var trees [2][]*image.Node
	for i, d := range []digest.Digest{held, kept} {
		root, err := image.LoadAll(ctx, p.from, d.String())
		if trees[i] = imagesOf(root); err == nil {
			err = together.Each(trees[i], func(_ int, n *image.Node) error { return n.ReadConfig(ctx) })
		}
		if _, isFault := formatFault(err); isFault || errors.Is(err, store.ErrNotFound) {
			// An original with missing content cannot be compared, so only our label tells.
			if i == 1 && slices.ContainsFunc(trees[0], isRebuilt) {
				return kept, nil
			}
			return held, nil
		} else if err != nil {
			return "", err
		}
	}
	derived := where(trees[0], func(n *image.Node) bool { return j.derivesFrom(n, trees[1]) })
	// A list made of platform-tags has its other platforms from other tags.
	if len(derived) == len(trees[0]) || len(derived) > 0 && p.platform != (platforms.Platform{}) {
		return kept, nil
	}
	return held, nil
}

func (j *job) derivesFrom(n *image.Node, originals []*image.Node) bool {
	variables := j.envFor(n.Platform(), nil)
	return isRebuilt(n) || slices.ContainsFunc(originals, func(original *image.Node) bool {
		return n.Digest == original.Digest || n.Kind == image.Image && original.Kind == image.Image && assemble.SameButForMending(n, original, variables)
	})
}

// keepOriginal tags what a name holds before the name moves, so that no digest loses its last tag.
func (j *job) keepOriginal(ctx context.Context, p *part) error {
	n, original := p.own, p.own.ref.Tag+originalEnding
	hold := func(d digest.Digest, tag string) error {
		m, err := n.reader.Manifest(ctx, d.String())
		if err == nil {
			err = j.mover.Manifest(ctx, n.writer, tag, m)
		}
		if err == nil {
			j.note("%s is kept as %s.", d, tag)
		}
		return err
	}
	setAside := func(d digest.Digest) error { return hold(d, original+"-"+d.Encoded()[:12]) }
	if n.held != p.digest {
		if j.lock.Names[n.text].Digest == n.held {
			return nil
		}
		return setAside(n.held)
	}
	kept, err := store.Lookup(ctx, n.reader, original)
	if err == nil && kept != "" && kept != n.held {
		err = setAside(kept)
	}
	if err != nil || kept == n.held {
		return err
	}
	return hold(n.held, original)
}
