package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// policy is what images.yaml asks of the image.
func (j *job) policy() diagnose.Policy {
	settings := j.Image
	p := diagnose.Policy{Platforms: settings.Platforms, Strategy: settings.Strategy, CanRebuild: settings.Recipe != nil, Env: settings.Env, Allow: settings.Allow}
	if settings.Recipe != nil {
		p.Checks = recipes.Checks{Recipe: settings.Recipe.Name, Tag: j.tag()}
	}
	if settings.Verbatim() {
		p.Strategy = config.Copy
	}
	if len(p.Platforms.Required) == 0 && !p.Platforms.Others && len(settings.PlatformTags) > 0 {
		p.Platforms.Others, p.NoneOptional = true, true
		for _, tag := range settings.PlatformTags {
			p.Platforms.Required = append(p.Platforms.Required, tag.Platform)
		}
	}
	return p
}

// examiner reads a tree and has it judged.
type examiner struct {
	*job
	policy diagnose.Policy
	// early says where a leaf's blobs go while they are read. It may be nil.
	early func(leaf *image.Node) (layers, config []store.Writer)
	// ofMirror makes damaged content a finding, where a source's is a failure.
	ofMirror bool
}

// examination is a decision, with the leaves that its first verdicts are about.
type examination struct {
	diagnose.Decision
	leaves []*image.Node
}

// leaf is nil for the verdict on a platform that is missing.
func (e examination) leaf(verdict int) *image.Node {
	if verdict < len(e.leaves) {
		return e.leaves[verdict]
	}
	return nil
}

// examine reads the platforms that are wanted, and the rest only if one of them may be under a wrong label.
func (e examiner) examine(ctx context.Context, root *image.Node) (examination, error) {
	e.step("reading layers")
	found := examination{leaves: imagesOf(root)}
	source := diagnose.Source{Children: make([]diagnose.Child, len(found.leaves))}
	if root != nil {
		source.List = root.Kind == image.List
		source.Nested = slices.ContainsFunc(root.Children, func(n *image.Node) bool { return n.Kind == image.List })
	}
	for _, everything := range []bool{false, true} {
		err := together.Each(found.leaves, func(i int, leaf *image.Node) (err error) {
			label := leaf.Platform().Respelled()
			switch child := &source.Children[i]; {
			case everything && !child.Unexamined:
			case leaf.Label() == nil || !label.Valid() || !e.policy.Replaces(label) && (everything || e.policy.Wants(label)):
				*child, _, err = e.read(ctx, leaf)
			default:
				*child = describe(leaf)
				child.Unexamined = true
			}
			return err
		})
		if err != nil {
			return found, err
		}
		found.Decision = diagnose.Decide(source, e.policy)
		if !slices.ContainsFunc(found.Verdicts, func(v diagnose.Verdict) bool {
			return v.Action != diagnose.Relabel && slices.ContainsFunc(v.Findings, finding.Finding.Counts)
		}) {
			break
		}
	}
	return found, e.readAttestations(ctx, root, &found)
}

func describe(leaf *image.Node) diagnose.Child {
	child := diagnose.Child{
		Digest: cmp.Or(leaf.Entry.Digest, leaf.Digest), Entry: leaf.Label(), Artifact: leaf.Kind == image.Artifact,
		Config: leaf.Config, MixesFamilies: leaf.Kind == image.Image && leaf.MixesFamilies(),
		Flavour: leaf.Entry.Annotations["io.github.containers.compression.zstd"],
	}
	if p := leaf.Entry.Platform; p != nil {
		child.Flavour += fmt.Sprint(p.OSFeatures)
	}
	if leaf.Kind != image.Unread && leaf.Entry.Digest != "" {
		child.StaleEntry = leaf.Entry.Size != int64(len(leaf.Raw)) || leaf.Entry.MediaType != leaf.MediaType
	}
	return child
}

// read gathers one leaf's facts. What is wrong with the image itself is the child's Fault.
func (e examiner) read(ctx context.Context, leaf *image.Node) (child diagnose.Child, files *scan.FileSystem, err error) {
	var layers []*scan.Layer
	if err = about("the manifest", leaf.Entry, leaf.Read(ctx)); err == nil {
		layers, err = e.readBlobs(ctx, leaf)
	}
	child = describe(leaf)
	if child.Fault = e.fault(err); child.Fault != nil {
		return child, nil, nil
	}
	if err != nil || leaf.Kind != image.Image {
		return child, nil, err
	}
	files = scan.Merge(layers)
	child.Evidence = diagnose.Gather(files, leaf.Config.Process, leaf.Platform().OS, e.policy.Checks.Program(), len(layers) < len(leaf.Layers))
	return child, files, nil
}

func (e examiner) readBlobs(ctx context.Context, leaf *image.Node) ([]*scan.Layer, error) {
	var layersTo, configTo []store.Writer
	if e.early != nil {
		layersTo, configTo = e.early(leaf)
	}
	blobs := leaf.Blobs()
	layers := make([]*scan.Layer, len(blobs))
	err := together.Each(blobs, func(i int, blob ocispec.Descriptor) (err error) {
		switch {
		case leaf.Kind == image.Image && i == len(blobs)-1:
			if err = leaf.ReadConfig(ctx); err == nil && (leaf.Label() == nil || leaf.Config.Is(*leaf.Label())) {
				_ = e.mover.Blob(ctx, nil, blob, leaf.RawConfig, configTo) // delivery tries again, and reports
			}
			return about("the config", blob, err)
		case leaf.Kind == image.Image && image.IsFileSystem(blob):
			layers[i], err = e.mover.Scan(ctx, leaf.From, blob, layersTo)
			return about("the layer", blob, err)
		}
		return about("the blob", blob, e.mover.Require(ctx, leaf.From, blob))
	})
	return where(layers, func(l *scan.Layer) bool { return l != nil }), err
}

// contentError names the piece of an image that an error is about.
type contentError struct {
	piece string
	error
}

func (e contentError) Unwrap() error { return e.error }

func about(kind string, d ocispec.Descriptor, err error) error {
	if err == nil {
		return nil
	}
	return contentError{kind + " " + d.Digest.String(), err}
}

const damaged = " does not match its digest"

// fault words its messages without the registry's, since a lock may keep them.
func (e examiner) fault(err error) *diagnose.Problem {
	content, _ := errors.AsType[contentError](err)
	switch code, isFault := formatFault(err); {
	case isFault && strings.Contains(err.Error(), content.piece):
		return &diagnose.Problem{Code: code, Message: err.Error()}
	case isFault:
		return &diagnose.Problem{Code: code, Message: fmt.Sprintf("%s cannot be used: %v", content.piece, err)}
	case errors.Is(err, store.ErrNotFound):
		return &diagnose.Problem{Code: finding.MissingContent, Message: content.piece + " is gone"}
	case errors.Is(err, store.ErrCorrupt) && e.ofMirror:
		return &diagnose.Problem{Code: finding.MissingContent, Message: content.piece + damaged}
	}
	return nil
}

// readAttestations checks those that will be kept. No rebuild brings one back.
func (e examiner) readAttestations(ctx context.Context, root *image.Node, found *examination) error {
	if root == nil {
		return nil
	}
	kept := where(root.Leaves(), func(n *image.Node) bool {
		at := slices.IndexFunc(found.leaves, func(leaf *image.Node) bool { return leaf.Entry.Digest == n.Attests() })
		return n.IsAttestation() && (at < 0 || found.Verdicts[at].KeepsDigest())
	})
	children := make([]diagnose.Child, len(kept))
	err := together.Each(kept, func(i int, n *image.Node) (err error) {
		children[i], _, err = e.read(ctx, n)
		return err
	})
	for _, child := range children {
		if child.Fault != nil {
			attestation := platforms.Platform{OS: "unknown", Architecture: "unknown"}
			found.Verdicts = append(found.Verdicts, diagnose.Verdict{
				Action: diagnose.Refuse, Platform: attestation, Wanted: true,
				Findings: []finding.Finding{finding.New(child.Fault.Code, attestation.String(), "", "in an attestation, "+child.Fault.Message)},
			})
		}
	}
	return err
}

// row is a verdict as a report shows it.
func (e examination) row(i int) Platform {
	v := e.Verdicts[i]
	row := Platform{Platform: v.Platform.String(), Action: Action(v.Action), List: v.List, Config: v.Config, Executables: v.Executables}
	if leaf := e.leaf(i); leaf != nil {
		row.SourceDigest = cmp.Or(leaf.Entry.Digest, leaf.Digest)
	}
	return row
}
