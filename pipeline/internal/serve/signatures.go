package serve

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// joined is a source in memory, with the .sig and .att manifests that join those of several archives. An earlier
// archive may have signed a digest for a name that a later one does not know.
type joined struct {
	names     *layout.Names
	manifests map[digest.Digest][]byte
}

// joinSignatures is for sources that never change.
func joinSignatures(archives sources) joined {
	sets := map[string][]digest.Digest{}
	for _, archive := range slices.Backward(archives) {
		names, _ := archive.Names() // the last that were good will do
		for name, d := range names.Digests {
			_, tag := config.SplitName(name)
			if _, suffix, _ := digesttag.Parse(tag); suffix == attach.Signatures || suffix == attach.Attestations {
				sets[name] = filter.AppendNew(sets[name], d)
			}
		}
	}
	j := joined{&layout.Names{Digests: map[string]digest.Digest{}}, map[digest.Digest][]byte{}}
	for name, digests := range sets {
		if raw := archives.union(digests); raw != nil {
			d := digest.FromBytes(raw)
			j.names.Digests[name], j.manifests[d] = d, raw
		}
	}
	return j
}

// union is the first manifest with the layers that only the others have, or nil if there are none.
func (s sources) union(digests []digest.Digest) []byte {
	if len(digests) < 2 {
		return nil
	}
	all := make([]ocispec.Manifest, len(digests))
	for i, d := range digests {
		manifest, err := s.manifest(d)
		if err != nil || json.Unmarshal(manifest.Raw, &all[i]) != nil {
			return nil
		}
	}
	newest, own := all[0], len(all[0].Layers)
	for _, earlier := range all[1:] {
		for _, layer := range earlier.Layers {
			if len(newest.Layers) < attach.MaxLayers && !attach.HasLayer(newest.Layers, layer) {
				newest.Layers = append(newest.Layers, layer)
			}
		}
	}
	if len(newest.Layers) == own {
		return nil
	}
	return attach.Encode(newest)
}

func (j joined) Names() (*layout.Names, error) { return j.names, nil }

func (j joined) Open(d digest.Digest) (io.ReadSeekCloser, error) {
	if j.manifests[d] == nil {
		return nil, fs.ErrNotExist
	}
	return inMemory{bytes.NewReader(j.manifests[d])}, nil
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }
