package serve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

type catalogPage struct {
	Repositories []string `json:"repositories"`
}

type tagsPage struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

func (h Handler) catalog(w http.ResponseWriter, r *http.Request) *refusal {
	listed, _ := h.Mirror.list()
	names := filter.Map(listed.sorted, func(name string) string { return path.Join(h.Prefix, name) })
	names, refused := page(w, r, names)
	if refused == nil {
		writeJSON(w, http.StatusOK, jsonType, catalogPage{names})
	}
	return refused
}

func listTags(w http.ResponseWriter, r *http.Request, name string, in *repository) *refusal {
	names, refused := page(w, r, in.sorted)
	if refused == nil {
		writeJSON(w, http.StatusOK, jsonType, tagsPage{name, names})
	}
	return refused
}

// page gives the n names after last, and links to the next page if there is one. With no n it gives all, since some
// clients follow no link.
func page(w http.ResponseWriter, r *http.Request, sorted []string) ([]string, *refusal) {
	query := r.URL.Query()
	start, found := slices.BinarySearch(sorted, query.Get("last"))
	if found {
		start++
	}
	rest := sorted[start:]
	n, err := strconv.Atoi(cmp.Or(query.Get("n"), strconv.Itoa(len(rest))))
	if err != nil || n < 0 {
		return nil, invalidCount
	}
	if n > 0 && n < len(rest) {
		next := url.Values{"n": {strconv.Itoa(n)}, "last": {rest[n-1]}}
		w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, r.URL.EscapedPath(), next.Encode()))
	}
	return append([]string{}, rest[:min(n, len(rest))]...), nil
}

func (h Handler) referrers(w http.ResponseWriter, r *http.Request, referrers []digest.Digest) *refusal {
	wanted := r.URL.Query().Get("artifactType")
	entries := []ocispec.Descriptor{}
	for _, d := range filter.SortedSet(referrers) {
		manifest, err := h.Mirror.sources.manifest(d)
		if err != nil {
			if refused := h.failed(err, nil); refused != nil {
				return refused
			}
			continue
		}
		if entry := referrerEntry(manifest); wanted == "" || entry.ArtifactType == wanted {
			entries = append(entries, entry)
		}
	}
	if wanted != "" {
		w.Header().Set("Oci-Filters-Applied", "artifactType")
	}
	writeJSON(w, http.StatusOK, ocispec.MediaTypeImageIndex, image.IndexOf(entries))
	return nil
}

func referrerEntry(manifest store.Manifest) ocispec.Descriptor {
	var body ocispec.Manifest
	_ = json.Unmarshal(manifest.Raw, &body) // whatever fields are sound describe it
	entry := manifest.Descriptor()
	entry.ArtifactType = cmp.Or(body.ArtifactType, body.Config.MediaType)
	entry.Annotations = body.Annotations
	return entry
}
