package fake

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Contents is all that a repository held at one moment, with or without a tag.
type Contents struct {
	Tags      map[string]digest.Digest
	Manifests map[digest.Digest]*Links
	Blobs     map[digest.Digest]bool

	// listsReferrers means that the registry has the referrers API.
	listsReferrers bool
}

// Links is what a manifest names.
type Links struct {
	Config            ocispec.Descriptor
	Layers, Manifests []ocispec.Descriptor
	Subject           ocispec.Descriptor
}

// Blobs lists the layers and the config.
func (l *Links) Blobs() (blobs []digest.Digest) {
	for _, layer := range l.Layers {
		blobs = append(blobs, layer.Digest)
	}
	if l.Config.Digest != "" {
		blobs = append(blobs, l.Config.Digest)
	}
	return blobs
}

// Repositories lists those that have been asked for, sorted.
func (r *Registry) Repositories() []string {
	r.repositories.mu.Lock()
	defer r.repositories.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.repositories.byName)), func(name string) bool { return name == "" })
}

// Contents costs no request.
func (r *Registry) Contents(repository string) Contents {
	c := r.repositories.named(repository).handler.copy()
	c.listsReferrers = r.repositories.referrers
	return c
}

// Under gives the roots and all manifests below them, as far as they are there.
func (c Contents) Under(roots ...digest.Digest) map[digest.Digest]bool {
	found := map[digest.Digest]bool{}
	for _, root := range roots {
		c.addTree(found, root)
	}
	return found
}

func (c Contents) addTree(found map[digest.Digest]bool, root digest.Digest) {
	if links := c.Manifests[root]; links != nil && !found[root] {
		found[root] = true
		for _, child := range links.Manifests {
			c.addTree(found, child.Digest)
		}
	}
}

// Reached gives the manifests that a tag leads to. With the referrers API, a subject leads to its referrers.
func (c Contents) Reached() map[digest.Digest]bool {
	reached := c.Under(slices.Collect(maps.Values(c.Tags))...)
	for known := 0; c.listsReferrers && known < len(reached); {
		known = len(reached)
		for d, links := range c.Manifests {
			if reached[links.Subject.Digest] {
				c.addTree(reached, d)
			}
		}
	}
	return reached
}

func (c Contents) tagsOf(d digest.Digest) (tags []string) {
	for tag, tagged := range c.Tags {
		if tagged == d {
			tags = append(tags, tag)
		}
	}
	return tags
}

// ledger notes the writes that a repository's handler accepts, since that cannot list what has no tag.
type ledger struct {
	handler http.Handler

	mu       sync.Mutex
	contents Contents
}

func newLedger(handler http.Handler) *ledger {
	return &ledger{handler: handler, contents: Contents{
		Tags: map[string]digest.Digest{}, Manifests: map[digest.Digest]*Links{}, Blobs: map[digest.Digest]bool{},
	}}
}

func (l *ledger) copy() Contents {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.contents
	return Contents{Tags: maps.Clone(c.Tags), Manifests: maps.Clone(c.Manifests), Blobs: maps.Clone(c.Blobs)}
}

func (l *ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var match []string
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		match = route.FindStringSubmatch(r.URL.Path)
	}
	if match == nil {
		l.handler.ServeHTTP(w, r)
		return
	}
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	Relay(w, l.write(r, match[2], match[3], body))
}

func (l *ledger) write(r *http.Request, kind, ref string, body []byte) *httptest.ResponseRecorder {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer := httptest.NewRecorder()
	l.handler.ServeHTTP(answer, r)
	switch c := l.contents; {
	case r.Method == http.MethodDelete && answer.Code == http.StatusAccepted && kind == "blobs":
		delete(c.Blobs, digest.Digest(ref))
	case r.Method == http.MethodDelete && answer.Code == http.StatusAccepted:
		delete(c.Tags, ref)
		delete(c.Manifests, digest.Digest(ref))
	case answer.Code == http.StatusCreated && kind == "manifests":
		d, links := digest.FromBytes(body), new(Links)
		_ = json.Unmarshal(body, links) // a manifest of another shape names nothing
		c.Manifests[d] = links
		if ref != d.String() {
			c.Tags[ref] = d
		}
	case answer.Code == http.StatusCreated:
		c.Blobs[digest.Digest(r.URL.Query().Get("digest"))] = true
	}
	return answer
}

// Relay sends an answer that was recorded.
func Relay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}
