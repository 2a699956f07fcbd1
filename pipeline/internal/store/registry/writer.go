package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// writer also writes a repository.
type writer struct{ repository }

// PutBlob takes two round trips: a POST, then one PUT of a known length. A
// failed PUT leaves its session in an unknown state, so each attempt opens a new one.
func (w *writer) PutBlob(ctx context.Context, blob ocispec.Descriptor, sibling string, open store.Opener) error {
	var cut bool
	tries := w.host.outages.uploads.streak(w.name.Repository)
	attempt := func() error {
		session, err := w.startUpload(ctx, tries, blob.Digest, sibling)
		if sibling != "" && store.Refused(err) {
			sibling = "" // a refused mount is no reason not to upload
			session, err = w.startUpload(ctx, tries, blob.Digest, "")
		}
		if err != nil || session == nil {
			return err
		}
		cut, err = w.finishUpload(ctx, tries, session, blob, open)
		return err
	}
	err := w.host.retry(ctx, tries, func() error { return store.RetryYielded(attempt) })
	if err != nil && cut {
		err = fmt.Errorf("%w; if a proxy in front of the registry ends slow requests, raise its read timeout", err)
	}
	return w.explain(err, "uploading", blob.Digest.String(), true)
}

// finishUpload sends the blob, and reports whether a failure looks like a proxy's deadline.
func (w *writer) finishUpload(
	ctx context.Context, tries *streak, session *url.URL, blob ocispec.Descriptor, open store.Opener,
) (cut bool, err error) {
	if session.RawQuery != "" {
		session.RawQuery += "&"
	}
	session.RawQuery += "digest=" + url.QueryEscape(blob.Digest.String())
	put := w.request(http.MethodPut, "", http.StatusCreated, http.StatusNoContent, http.StatusOK)
	put.url = session
	put.body = open
	put.size = blob.Size
	put.streak = tries
	put.header = http.Header{"Content-Type": {"application/octet-stream"}}
	put.slots = []*sched.Limiter{w.host.uploads, w.host.limiter}
	err = w.host.callOnce(ctx, put, nil)
	if err == nil {
		w.host.uploads.Succeeded()
	}
	e := store.AsError(err)
	if e == nil || isPermanent(err) {
		return false, err
	}
	// An upload that fails at once was not slow.
	const minDeadline = 200 * time.Millisecond
	cut = e.Transient && !e.Unreachable && !put.sentAt.IsZero() && time.Since(put.sentAt) > minDeadline
	// Fewer uploads at a time each get more of the link, and so end sooner.
	if cut {
		w.host.uploads.HalveSince(put.sentAt)
	}
	if sessionLost(e) {
		e.Transient = true
	}
	return cut, err
}

// sessionLost is also what a token that ran out while the body was on its way leads to.
func sessionLost(e *store.Error) bool {
	return !immutableWords.MatchString(e.Message) && (e.Code == "BLOB_UPLOAD_UNKNOWN" ||
		e.Code == "BLOB_UPLOAD_INVALID" || e.Status == http.StatusRequestedRangeNotSatisfiable)
}

// startUpload gives the session's address, or nil if the blob was mounted.
func (w *writer) startUpload(
	ctx context.Context, tries *streak, blob digest.Digest, sibling string,
) (session *url.URL, err error) {
	post := w.request(http.MethodPost, "blobs/uploads/", http.StatusAccepted)
	post.streak = tries
	if sibling != "" {
		post.path += "?" + url.Values{"mount": {blob.String()}, "from": {sibling}}.Encode()
		post.scopes = append(post.scopes, scope(sibling, transport.PullScope))
		post.accept = append(post.accept, http.StatusCreated)
	}
	err = w.host.callOnce(ctx, post, func(response *http.Response) error {
		if response.StatusCode == http.StatusCreated {
			return nil
		}
		session, err = response.Location()
		if err != nil {
			return errors.New("the registry gave no address for the upload")
		}
		// A registry behind a TLS proxy often names its own plain scheme.
		if session.Host == post.url.Host {
			session.Scheme = post.url.Scheme
		}
		if !w.host.mayBePlain(session) {
			return fmt.Errorf("the registry wants the upload over plain HTTP at %s: "+
				"mark that host `plain-http: true` to allow it", session.Host)
		}
		return nil
	})
	return session, err
}

func (w *writer) PutManifest(ctx context.Context, ref string, m store.Manifest) error {
	put := w.request(http.MethodPut, "manifests/"+ref,
		http.StatusCreated, http.StatusOK, http.StatusAccepted, http.StatusNoContent)
	put.body = store.FromBytes(m.Raw)
	put.size = int64(len(m.Raw))
	put.header = http.Header{"Content-Type": {m.MediaType}}
	checkStored := func(response *http.Response) error {
		stored, err := digest.Parse(response.Header.Get("Docker-Content-Digest"))
		if err == nil && stored != stored.Algorithm().FromBytes(m.Raw) {
			return fmt.Errorf("the registry changed the manifest from %s to %s, which voids its signatures",
				m.Digest, stored)
		}
		return nil
	}
	put.streak = w.host.outages.others.streak(put.repository)
	err := w.host.retry(ctx, put.streak, func() error {
		return markRefusedURLs(w.host.callOnce(ctx, put, checkStored), m)
	})
	if err == nil {
		w.host.knownManifests.Store(w.name.Repository, m.Digest)
	}
	// An immutable tag refuses even its own digest: after a lost answer, or beside another publisher.
	if store.Refused(err) {
		if current, lookErr := w.Resolve(ctx, ref); lookErr == nil && current == m.Digest {
			return nil
		}
	}
	return w.explain(err, "pushing", ref, true)
}

// Delete removes a tag, or a manifest with all of its tags. What is gone already is no error.
func (w *writer) Delete(ctx context.Context, ref string) error {
	err := w.sendDelete(ctx, ref)
	switch e := store.AsError(err); {
	case e != nil && e.LoginRefused && !errors.Is(err, store.ErrDenied): // the token service's word, not the registry's
	case errors.Is(err, store.ErrNotFound):
		// Some registries say the same of a way of deleting that they lack.
		if current, err := store.Lookup(ctx, w, ref); err != nil || current == "" {
			return err
		}
		return fmt.Errorf("%w: %s", store.ErrNoDelete, err.Error())
	case store.HasStatus(err, http.StatusBadRequest), store.HasStatus(err, http.StatusMethodNotAllowed),
		store.HasStatus(err, http.StatusNotImplemented):
		return fmt.Errorf("%w: %w", store.ErrNoDelete, err)
	case errors.Is(err, store.ErrDenied):
		return fmt.Errorf("deleting %s from %s: %w; sign in with an account that may delete there", ref, w.name, err)
	}
	return w.explain(err, "deleting", ref, false)
}

// sendDelete asks for the right to delete, which no other request does. Quay's token service knows no such right,
// and lets whoever may push delete.
func (w *writer) sendDelete(ctx context.Context, ref string) error {
	for {
		remove := w.request(http.MethodDelete, "manifests/"+ref,
			http.StatusAccepted, http.StatusOK, http.StatusNoContent)
		asks := !w.host.lacksDeleteScope.Load()
		if asks {
			remove.scopes = []string{scope(w.name.Repository, "pull,push,delete")}
		}
		err := w.host.call(ctx, remove, nil)
		if !asks || !store.HasStatus(err, http.StatusBadRequest) || !store.AsError(err).LoginRefused {
			return err
		}
		w.host.lacksDeleteScope.Store(true)
	}
}
