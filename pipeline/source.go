package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
	"github.com/fixarch/fixarch/platforms"
)

// part is a reference that an image is made from: its source, or one of its platform-tags.
type part struct {
	// platform is zero for a whole source.
	platform platforms.Platform
	ref      config.Reference
	from     store.Reader
	// digest is "" if it does not exist.
	digest digest.Digest
	// own is the mirror's name that it is, in a repair in place.
	own *name
}

// listParts gives none if the source has nothing to add to a rebuild.
func (j *job) listParts() error {
	policy, wanted := j.policy(), j.Image.Platforms
	if len(wanted.Required) > 0 && !wanted.Others && len(where(wanted.Required, policy.Replaces)) == len(wanted.Required) &&
		!slices.ContainsFunc(j.names, func(n *name) bool { return n.ref == j.Source }) {
		return nil
	}
	if len(j.Image.PlatformTags) == 0 {
		j.parts = []*part{{ref: j.Source}}
	}
	for _, tag := range j.Image.PlatformTags {
		ref, err := tag.Source(j.Source)
		if err != nil {
			return refusal{err}
		}
		if policy.Wants(tag.Platform) {
			j.parts = append(j.parts, &part{platform: tag.Platform, ref: j.absolute(ref)})
		}
	}
	for _, p := range j.parts {
		tagged := p.ref
		tagged.Digest, p.from = "", j.pool.Source(p.ref)
		if at := slices.IndexFunc(j.names, func(n *name) bool { return n.ref == tagged }); at >= 0 {
			p.own, p.from = j.names[at], j.pool.Reader(p.ref)
		}
	}
	return nil
}

// resolve finds the digests of the source and of the mirror's tags.
func (j *job) resolve(ctx context.Context) error {
	if err := j.listParts(); err != nil {
		return err
	}
	var absent []error
	err := together.All(
		func() (err error) {
			absent, err = j.resolveParts(ctx)
			return err
		},
		func() error { return j.lookUpNames(ctx) },
	)
	if err != nil {
		return err
	}
	for i, p := range j.parts {
		if p.own != nil && !j.Locked && p.ref.Digest == "" {
			if p.digest, err = j.original(ctx, p); err != nil {
				return err
			}
			absent[i] = fmt.Errorf("%s: %w", p.ref, store.ErrNotFound)
		}
		if p.platform == (platforms.Platform{}) {
			j.result.SourceDigest = p.digest
		}
	}
	if len(j.parts) > 0 && len(j.present()) == 0 && j.Image.Strategy != config.Rebuild {
		return fmt.Errorf("%w; check the source's name and tag", cmp.Or(append(absent, store.ErrNotFound)...))
	}
	return nil
}

func (j *job) resolveParts(ctx context.Context) (absent []error, err error) {
	absent = make([]error, len(j.parts))
	return absent, together.Each(j.parts, func(i int, p *part) (err error) {
		switch {
		case j.Locked:
			entry := j.lock.Names[j.names[0].text]
			p.digest = cmp.Or(entry.Parts[p.platform.String()], entry.SourceDigest)
		case p.ref.Digest != "":
			p.digest = p.ref.Digest
		case p.own == nil:
			p.digest, err = p.from.Resolve(ctx, p.ref.Tag)
		}
		// Registries refuse to say whether a repository exists, and a rebuild needs none.
		if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied) && j.Image.Strategy == config.Rebuild {
			absent[i], err = err, nil
		}
		return err
	})
}

func (j *job) present() []*part { return where(j.parts, func(p *part) bool { return p.digest != "" }) }

// checkSource comes before any of the source is read.
func (j *job) checkSource(ctx context.Context) error {
	trust := j.Image.Verify
	if trust == nil {
		return nil
	}
	j.step("checking the source's signature")
	for _, p := range j.present() {
		signed, err := j.finder.Signed(ctx, p.from, p.digest, j.trusted[*trust], nil)
		if err != nil {
			return err
		}
		if !signed {
			j.found(finding.UntrustedSource, p.platform.String(), "%s has no valid signature by %s for its digest %s",
				j.portable(p.ref), cmp.Or(trust.Identity, "the key "+j.portablePath(trust.Key)), p.digest)
			return errFaulty
		}
	}
	return nil
}

// loadSource gives nil if there is no source to read.
func (j *job) loadSource(ctx context.Context) (*image.Node, error) {
	parts := j.present()
	roots := make([]*image.Node, len(parts))
	err := together.Each(parts, func(i int, p *part) (err error) {
		roots[i], err = image.Load(ctx, p.from, p.digest.String())
		return err
	})
	if _, unreadable := formatFault(err); len(parts) == 0 || unreadable && j.Image.Strategy == config.Rebuild {
		return nil, nil
	}
	if err != nil || len(j.Image.PlatformTags) == 0 {
		return roots[0], err
	}
	var children []*image.Node
	for i, p := range parts {
		picked, err := unwrap(ctx, roots[i], p.platform)
		if err != nil {
			return nil, err
		}
		children = append(children, picked...)
	}
	for _, p := range j.parts {
		if p.digest == "" {
			j.remember(fmt.Sprintf("The tag %s, which platform-tags names for %s, does not exist.", p.ref.Tag, p.platform))
		}
	}
	// Clients take the first entry that matches, so attestations go last.
	slices.SortStableFunc(children, func(a, b *image.Node) int { return cmp.Compare(min(len(a.Attests()), 1), min(len(b.Attests()), 1)) })
	return assemble.NewList(children)
}

// unwrap takes one platform, and its attestations, from what a per-platform tag holds.
func unwrap(ctx context.Context, root *image.Node, platform platforms.Platform) ([]*image.Node, error) {
	images := imagesOf(root)
	if len(images) > 1 {
		images = where(images, func(n *image.Node) bool { return n.Platform().Is(platform) })
	}
	var picked []*image.Node
	for _, n := range images {
		if err := n.Read(ctx); errors.Is(err, store.ErrNotFound) {
			continue // the platform is then missing
		} else if err != nil {
			return nil, err
		}
		label := platform
		label.OSVersion = n.Platform().OSVersion
		picked = append(picked, n.Labelled(label))
		for _, attestation := range where(root.Leaves(), func(a *image.Node) bool { return a.Attests() == n.Digest }) {
			if err := attestation.Read(ctx); err != nil {
				return nil, err
			}
			picked = append(picked, attestation)
		}
	}
	return picked, nil
}

// imagesOf lists a tree's leaves without its attestations.
func imagesOf(root *image.Node) []*image.Node {
	if root == nil {
		return nil
	}
	return slices.DeleteFunc(root.Leaves(), (*image.Node).IsAttestation)
}
