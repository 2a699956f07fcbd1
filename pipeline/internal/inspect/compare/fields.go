package compare

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// values has the JSON of each field, by a name such as config.Labels.version.
type values map[string]string

// maxNameBytes keeps a long key, which each name below it repeats, from multiplying.
const maxNameBytes = 256

// add spreads an object over its members, as deep as a config's labels lie. What is empty is as good as absent.
func (v values) add(name string, raw json.RawMessage, depth int) {
	var members map[string]json.RawMessage
	if depth > 0 && len(name) <= maxNameBytes && json.Unmarshal(raw, &members) == nil {
		for key, member := range members {
			v.add(strings.TrimPrefix(name+"."+key, "."), member, depth-1)
		}
		return
	}
	var compact bytes.Buffer
	if json.Compact(&compact, raw) != nil {
		return
	}
	// A label, a port or a volume says something by being there.
	if depth == 0 || !slices.Contains([]string{"null", `""`, "[]"}, compact.String()) {
		v.put(name, respelled(compact.Bytes()))
	}
}

// put keeps both values of two keys that come to one name.
func (v values) put(name, value string) {
	if other, taken := v[name]; taken {
		value = min(other, value) + " " + max(other, value)
	}
	v[name] = value
}

// respelled writes JSON in one way, since builders differ in what they escape.
func respelled(raw []byte) string {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return string(raw)
	}
	return encode(value)
}

func encode[T any](value T) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) //nolint:errchkjson // it is text, or has been JSON
	return strings.TrimSuffix(out.String(), "\n")
}

func (v values) addTexts(prefix string, texts map[string]string) {
	for key, text := range texts {
		v.put(prefix+key, encode(text))
	}
}

func differing(before, after values) (fields []Field) {
	for _, name := range filter.SortedSet(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if before[name] != after[name] {
			fields = append(fields, Field{name, before[name], after[name]})
		}
	}
	return fields
}

// indexFields has nothing for two images that stand alone.
func indexFields(before, after *image.Node) []Field {
	of := func(n *image.Node) values {
		v := values{}
		if n.Kind != image.Index {
			return v
		}
		v.put("index.mediaType", encode(n.MediaType))
		v.addTexts("index.annotations.", n.Annotations)
		attestations := filter.Map(filter.Where(n.Leaves(), (*image.Node).IsAttestation), (*image.Node).KnownDigest)
		if len(attestations) > 0 {
			v.put("index.attestations", encode(filter.SortedSet(attestations)))
		}
		return v
	}
	return differing(of(before), of(after))
}

// entryFields are those of the images' entries, if both are in an index.
func entryFields(before, after *image.Node) []Field {
	if before.Entry.Digest == "" || after.Entry.Digest == "" {
		return nil
	}
	of := func(n *image.Node) values {
		v := values{}
		if p := n.EntryPlatform(); p != nil {
			v.put("entry.platform", encode(p.String()))
		}
		v.addTexts("entry.annotations.", n.Entry.Annotations)
		return v
	}
	return differing(of(before), of(after))
}

func imageFields(before, after *image.Node) []Field {
	return slices.Concat(entryFields(before, after), differing(imageValues(before), imageValues(after)))
}

func imageValues(n *image.Node) values {
	v := values{"manifest.mediaType": encode(n.MediaType)}
	v.addTexts("manifest.annotations.", n.Annotations)
	if n.Kind != image.Image {
		v.put("manifest.config", encode(n.ConfigBlob.Digest))
		return v
	}
	const labelDepth = 3
	v.add("", n.RawConfig, labelDepth)
	if len(n.Config.RootFS.DiffIDs) == len(n.Layers) { // the layers then show them
		delete(v, "rootfs.diff_ids")
	}
	var history []json.RawMessage
	if json.Unmarshal([]byte(v["history"]), &history) == nil {
		delete(v, "history")
		for i, step := range history {
			v.put(fmt.Sprintf("history[%d]", i), string(step))
		}
	}
	if v["config.Env"] == encode(n.Config.Process.Env) {
		delete(v, "config.Env")
		variables := map[string]string{}
		for _, variable := range n.Config.Process.Env {
			name, value, _ := strings.Cut(variable, "=")
			variables[name] = value
		}
		v.addTexts("config.Env.", variables)
	}
	return v
}
