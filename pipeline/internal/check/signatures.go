package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Signatures checks that a mirror is signed as images.yaml says. Without verifiers, it finds nothing wrong.
type Signatures struct {
	Finder *attach.Finder
	// Signing is nil for a mirror that is not signed.
	Signing   *config.Signing
	Verifiers []attach.Verifier
	// Thorough also looks for the signatures' own blobs.
	Thorough bool
}

func (s Signatures) requirement(source config.Reference, tags []resolve.Tag) attach.Requirement {
	return attach.Requirement{
		Formats: plan.Formats(s.Signing), Verifiers: s.Verifiers,
		Identities: plan.Identities(s.Signing, source, tags), Thorough: s.Thorough,
	}
}

// Cover reports whether one digest is signed for all of the tags.
func (s Signatures) Cover(
	ctx context.Context, source config.Reference, tags []resolve.Tag, subject digest.Digest,
) (bool, error) {
	if len(s.Verifiers) == 0 {
		return true, nil
	}
	gaps, err := sched.Map(resolve.ByRepository(tags), func(group []resolve.Tag) ([]string, error) {
		return s.Finder.Lacks(ctx, group[0].Reader, subject, s.requirement(source, group))
	})
	return len(slices.Concat(gaps...)) == 0, err
}

// Missing finds the signatures that a tree lacks, for tags that hold it in one repository.
func (s Signatures) Missing(
	ctx context.Context, source config.Reference, tags []resolve.Tag, root *image.Node,
) (findings []finding.Finding, err error) {
	if len(s.Verifiers) == 0 {
		return nil, nil
	}
	nodes := slices.Collect(root.All())
	gaps, err := sched.Map(nodes, func(n *image.Node) ([]string, error) {
		return s.Finder.Lacks(ctx, n.From, n.KnownDigest(), s.requirement(source, tags))
	})
	for i, n := range nodes {
		platform := n.Platform().String()
		if n.IsAttestation() {
			platform = ""
		}
		for _, gap := range gaps[i] {
			message := fmt.Sprintf("%s@%s has %s", n.From.Name(), n.KnownDigest(), gap)
			findings = append(findings, finding.New(finding.MissingSignature, platform, "", message))
		}
	}
	return findings, err
}

// Vouch reports whether an image on the mirror may be taken for ours: on a signed mirror, if we signed it.
func (s Signatures) Vouch(ctx context.Context, n *image.Node) (bool, error) {
	for _, verifier := range s.Verifiers {
		if signed, err := s.Finder.Signed(ctx, n.From, n.Digest, verifier, nil); signed || err != nil {
			return signed, err
		}
	}
	return s.Signing == nil, nil
}
