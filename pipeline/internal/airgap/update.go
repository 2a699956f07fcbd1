package airgap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// update reads one repository of an update as if it were whole: the layers that it leaves out come from the mirror.
type update struct {
	store.Reader
	base *pack.Base
	// name is the image's in the archive, and onMirror opens the mirror's repository for such a name.
	name     string
	onMirror func(name string) store.Reader
	// holders has the repository in which each layer was found.
	holders sched.Once[digest.Digest, store.Reader]
}

func readBase(archive config.Reference, archives Archives) (*pack.Base, error) {
	var base pack.Base
	data, err := archives.File(archive, pack.BaseFile)
	if err := cmp.Or(err, json.Unmarshal(data, &base)); err != nil {
		return nil, fmt.Errorf("%s in %s: %w", pack.BaseFile, archive, err)
	}
	for _, names := range base.Layers {
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !isValidName(name) }) {
			return nil, fmt.Errorf("%s in %s holds an invalid name: export it again", pack.BaseFile, archive)
		}
	}
	return &base, nil
}

// holder is where a blob can be read, or nil. A registry keeps blobs by repository, so a layer that is new to the
// image's own is looked for in those that had it.
func (u *update) holder(ctx context.Context, blob ocispec.Descriptor) (store.Reader, error) {
	names, leftOut := u.base.Layers[blob.Digest]
	if !leftOut {
		return u.Reader, nil
	}
	if known, found := u.holders.Peek(blob.Digest); found {
		return known, nil
	}
	var denied error
	for _, name := range append([]string{u.name}, names...) {
		repository := u.onMirror(name)
		switch has, err := repository.HasBlob(ctx, blob); {
		case has:
			return u.holders.Get(blob.Digest, func() store.Reader { return repository }), nil
		case errors.Is(err, store.ErrDenied): // some registries say so of a repository that does not exist yet
			denied = err
		case err != nil:
			return nil, err
		default:
			denied = nil
		}
	}
	return nil, denied
}

func (u *update) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	holder, err := u.holder(ctx, blob)
	if holder == u.Reader {
		return holder.HasBlob(ctx, blob)
	}
	return holder != nil, err
}

func (u *update) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	holder, err := u.holder(ctx, blob)
	if err != nil {
		return nil, err
	}
	if holder == nil {
		return nil, fmt.Errorf("the mirror's copy of the layer %s: %w", blob.Digest, store.ErrNotFound)
	}
	return holder.Blob(ctx, blob)
}

// checkBase fails for an image that needs a layer which neither the update nor the mirror has.
func (u *update) checkBase(ctx context.Context, finder *attach.Finder, root *image.Node) (s stage.Summary, err error) {
	if err := root.ReadAll(ctx); err != nil {
		return s, fault.Refusal{Reason: err}
	}
	nodes, err := withAttachments(ctx, finder, root)
	if err != nil {
		return s, fault.Refusal{Reason: err}
	}
	if s.Findings, err = u.missingBase(ctx, nodes); err != nil {
		return s, err
	}
	return s, fault.IfAny(s.Findings)
}

// missingBase has a finding for each earlier image of which the nodes need a layer that the mirror lacks.
func (u *update) missingBase(ctx context.Context, nodes []*image.Node) (findings []finding.Finding, err error) {
	blobs := image.BlobsOf(nodes)
	holders, err := sched.Map(blobs, func(b ocispec.Descriptor) (store.Reader, error) { return u.holder(ctx, b) })
	if err != nil {
		return nil, err
	}
	missing := map[string][]digest.Digest{}
	for i, blob := range blobs {
		if holders[i] == nil {
			name := u.base.Layers[blob.Digest][0]
			missing[name] = append(missing[name], blob.Digest)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		layers := filter.SortedSet(missing[name])
		which := "its layer " + layers[0].String()
		if len(layers) > 1 {
			which += fmt.Sprintf(" and %d more", len(layers)-1)
		}
		f := finding.New(finding.MissingContent, "", "", fmt.Sprintf(
			"this update builds on %s as of %s, and the mirror lacks %s", name, u.base.Name, which))
		f.Next = "Import the earlier archives first, in order, or export again without --since."
		findings = append(findings, f)
	}
	return findings, nil
}
