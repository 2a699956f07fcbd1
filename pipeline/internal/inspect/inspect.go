// Package inspect is the second stage. It reads an image's configs and layers into
// facts, and has diagnose judge them. It can write nowhere, but passes the bytes
// that it reads to a sink if it is given one.
package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/platforms"
)

// Inspector reads one image.
type Inspector struct {
	Fetcher  *blob.Fetcher
	Progress stage.Progress
	Policy   diagnose.Policy
	// Sinks says where a leaf's blobs go while they are read. It may be nil, and may give nil.
	Sinks func(leaf *image.Node) (layers, config blob.Sink)
	// UnderWay, if set, is called for each image once its layers have had their head start.
	UnderWay func()
	// OfMirror makes damaged content a finding, where a source's is a failure.
	OfMirror bool
	// SkipsAttestations is for a tree whose attestation entries are not published.
	SkipsAttestations bool
	// Pods is how workloads use the image, if any are judged.
	Pods diagnose.Pods

	// documents is what Tree holds for large manifests and configs.
	documents *sched.Lease
}

// Diagnosis is a decision, with the leaves that its first verdicts are about.
type Diagnosis struct {
	diagnose.Decision
	Leaves []*image.Node
	// Corrupt says, for each verdict, whether it is about content that does not match its digest.
	Corrupt []bool
}

// Leaf is nil for the verdict on a platform that is missing.
func (d Diagnosis) Leaf(verdict int) *image.Node {
	if verdict < len(d.Leaves) {
		return d.Leaves[verdict]
	}
	return nil
}

// Platform is a verdict as a report shows it, but for its action.
func (d Diagnosis) Platform(verdict int) lock.Platform {
	v := d.Verdicts[verdict]
	row := lock.Platform{Platform: v.Platform.String(), List: v.List, Config: v.Config, Executables: v.Executables}
	if leaf := d.Leaf(verdict); leaf != nil {
		row.SourceDigest = cmp.Or(leaf.Entry.Digest, leaf.Digest)
	}
	return row
}

// Tree reads the platforms that are wanted, and the rest only if one of them may be
// listed under a wrong platform. root is nil for a source that does not exist.
func (in Inspector) Tree(ctx context.Context, root *image.Node) (Diagnosis, error) {
	in.Progress.Step("reading layers")
	if root != nil && root.Kind != image.Index {
		in.Policy.Platforms.IfPresent = nil // it only narrows a manifest list
	}
	found := Diagnosis{Leaves: image.Images(root)}
	in.documents = in.Fetcher.Memory().Documents.LeaseFor(hostOf(found.Leaves))
	defer in.documents.Release()
	found.Corrupt = make([]bool, len(found.Leaves))
	source := diagnose.Source{Children: make([]diagnose.Child, len(found.Leaves)), Pods: in.Pods}
	if root != nil {
		source.IsIndex = root.Kind == image.Index
		source.Nested = slices.ContainsFunc(root.Children, func(n *image.Node) bool { return n.Kind == image.Index })
	}
	for _, everything := range []bool{false, true} {
		err := sched.EachUpTo(image.AtOnce, found.Leaves, func(i int, leaf *image.Node) (err error) {
			switch child := &source.Children[i]; {
			case everything && !child.Unexamined:
			case in.mustRead(leaf, everything):
				var facts Facts
				facts, err = in.Leaf(ctx, leaf)
				*child = facts.Child
				found.Corrupt[i] = facts.Corrupt
			default:
				*child = describe(leaf)
				child.Unexamined = true
			}
			return err
		})
		if root != nil {
			err = cmp.Or(root.CheckSize(), err)
		}
		if err != nil {
			return found, err
		}
		found.Decision = diagnose.Decide(source, in.Policy)
		if !slices.ContainsFunc(found.Verdicts, isBeyondRelabel) {
			break
		}
	}
	found.Corrupt = append(found.Corrupt, make([]bool, len(found.Verdicts)-len(found.Leaves))...)
	return in.withAttestations(ctx, root, found)
}

// hostOf names the hosts that leaves come from: several, if platform-tags joins them.
func hostOf(leaves []*image.Node) string {
	var hosts []string
	for _, leaf := range leaves {
		if leaf.From != nil {
			hosts = append(hosts, leaf.From.Name().Host)
		}
	}
	return strings.Join(filter.SortedSet(hosts), " ")
}

func (in Inspector) mustRead(leaf *image.Node, everything bool) bool {
	platform := leaf.Platform().Respelled()
	if leaf.EntryPlatform() == nil || !platform.Valid() {
		return true
	}
	if everything {
		return !in.Policy.Replaces(platform)
	}
	return in.Policy.TakesFromSource(platform)
}

func isBeyondRelabel(v diagnose.Verdict) bool {
	return v.Action != diagnose.Relabel && slices.ContainsFunc(v.Findings, finding.Finding.Counts)
}

// withAttestations refuses an attestation that would be kept and is not whole. No rebuild brings one back.
func (in Inspector) withAttestations(ctx context.Context, root *image.Node, found Diagnosis) (Diagnosis, error) {
	if root == nil || in.SkipsAttestations {
		return found, nil
	}
	kept := filter.Where(root.Leaves(), func(n *image.Node) bool {
		at := slices.IndexFunc(found.Leaves, func(leaf *image.Node) bool { return leaf.Entry.Digest == n.Attests() })
		return n.IsAttestation() && (at < 0 || found.Verdicts[at].KeepsDigest())
	})
	read := make([]Facts, len(kept))
	err := sched.EachUpTo(image.AtOnce, kept, func(i int, n *image.Node) (err error) {
		read[i], err = in.Leaf(ctx, n)
		return err
	})
	if err := root.CheckSize(); err != nil {
		return found, err
	}
	unknown := platforms.Platform{OS: "unknown", Architecture: "unknown"}
	for _, facts := range read {
		if facts.Fault == nil {
			continue
		}
		f := finding.New(facts.Fault.Code, unknown.String(), "", "in an attestation, "+facts.Fault.Message)
		found.Corrupt = append(found.Corrupt, facts.Corrupt)
		found.Verdicts = append(found.Verdicts, diagnose.Verdict{
			Action: diagnose.Refuse, Platform: unknown, Wanted: true, Findings: []finding.Finding{f},
		})
	}
	return found, err
}
