package assemble

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// imageOfSteps has a history entry for each word, and a layer for each that is in lower case.
func imageOfSteps(steps string, withHistory bool) *image.Node {
	var config ocispec.Image
	var layers []fixture.Blob
	for step := range strings.FieldsSeq(steps) {
		empty := step != strings.ToLower(step)
		if withHistory {
			config.History = append(config.History, ocispec.History{CreatedBy: step, EmptyLayer: empty})
		}
		if !empty {
			layers = append(layers, fixture.NewBlob(ocispec.MediaTypeImageLayer, []byte(step)))
			config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.FromString(step))
		}
	}
	raw := fixture.Must(json.Marshal(config))
	m := fixture.Artifact(ocispec.Manifest{}, fixture.NewBlob(ocispec.MediaTypeImageConfig, raw), layers...)
	n := &image.Node{}
	fixture.Check(n.Parse(store.NewManifest(m.Content, "")))
	fixture.Check(n.SetConfig(raw))
	return n
}

func TestHistoryFollowsASwappedBase(t *testing.T) {
	for want, images := range map[string][3]*image.Node{
		"[c d CMD2 ENV app]": {
			imageOfSteps("a CMD ENV app", true), imageOfSteps("a CMD", true), imageOfSteps("c d CMD2", true),
		},
		"[c d app]":   {imageOfSteps("a app", true), imageOfSteps("a CMD", true), imageOfSteps("c d", true)},
		"[  ENV app]": {imageOfSteps("a ENV app", true), imageOfSteps("a", false), imageOfSteps("c d", false)},
		"[c d CMD2 ]": {imageOfSteps("a app", false), imageOfSteps("a", true), imageOfSteps("c d CMD2", true)},
	} {
		swapped := fixture.Must(SwapBase(images[0], images[1], images[2]))
		var config ocispec.Image
		fixture.Check(json.Unmarshal(swapped.RawConfig, &config))
		var steps []string
		for _, entry := range config.History {
			steps = append(steps, entry.CreatedBy)
		}
		if got := fmt.Sprint(steps); got != want {
			t.Errorf("got the history %s, want %s", got, want)
		}
		for i, content := range []string{"c", "d", "app"} {
			if d := digest.FromString(content); swapped.Layers[i].Digest != d || config.RootFS.DiffIDs[i] != d {
				t.Errorf("%s: layer %d is not %s", want, i, content)
			}
		}
	}
}
