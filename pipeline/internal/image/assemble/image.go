package assemble

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

// Change is an edit of an image's config. Its zero value changes nothing.
type Change struct {
	Platform    *platforms.Platform
	Env, Labels map[string]string
	User        string
}

// Config returns the image with an edited config and the same layers.
func Config(n *image.Node, change Change) (*image.Node, error) {
	if change.Platform == nil && len(change.Env)+len(change.Labels) == 0 && change.User == "" {
		return n, nil
	}
	config, err := parseObject(n.RawConfig)
	if err != nil {
		return nil, err
	}
	if change.Platform != nil {
		setPlatform(&config, *change.Platform)
	}
	if len(change.Env)+len(change.Labels) > 0 || change.User != "" {
		if err := config.edit("config", change.applyToProcess); err != nil {
			return nil, err
		}
	}
	return withConfig(n, config)
}

// withConfig points the manifest at a new config.
func withConfig(n *image.Node, config object) (*image.Node, error) {
	raw := config.bytes()
	edited, err := editManifest(n, n.MediaType, func(manifest *object) error {
		return manifest.edit("config", func(descriptor *object) error {
			pointAt(descriptor, digest.FromBytes(raw), int64(len(raw)))
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return edited, edited.SetConfig(raw)
}

func setPlatform(o *object, p platforms.Platform) {
	o.setText("architecture", p.Architecture)
	o.setText("os", p.OS)
	o.setText("variant", p.Variant)
	o.setText("os.version", p.OSVersion)
}

func pointAt(descriptor *object, d digest.Digest, size int64) {
	descriptor.setText("digest", d.String())
	descriptor.set("size", json.RawMessage(strconv.FormatInt(size, 10)))
	// Both would still give the old content.
	descriptor.remove("data")
	descriptor.remove("urls")
}

func (c Change) applyToProcess(process *object) error {
	if c.User != "" {
		process.setText("User", c.User)
	}
	if len(c.Env) > 0 {
		env, err := process.list("Env")
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(c.Env)) {
			env = setVariable(env, name, c.Env[name])
		}
		process.set("Env", array(env))
	}
	if len(c.Labels) == 0 {
		return nil
	}
	return process.edit("Labels", func(labels *object) error {
		for _, name := range slices.Sorted(maps.Keys(c.Labels)) {
			labels.setText(name, c.Labels[name])
		}
		return nil
	})
}

func setVariable(env []json.RawMessage, name, value string) []json.RawMessage {
	found := false
	for i, raw := range env {
		var variable string
		if json.Unmarshal(raw, &variable) == nil && strings.HasPrefix(variable, name+"=") {
			env[i] = quote(name + "=" + value)
			found = true
		}
	}
	if !found {
		env = append(env, quote(name+"="+value))
	}
	return env
}

func editManifest(n *image.Node, mediaType string, change func(*object) error) (*image.Node, error) {
	manifest, err := parseObject(n.Raw)
	if err != nil {
		return nil, err
	}
	if err := change(&manifest); err != nil {
		return nil, err
	}
	edited := *n
	return &edited, edited.Parse(store.NewManifest(manifest.bytes(), mediaType))
}

// SameButForRelabel reports whether two images differ at most in their platform,
// their media types and the given variables.
func SameButForRelabel(a, b *image.Node, variables map[string]string) bool {
	essence := func(n *image.Node) string {
		blank := Change{Platform: &platforms.Platform{}, Env: map[string]string{}}
		for name := range variables {
			blank.Env[name] = ""
		}
		if edited, err := Config(n, blank); err == nil {
			return edited.ConfigBlob.Digest.String()
		}
		return n.Digest.String()
	}
	sameLayer := func(a, b ocispec.Descriptor) bool { return a.Digest == b.Digest }
	return slices.EqualFunc(a.Layers, b.Layers, sameLayer) && essence(a) == essence(b)
}
