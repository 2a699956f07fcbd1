package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

// dockerHub counts each manifest that it serves.
const dockerHub = "docker.io"

// loaded is what LoadSource gives.
type loaded struct {
	root  *image.Node
	notes []string
	err   error
}

// ReadAhead starts to read the manifests of an image that the mirror and the lock do not know, since any publish needs
// them, and returns at once. It leaves a source whose signature must be checked first, or whose host counts them.
func (i Image) ReadAhead(ctx context.Context) Image {
	isKnown := slices.ContainsFunc(i.Tags, func(t Tag) bool { return t.Current != "" || t.InLock() })
	isCounted := slices.ContainsFunc(i.Parts, func(p Part) bool { return p.Ref.Host == dockerHub })
	if isKnown || isCounted || i.Image.Verify != nil {
		return i
	}
	result := make(chan loaded, 1)
	go func() {
		defer close(result)
		root, notes, err := i.loadSource(ctx)
		if err == nil {
			prefetchWanted(ctx, root, diagnose.PolicyOf(i.Target))
		}
		result <- loaded{root, notes, err}
	}()
	reading := i
	reading.ahead = result
	return reading
}

func prefetchWanted(ctx context.Context, root *image.Node, policy diagnose.Policy) {
	leaves := image.Images(root)
	for _, leaf := range leaves[:min(len(leaves), image.AtOnce)] {
		if policy.TakesFromSource(leaf.Platform().Respelled()) {
			leaf.Prefetch(ctx)
		}
	}
}

// LoadSource reads the source's root manifest, or makes an index of its platform-tags.
// It gives nil if there is no source to read.
func (i Image) LoadSource(ctx context.Context) (root *image.Node, notes []string, err error) {
	if i.ahead != nil {
		if early, isFirst := <-i.ahead; isFirst {
			return early.root, early.notes, early.err
		}
	}
	return i.loadSource(ctx)
}

func (i Image) loadSource(ctx context.Context) (root *image.Node, notes []string, err error) {
	parts := i.Present()
	roots, err := sched.Map(parts, func(p Part) (*image.Node, error) {
		root, err := image.Load(ctx, i.readerOf(p), p.Digest.String())
		// Nothing has asked about a pinned digest yet. An index that came is there, whatever is missing under it.
		if p.Ref.Digest != "" && root.Kind != image.Index && errors.Is(err, store.ErrNotFound) {
			err = doesNotExist(err, "name and digest")
		}
		return root, err
	})
	if len(parts) == 0 || fault.IsUnusable(err) && i.Image.Strategy == config.Rebuild {
		return nil, nil, nil
	}
	if err != nil || len(i.Image.PlatformTags) == 0 {
		return roots[0], nil, err
	}
	var images, attestations []*image.Node
	for at, p := range parts {
		picked, err := pickWithAttestations(ctx, roots[at], p.Platform)
		if err != nil {
			return nil, nil, err
		}
		for _, n := range picked {
			if n.Attests() == "" {
				images = append(images, n)
			} else {
				attestations = append(attestations, n)
			}
		}
	}
	for _, p := range i.Parts {
		if p.Digest == "" {
			notes = append(notes,
				fmt.Sprintf("The tag %s, which platform-tags names for %s, does not exist.", p.Ref.Tag, p.Platform))
		}
	}
	// Clients take the first entry that matches, so attestations go last.
	root, err = assemble.NewIndex(slices.Concat(images, attestations))
	return root, notes, err
}

// readerOf prefers the mirror where that is likely to hold the image. For a new image the questions would only
// cost time, except that Docker Hub counts each manifest that it serves.
func (i Image) readerOf(p Part) store.Reader {
	if p.Ref.Host == "" || p.InPlace != "" || len(i.Tags) == 0 || i.Tags[0].Ref.Host == dockerHub {
		return p.From
	}
	at := slices.IndexFunc(i.Tags, func(t Tag) bool { return t.Current != "" })
	if at < 0 && !i.Tags[0].InLock() && p.Ref.Host != dockerHub {
		return p.From
	}
	return i.prefer(i.Tags[max(at, 0)].Reader, p.From)
}

// pickWithAttestations takes one platform from what a per-platform tag holds.
func pickWithAttestations(ctx context.Context, root *image.Node, platform platforms.Platform) ([]*image.Node, error) {
	images := image.Images(root)
	if len(images) > 1 {
		images = filter.Where(images, func(n *image.Node) bool { return n.Platform().Is(platform) })
	}
	var picked []*image.Node
	for _, n := range images {
		if err := n.Read(ctx); errors.Is(err, store.ErrNotFound) {
			continue // the platform is then missing
		} else if err != nil {
			return nil, err
		}
		platform.OSVersion = n.Platform().OSVersion
		picked = append(picked, n.WithPlatform(platform))
		for _, attestation := range root.Leaves() {
			if attestation.Attests() != n.Digest {
				continue
			}
			if err := attestation.Read(ctx); err != nil {
				return nil, err
			}
			picked = append(picked, attestation)
		}
	}
	return picked, nil
}

// Mirrored is what an image's tags hold now, where that is not the source itself.
type Mirrored struct {
	Trees []*image.Node
	// Served are the platforms that a tag would lose by moving to an index without them.
	Served []platforms.Platform
}

// LoadMirrored reads the tags' root manifests.
func (i Image) LoadMirrored(ctx context.Context) (mirrored Mirrored, err error) {
	seen := map[digest.Digest]bool{"": true, i.Entry.SourceDigest: true}
	for _, tag := range i.Tags {
		if seen[tag.Current] {
			continue
		}
		seen[tag.Current] = true
		tree, err := image.Load(ctx, tag.Reader, tag.Current.String())
		if fault.IsUnusable(err) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
			continue // it serves nothing, and is replaced
		}
		if err != nil {
			return mirrored, err
		}
		mirrored.Trees = append(mirrored.Trees, tree)
		for _, leaf := range image.Images(tree) {
			if leaf.EntryPlatform() != nil && tag.Movable() {
				mirrored.Served = append(mirrored.Served, *leaf.EntryPlatform())
			}
		}
	}
	return mirrored, nil
}
