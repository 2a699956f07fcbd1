package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// repository reads one repository of a host.
type repository struct {
	host     *host
	name     config.Reference
	mayWrite bool
	// isSource means that the repository may be a cache of another.
	isSource bool
}

var acceptManifests = http.Header{"Accept": {strings.Join([]string{
	ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest,
	store.DockerList, store.DockerManifest, store.DockerSchema1, "*/*",
}, ", ")}}

func (r *repository) Name() config.Reference { return r.name }

// PrecedesWrites is for store.LookupOrAssume.
func (r *repository) PrecedesWrites() bool { return r.mayWrite }

func (r *repository) request(method, path string, accept ...int) *request {
	actions := transport.PullScope
	if r.mayWrite {
		actions = "pull,push"
	}
	return &request{
		method: method, path: r.name.Repository + "/" + path, accept: accept, slots: []*sched.Limiter{r.host.limiter},
		repository: r.name.Repository, scopes: []string{scope(r.name.Repository, actions)}, mayWrite: r.mayWrite,
		toMirror: !r.isSource,
	}
}

func scope(repository, actions string) string { return name.Registry{}.Repo(repository).Scope(actions) }

// explain says what failed where, and what to do about it.
func (r *repository) explain(err error, doing, ref string, writing bool) error {
	if err == nil {
		return nil
	}
	place := r.name
	if store.IsDigest(ref) {
		place.Digest = digest.Digest(ref)
	} else {
		place.Tag = ref
	}
	next := r.host.advice(err, ref, writing)
	err = r.host.withCause(err, next, writing)
	if next != "" {
		return fmt.Errorf("%s %s: %w; %s", doing, place, err, next)
	}
	return fmt.Errorf("%s %s: %w", doing, place, err)
}

func (r *repository) Resolve(ctx context.Context, ref string) (digest.Digest, error) {
	found, err := r.resolve(ctx, ref)
	if err == nil {
		r.host.knownManifests.Store(r.name.Repository, found)
	}
	return found, err
}

func (r *repository) resolve(ctx context.Context, ref string) (found digest.Digest, err error) {
	head := r.request(http.MethodHead, "manifests/"+ref, http.StatusOK)
	head.header = acceptManifests
	err = r.host.call(ctx, head, func(response *http.Response) error {
		found, _ = digest.Parse(response.Header.Get("Docker-Content-Digest"))
		return nil
	})
	// A HEAD has no body to say why it was refused, and some registries give it no digest.
	switch {
	case err == nil && store.IsDigest(ref):
		return digest.Digest(ref), nil
	case err == nil && found.Validate() == nil:
		return found, nil
	case err == nil, store.Refused(err) && !errors.Is(err, store.ErrNotFound):
		m, err := r.Manifest(ctx, ref)
		return m.Digest, err
	}
	return "", r.explain(err, "looking up", ref, false)
}

// Manifest fetches again what looks damaged. Only the same bytes twice are taken for the registry's own.
func (r *repository) Manifest(ctx context.Context, ref string) (store.Manifest, error) {
	var previous digest.Digest
	for range store.MaxDamagedReads {
		raw, header, err := r.fetchManifest(ctx, ref)
		if err != nil {
			return store.Manifest{}, r.explain(r.markWithheld(err, ref), "reading", ref, false)
		}
		m, err := store.CheckedManifest(raw, header.Get("Content-Type"), ref)
		intact := err == nil && (store.IsDigest(ref) || isIntact(m, header))
		if intact {
			r.host.knownManifests.Store(r.name.Repository, m.Digest)
		}
		if intact || digest.FromBytes(raw) == previous {
			return m, r.explain(err, "reading", ref, false)
		}
		previous = digest.FromBytes(raw)
	}
	return store.Manifest{}, r.explain(store.ErrDamaged, "reading", ref, false)
}

// isIntact judges a manifest that was asked for by tag.
func isIntact(m store.Manifest, header http.Header) bool {
	stated, err := digest.Parse(header.Get("Docker-Content-Digest"))
	if err != nil || m.MediaType == store.DockerSchema1 {
		return json.Valid(m.Raw)
	}
	return stated == stated.Algorithm().FromBytes(m.Raw)
}

func (r *repository) fetchManifest(ctx context.Context, ref string) (raw []byte, header http.Header, err error) {
	get := r.request(http.MethodGet, "manifests/"+ref, http.StatusOK)
	get.header = acceptManifests
	err = r.host.call(ctx, get, func(response *http.Response) (err error) {
		header = response.Header
		raw, err = store.ReadManifest(response.Body)
		if err == nil && bytes.HasPrefix(bytes.TrimSpace(raw), []byte("<")) {
			return webPageError(response)
		}
		return err
	})
	return raw, header, err
}

// HasBlob asks with a HEAD, and confirms a doubtful answer with a GET of one byte. ECR Public refuses every
// blob HEAD, and Harbor's proxy cache answers 404 for a blob that it has yet to fetch. A mirror's 404 is believed,
// since every upload begins with one.
func (r *repository) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	var err error
	skipHead := r.host.refusesBlobHead.Load()
	if !skipHead {
		err = r.host.call(ctx, r.blobRequest(http.MethodHead, blob), nil)
	}
	headRefused := store.Refused(err) && !errors.Is(err, store.ErrNotFound)
	if skipHead || headRefused || r.isSource && errors.Is(err, store.ErrNotFound) {
		get := r.blobRequest(http.MethodGet, blob)
		get.header = http.Header{"Range": {"bytes=0-0"}}
		get.accept = append(get.accept, http.StatusRequestedRangeNotSatisfiable) // an empty blob
		err = r.host.call(ctx, get, nil)
	}
	if headRefused && err == nil {
		r.host.refusesBlobHead.Store(true)
	}
	// Some registries refuse any read of a repository that does not exist yet. The upload will tell if it was meant.
	if r.mayWrite && errors.Is(err, store.ErrDenied) {
		r.host.refusedBlobs.Store(r.name.Repository, true)
		return false, nil
	}
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, r.explain(err, "looking for the blob", blob.Digest.String(), false)
}

// HasRefusedBlobs is for store.Gaps.
func (r *repository) HasRefusedBlobs() bool {
	_, refused := r.host.refusedBlobs.Load(r.name.Repository)
	return refused
}

func (r *repository) blobRequest(method string, blob ocispec.Descriptor) *request {
	request := r.request(method, "blobs/"+blob.Digest.String(), http.StatusOK, http.StatusPartialContent)
	request.blob = &blob
	return request
}

// ServesManifests reports whether the repository shows a manifest that this run has seen or put there.
func (r *repository) ServesManifests(ctx context.Context) bool {
	known, found := r.host.knownManifests.Load(r.name.Repository)
	if !found {
		return false
	}
	_, err := r.Resolve(ctx, known.(digest.Digest).String())
	return err == nil
}
