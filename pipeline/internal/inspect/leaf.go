package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Facts are what was read of one image.
type Facts struct {
	diagnose.Child
	// Readable is false for an artifact, and for an image with a Fault.
	Readable bool
	// Scanned has the layers of a Readable image, for blob.Fetcher.WithFiles.
	Scanned []*scan.Layer
	// Corrupt means that the Fault is content which does not match its digest.
	Corrupt bool
}

// Leaf gathers one image's facts. What is wrong with the image itself is their Fault, and not an error.
func (in Inspector) Leaf(ctx context.Context, leaf *image.Node) (facts Facts, err error) {
	defer fault.Recover(&err, "reading the files of "+leaf.KnownDigest().String())
	facts, err = in.gather(ctx, leaf)
	if problem := in.problem(err); problem != nil {
		facts.Fault, facts.Corrupt = problem, errors.Is(err, store.ErrCorrupt)
		return facts, nil
	}
	return facts, err
}

func (in Inspector) gather(ctx context.Context, leaf *image.Node) (Facts, error) {
	if err := in.readManifest(ctx, leaf); err != nil {
		return Facts{Child: describe(leaf)}, about("the manifest", leaf.Entry, err)
	}
	layers, err := in.readBlobs(ctx, leaf)
	facts := Facts{Child: describe(leaf)}
	if err != nil || leaf.Kind != image.Image {
		return facts, err
	}
	partial := len(layers) < len(leaf.Layers)
	err = in.Fetcher.WithFiles(ctx, layers, func(files *scan.FileSystem) {
		program := in.Policy.Checks.Program()
		facts.Evidence = diagnose.Gather(files, leaf.Config.Process, leaf.Platform().OS, program, partial)
		if !facts.Evidence.WindowsLayout {
			facts.Pods = diagnose.GatherPods(files, leaf.Config.Process, in.Pods.Starts, partial)
		}
		facts.Layers = diagnose.Layers(leaf.Layers, layers, files.Faults())
		facts.Readable, facts.Scanned = true, layers
	})
	return facts, about("the image", ocispec.Descriptor{Digest: facts.Digest}, err)
}

// describe gives the facts that need no blob.
func describe(leaf *image.Node) diagnose.Child {
	child := diagnose.Child{
		Digest:       cmp.Or(leaf.Entry.Digest, leaf.Digest),
		Entry:        leaf.EntryPlatform(),
		Artifact:     leaf.Kind == image.Artifact,
		Config:       leaf.Config,
		MixesFormats: leaf.Kind == image.Image && leaf.MixesFormats(),
		Flavour:      leaf.Entry.Annotations["io.github.containers.compression.zstd"],
		BaseName:     leaf.Annotations[ocispec.AnnotationBaseImageName],
	}
	if p := leaf.Entry.Platform; p != nil {
		child.Flavour += fmt.Sprint(p.OSFeatures)
	}
	if leaf.Kind != image.Unread && leaf.Entry.Digest != "" {
		child.StaleEntry = leaf.Entry.Size != int64(len(leaf.Raw)) || leaf.Entry.MediaType != leaf.MediaType
	}
	return child
}

func (in Inspector) readBlobs(ctx context.Context, leaf *image.Node) ([]*scan.Layer, error) {
	var layerSink, configSink blob.Sink
	if in.Sinks != nil {
		layerSink, configSink = in.Sinks(leaf)
	}
	blobs := leaf.Blobs()
	layers := make([]*scan.Layer, len(blobs))
	err := sched.EachUpTo(image.AtOnce, blobs, func(i int, desc ocispec.Descriptor) (err error) {
		switch {
		case leaf.Kind == image.Image && i == len(blobs)-1:
			in.giveHeadStart(ctx, blobs[:i])
			return about("the config", desc, in.readConfig(ctx, leaf, configSink))
		case leaf.Kind == image.Image && image.IsFileSystem(desc):
			layer := blob.Source{Descriptor: desc, From: leaf.From, Progress: in.Progress.Downloaded}
			layers[i], err = in.Fetcher.Scan(ctx, layer, layerSink)
			return about("the layer", desc, err)
		}
		return about("the blob", desc, in.Fetcher.Require(ctx, leaf.From, desc))
	})
	return slices.DeleteFunc(layers, func(l *scan.Layer) bool { return l == nil }), err
}

// giveHeadStart lets the request for a large layer take one of the open connections, since a new one costs several
// round trips. It waits for no answer, so a layer that is shared, queued or hung holds up nothing else.
func (in Inspector) giveHeadStart(ctx context.Context, layers []ocispec.Descriptor) {
	const headStart = 15 * time.Millisecond
	if slices.ContainsFunc(layers, func(layer ocispec.Descriptor) bool { return layer.Size >= store.LargeBlob }) {
		_ = sched.Sleep(ctx, headStart) // the next request reports a context that has ended
	}
	if in.UnderWay != nil {
		in.UnderWay()
	}
}

// awaitMemory holds back an image whose manifests or configs are far larger than builders write.
func (in Inspector) awaitMemory(ctx context.Context, document ocispec.Descriptor) error {
	const large, copies = 256 << 10, 3
	if in.documents == nil || document.Size < large {
		return nil
	}
	return in.documents.Grow(ctx, copies*min(document.Size, limits.ConfigBytes))
}

func (in Inspector) readManifest(ctx context.Context, leaf *image.Node) error {
	if err := in.awaitMemory(ctx, leaf.Entry); err != nil {
		return err
	}
	return leaf.Read(ctx)
}

// readConfig passes on the config that will probably be published, so that it is there when the last layer is.
func (in Inspector) readConfig(ctx context.Context, leaf *image.Node, sink blob.Sink) error {
	if err := in.awaitMemory(ctx, leaf.ConfigBlob); err != nil {
		return err
	}
	if err := leaf.ReadConfig(ctx); err != nil {
		return err
	}
	if sink == nil {
		return nil
	}
	if likely := in.likelyResult(leaf); likely != nil {
		_ = sink(ctx, nil, likely.ConfigBlob, store.FromBytes(likely.RawConfig)) // delivery tries again, and reports
	}
	return nil
}

// likelyResult is the leaf, or its relabel if its config and its entry disagree: the entry is then usually right.
// It is nil where something else may well become of it.
func (in Inspector) likelyResult(leaf *image.Node) *image.Node {
	entry := leaf.EntryPlatform()
	if entry == nil || leaf.Config.Is(*entry) {
		return leaf
	}
	relabels := in.Policy.Strategy == config.Auto || in.Policy.Strategy == config.Relabel
	if !relabels || in.Policy.Patch != nil || leaf.Config.Architecture != "amd64" {
		return nil
	}
	relabelled, err := assemble.Config(leaf, assemble.Change{Platform: entry, Env: in.Policy.EnvFor(*entry, nil)})
	if err != nil {
		return nil
	}
	return relabelled
}

// contentError names the piece of an image that an error is about.
type contentError struct {
	kind   string
	digest digest.Digest
	error
}

func (e contentError) Unwrap() error { return e.error }

func about(kind string, d ocispec.Descriptor, err error) error {
	if err == nil {
		return nil
	}
	return contentError{kind, d.Digest, err}
}

// problem words its messages without the registry's, since a lock may keep them.
func (in Inspector) problem(err error) *diagnose.Problem {
	content, _ := errors.AsType[contentError](err)
	piece := content.kind + " " + content.digest.String()
	malformed, _ := errors.AsType[*image.FormatError](err)
	switch code, unusable := fault.CodeOf(err); {
	case malformed != nil && malformed.Names != "" && malformed.Names == content.digest:
		return &diagnose.Problem{Code: code, Message: err.Error()}
	case unusable:
		return &diagnose.Problem{Code: code, Message: fmt.Sprintf("%s cannot be used: %v", piece, err)}
	case errors.Is(err, store.ErrNotFound):
		return &diagnose.Problem{Code: finding.MissingContent, Message: piece + " is gone"}
	case errors.Is(err, store.ErrCorrupt) && in.OfMirror:
		return &diagnose.Problem{Code: finding.MissingContent, Message: piece + " does not match its digest"}
	}
	return nil
}
