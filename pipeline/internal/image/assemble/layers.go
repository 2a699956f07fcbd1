package assemble

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// stack is an image's layers, as its manifest and its config list them.
type stack struct {
	layers, diffIDs, history []json.RawMessage
}

var errDiffIDs = errors.New("its config does not list one diff ID for each layer")

func stackOf(n *image.Node) (stack, error) {
	var parts struct {
		History []json.RawMessage
		RootFS  struct {
			DiffIDs []json.RawMessage `json:"diff_ids"`
		}
	}
	if err := json.Unmarshal(n.RawConfig, &parts); err != nil {
		return stack{}, err
	}
	manifest, err := parseObject(n.Raw)
	if err != nil {
		return stack{}, err
	}
	s := stack{diffIDs: parts.RootFS.DiffIDs, history: parts.History}
	if s.layers, err = manifest.list("layers"); err == nil && len(s.layers) != len(s.diffIDs) {
		return s, errDiffIDs
	}
	if !s.historyFits() {
		s.history = slices.Repeat([]json.RawMessage{historyEntry("", false)}, len(s.layers))
	}
	return s, err
}

// layersIn counts the history entries that stand for a layer.
func layersIn(history []json.RawMessage) (count int) {
	for _, raw := range history {
		var entry struct {
			Empty bool `json:"empty_layer"`
		}
		if json.Unmarshal(raw, &entry) == nil && !entry.Empty {
			count++
		}
	}
	return count
}

// historyFits reports whether the history matches the layers. Some clients refuse an image where it does not.
func (s stack) historyFits() bool { return layersIn(s.history) == len(s.layers) }

// historyEntry has a fixed time, so that it is the same in every run.
func historyEntry(createdBy string, emptyLayer bool) json.RawMessage {
	var entry object
	entry.setText("created", "1970-01-01T00:00:00Z")
	entry.setText("created_by", createdBy)
	if emptyLayer {
		entry.set("empty_layer", json.RawMessage("true"))
	}
	return entry.bytes()
}

const patchMark = "fixarch patch of "

// MarkPatched ends the history with the digest of the image that was patched.
func MarkPatched(n *image.Node, from digest.Digest) (*image.Node, error) {
	s, err := stackOf(n)
	if err != nil {
		return nil, err
	}
	s.history = append(s.history, historyEntry(patchMark+from.String(), true))
	return withStack(n, s)
}

// PatchedFrom gives the digest that MarkPatched left, or "".
func PatchedFrom(n *image.Node) digest.Digest {
	var config struct {
		History []struct {
			CreatedBy string `json:"created_by"`
		}
	}
	if json.Unmarshal(n.RawConfig, &config) != nil || len(config.History) == 0 {
		return ""
	}
	from, marked := strings.CutPrefix(config.History[len(config.History)-1].CreatedBy, patchMark)
	if !marked {
		return ""
	}
	return digest.Digest(from)
}

// SwapBase replaces the layers and history of one base, with which the image starts, by those of another.
// The result's layers may be of mixed media-type formats.
func SwapBase(n, from, to *image.Node) (*image.Node, error) {
	s, ownErr := stackOf(n)
	old, oldErr := stackOf(from)
	base, baseErr := stackOf(to)
	if err := errors.Join(ownErr, oldErr, baseErr); err != nil {
		return nil, err
	}
	count := len(old.layers)
	if count > len(s.layers) {
		return nil, errors.New("the base has more layers than the image")
	}
	// The base's history may end with entries that made no layer.
	end := min(len(old.history), len(s.history))
	if layersIn(s.history[:end]) != count {
		end = 0
		for seen := 0; seen < count; end++ {
			seen += layersIn(s.history[end : end+1])
		}
	}
	edited, err := withStack(n, stack{
		layers:  slices.Concat(base.layers, s.layers[count:]),
		diffIDs: slices.Concat(base.diffIDs, s.diffIDs[count:]),
		history: slices.Concat(base.history, s.history[end:]),
	})
	if err != nil || n.Annotations[ocispec.AnnotationBaseImageDigest] == "" {
		return edited, err
	}
	return editManifest(edited, n.MediaType, func(manifest *object) error {
		return manifest.setTextIn("annotations", ocispec.AnnotationBaseImageDigest, to.Digest.String())
	})
}

// AddLayer puts a layer on top. The result's layers may be of mixed media-type formats.
func AddLayer(n *image.Node, layer ocispec.Descriptor, diffID digest.Digest, createdBy string) (*image.Node, error) {
	s, err := stackOf(n)
	if err != nil {
		return nil, err
	}
	s.history = append(s.history, historyEntry(createdBy, false))
	var descriptor object
	descriptor.setText("mediaType", layer.MediaType)
	pointAt(&descriptor, layer.Digest, layer.Size)
	s.layers, s.diffIDs = append(s.layers, descriptor.bytes()), append(s.diffIDs, quote(diffID.String()))
	return withStack(n, s)
}

func withStack(n *image.Node, s stack) (*image.Node, error) {
	config, err := parseObject(n.RawConfig)
	if err != nil {
		return nil, err
	}
	err = config.edit("rootfs", func(rootFS *object) error {
		rootFS.set("diff_ids", array(s.diffIDs))
		return nil
	})
	if err != nil {
		return nil, err
	}
	config.set("history", array(s.history))
	edited, err := withConfig(n, config)
	if err != nil {
		return nil, err
	}
	return editManifest(edited, n.MediaType, func(manifest *object) error {
		manifest.set("layers", array(s.layers))
		return nil
	})
}
