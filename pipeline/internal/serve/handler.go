package serve

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Handler answers the requests of clients that pull.
type Handler struct {
	Mirror *Mirror
	// Prefix is the path under which the repositories lie, or "".
	Prefix string
}

// route splits a path into a repository, what is asked for, and its tag or digest.
var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|referrers|tags)/([^/]+)$`)

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if refused := h.answer(w, r); refused != nil {
		refused.write(w)
	}
}

// Health fails while a folder or an archive cannot be read as it should.
func (h Handler) Health() error {
	_, err := h.Mirror.list()
	return err
}

func (h Handler) answer(w http.ResponseWriter, r *http.Request) *refusal {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		return readOnly
	}
	switch r.URL.Path {
	case "/v2", "/v2/":
		writeJSON(w, http.StatusOK, jsonType, struct{}{})
		return nil
	case "/v2/_catalog":
		return h.catalog(w, r)
	}
	match := route.FindStringSubmatch(r.URL.Path)
	if match == nil || match[2] == "tags" && match[3] != "list" {
		return unknownPath
	}
	name, kind, reference := match[1], match[2], match[3]
	isDigest := kind == "blobs" || kind == "referrers" || store.IsDigest(reference)
	if isDigest && digest.Digest(reference).Validate() != nil {
		return invalidDigest
	}
	repository := h.repository(name)
	switch {
	case repository == nil:
		return unknownName
	case kind == "tags":
		return listTags(w, r, name, repository)
	case kind == "referrers":
		return h.referrers(w, r, repository.referrers[digest.Digest(reference)])
	case kind == "blobs":
		return h.blob(w, r, repository, digest.Digest(reference))
	}
	return h.manifest(w, r, repository, reference)
}

func (h Handler) repository(name string) *repository {
	if h.Prefix == "" {
		return h.Mirror.repository(name)
	}
	if name, inside := strings.CutPrefix(name, h.Prefix+"/"); inside {
		return h.Mirror.repository(name)
	}
	return nil
}

func (h Handler) manifest(w http.ResponseWriter, r *http.Request, in *repository, reference string) *refusal {
	d, found := in.find(reference)
	if !found {
		return unknownManifest
	}
	manifest, err := h.Mirror.sources.manifest(d)
	if err != nil {
		return h.failed(err, unknownManifest)
	}
	// The type is the manifest's own word, and a browser must not be told that it is a page.
	if !strings.HasPrefix(manifest.MediaType, "application/vnd.") || strings.HasSuffix(manifest.MediaType, "xml") {
		manifest.MediaType = ""
	}
	sendContent(w, r, d, cmp.Or(manifest.MediaType, jsonType), bytes.NewReader(manifest.Raw))
	return nil
}

func (h Handler) blob(w http.ResponseWriter, r *http.Request, in *repository, d digest.Digest) *refusal {
	if !in.blobs[d] {
		return unknownBlob
	}
	content, err := h.Mirror.sources.open(d)
	if err != nil {
		return h.failed(err, unknownBlob)
	}
	defer content.Close()
	sendContent(w, r, d, "application/octet-stream", content)
	return nil
}

// failed tells the operator why content cannot be read, and the client only that it cannot. Missing content is no
// news: a foreign layer is named and not held.
func (h Handler) failed(err error, ifMissing *refusal) *refusal {
	if errors.Is(err, fs.ErrNotExist) {
		return ifMissing
	}
	h.Mirror.notice("warning: " + err.Error())
	return unreadable
}

// sendContent also answers ranges and conditions.
func sendContent(w http.ResponseWriter, r *http.Request, d digest.Digest, mediaType string, content io.ReadSeeker) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", d.String())
	w.Header().Set("Etag", `"`+d.String()+`"`)
	http.ServeContent(w, r, "", time.Time{}, content)
}
