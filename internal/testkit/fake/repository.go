package fake

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// repository adds to go-containerregistry's handler what Distribution does and it does not.
type repository struct {
	name    string
	handler *ledger
}

func (p *repository) call(method, path string, body []byte) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	p.handler.ServeHTTP(answer, httptest.NewRequest(method, "/v2/"+p.name+"/"+path, bytes.NewReader(body)))
	return answer
}

func (p *repository) has(path string) bool {
	return p.call(http.MethodHead, path, nil).Code == http.StatusOK
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"errors":[{"code":%q,"message":%q}]}`, code, message)
}

// readBody takes the whole body first: the handler holds a lock while it reads, and keeps what arrived of a cut one.
func readBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		refuse(w, http.StatusBadRequest, "SIZE_INVALID", err.Error())
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err == nil
}

func (p *repository) upload(w http.ResponseWriter, r *http.Request) {
	if _, ok := readBody(w, r); ok {
		p.handler.ServeHTTP(w, r)
	}
}

func (p *repository) mount(w http.ResponseWriter, r *http.Request, from *repository, blob string) {
	found := from.call(http.MethodGet, "blobs/"+blob, nil)
	if found.Code != http.StatusOK {
		p.upload(w, r)
		return
	}
	w.Header().Set("Location", "/v2/"+p.name+"/blobs/"+blob)
	w.Header().Set("Docker-Content-Digest", blob)
	w.WriteHeader(p.call(http.MethodPost, "blobs/uploads/?digest="+blob, found.Body.Bytes()).Code)
}

// getBlob serves ranges with an open end too.
func (p *repository) getBlob(w http.ResponseWriter, r *http.Request, blob string) {
	found := p.call(http.MethodGet, "blobs/"+blob, nil)
	if found.Code != http.StatusOK {
		p.handler.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Docker-Content-Digest", blob)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(found.Body.Bytes()))
}

func (p *repository) putManifest(w http.ResponseWriter, r *http.Request, ref string) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	var manifest struct {
		Config            ocispec.Descriptor
		Layers, Manifests []ocispec.Descriptor
	}
	if err := json.Unmarshal(body, &manifest); err != nil {
		refuse(w, http.StatusBadRequest, "MANIFEST_INVALID", err.Error())
		return
	}
	if named, err := digest.Parse(ref); err == nil && named != digest.FromBytes(body) {
		refuse(w, http.StatusBadRequest, "DIGEST_INVALID", "the manifest has another digest")
		return
	}
	for kind, parts := range map[string][]ocispec.Descriptor{
		"manifests/": manifest.Manifests,
		"blobs/":     append(manifest.Layers, manifest.Config),
	} {
		for _, part := range parts {
			if part.Digest != "" && part.URLs == nil && !p.has(kind+part.Digest.String()) {
				refuse(w, http.StatusBadRequest, "MANIFEST_BLOB_UNKNOWN", "the repository lacks "+part.Digest.String())
				return
			}
		}
	}
	p.handler.ServeHTTP(w, r)
}

// deleteManifest takes a digest's tags with it. A tag goes alone.
func (p *repository) deleteManifest(w http.ResponseWriter, r *http.Request, ref string) {
	for _, tag := range p.handler.copy().tagsOf(digest.Digest(ref)) {
		p.call(http.MethodDelete, "manifests/"+tag, nil)
	}
	p.handler.ServeHTTP(w, r)
}

// listReferrers answers for an empty repository too, where a 404 would say that there is no such API.
func (p *repository) listReferrers(w http.ResponseWriter, r *http.Request) {
	if p.call(http.MethodGet, "tags/list", nil).Code == http.StatusOK {
		p.handler.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", ocispec.MediaTypeImageIndex)
	_, _ = fmt.Fprintf(w, `{"schemaVersion":2,"mediaType":%q,"manifests":[]}`, ocispec.MediaTypeImageIndex)
}
