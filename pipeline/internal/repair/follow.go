package repair

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/recipes"
)

// loadSource reads the source anew, since other platforms are at work on the nodes that were inspected.
func (r Repairer) loadSource(ctx context.Context, pin digest.Digest) (*image.Node, error) {
	if len(r.Image.Parts) > 0 {
		root, _, err := r.Image.LoadSource(ctx)
		return root, err
	}
	// Every platform is rebuilt, so the source has not been looked at.
	source := r.Image.Source
	source.Digest = cmp.Or(source.Digest, pin)
	return image.Load(ctx, r.Settings.Network.Source(source), store.Ref(source))
}

// parseBase reads the name of a base. It is not ok for one that is pinned by digest, or in no registry.
func parseBase(name string) (ref config.Reference, ok bool) {
	ref, err := config.ParseReference(name)
	ref.Tag = cmp.Or(ref.Tag, "latest")
	return ref, err == nil && ref.Host != "" && ref.Digest == ""
}

// sourcePins holds the source's tags, as a Dockerfile would name them, to the digests that this run publishes.
func (r Repairer) sourcePins() map[string]digest.Digest {
	pins := map[string]digest.Digest{}
	parts := append(r.Image.Present(), resolve.Part{Ref: r.Image.Source, Digest: r.Image.Source.Digest})
	for _, part := range parts {
		if ref := part.Ref; ref.Host != "" && ref.Tag != "" && part.Digest != "" {
			ref.Digest = ""
			pins[ref.String()] = part.Digest
		}
	}
	return pins
}

// isSourceByAnotherName reports whether a base is another tag of the source, or its tag at a proxy or in a copy.
func (r Repairer) isSourceByAnotherName(base config.Reference) bool {
	source := r.Image.Source
	isOwn := slices.ContainsFunc(r.Image.Tags, func(tag resolve.Tag) bool { return tag.Ref == base })
	return !isOwn && (base.Host == source.Host && base.Repository == source.Repository ||
		base.Tag == source.Tag && path.Base(base.Repository) == path.Base(source.Repository))
}

// follow gives the digest that a base must have now, or "" where the builder has to find out. Bases stay where
// they are until --refresh, except those that are the source itself. Were they to stay, one tag would serve the new
// release on some platforms and the old one on others.
func (r Repairer) follow(ctx context.Context, name string, was digest.Digest) (digest.Digest, error) {
	if name == build.SourceContext {
		switch {
		case r.Image.Entry.SourceDigest != "":
			return r.Image.Entry.SourceDigest, nil
		case len(r.Image.Parts) == 0 && r.Settings.Locked:
			return was, nil
		}
		root, err := r.loadSource(ctx, "")
		if root == nil || err != nil {
			return "", err
		}
		return root.Digest, nil
	}
	base, ok := parseBase(name)
	if pin, isSource := r.sourcePins()[base.String()]; ok && isSource {
		return pin, nil
	}
	if !ok || r.Settings.Locked || !r.isSourceByAnotherName(base) {
		return was, nil
	}
	now, err := r.Settings.Network.Source(base).Resolve(ctx, base.Tag)
	if err == nil {
		return now, nil
	}
	// It may be that only the builder can reach it. Then it moves when the source does.
	locked, entry := r.Image.Tags[0].Locked, r.Image.Entry
	if locked.SourceDigest == entry.SourceDigest && maps.Equal(locked.Parts, entry.Parts) {
		return was, context.Cause(ctx)
	}
	return "", context.Cause(ctx)
}

// followAll gives the pins for a build on these bases. They equal the bases if the source has not moved.
func (r Repairer) followAll(ctx context.Context, bases map[string]digest.Digest) (map[string]digest.Digest, error) {
	pins := map[string]digest.Digest{}
	for name, was := range bases {
		now, err := r.follow(ctx, name, was)
		if err != nil {
			return nil, err
		}
		if now != "" {
			pins[name] = now
		}
	}
	return pins, nil
}

func (r Repairer) onCurrentSource(ctx context.Context, bases map[string]digest.Digest) (bool, error) {
	pins, err := r.followAll(ctx, bases)
	return maps.Equal(pins, bases), err
}

// pin holds a build to its earlier bases, and to the current source.
func (r Repairer) pin(ctx context.Context, planned *recipes.Build, earlier map[string]digest.Digest) (err error) {
	if planned.Pins, err = r.followAll(ctx, earlier); err != nil {
		return err
	}
	sourcePins := r.sourcePins()
	maps.Copy(planned.Pins, sourcePins)
	for _, name := range planned.Images {
		if base, ok := parseBase(name); ok && sourcePins[base.String()] != "" {
			planned.Pins[name] = sourcePins[base.String()]
		}
	}
	return nil
}

// markPinned adds the digest to the name of the source where the Dockerfile has overruled our pin with one of its own,
// so that later runs do not build again in vain.
func (r Repairer) markPinned(bases, pins map[string]digest.Digest) map[string]digest.Digest {
	marked := map[string]digest.Digest{}
	for name, used := range bases {
		base, ok := parseBase(name)
		followed := ok && (r.sourcePins()[base.String()] != "" || r.isSourceByAnotherName(base))
		if followed && pins[name] != "" && pins[name] != used {
			name += "@" + used.String()
		}
		marked[name] = used
	}
	return marked
}

// pinnedNotes reports a Dockerfile that holds the source's own tag at another digest.
func (r Repairer) pinnedNotes(p Platform) (notes []string) {
	for _, name := range slices.Sorted(maps.Keys(p.Record.Bases)) {
		tagged, _, _ := strings.Cut(name, "@")
		if now := r.sourcePins()[tagged]; now != "" && now != p.Record.Bases[name] {
			notes = append(notes, fmt.Sprintf("The rebuilt %s does not follow the source, because its recipe names %s.",
				p.Platform, name))
		}
	}
	return notes
}
