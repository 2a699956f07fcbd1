package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// registryWriter also writes a repository.
type registryWriter struct{ registry }

// HasBlob takes a refusal for "no": some registries refuse any read of a
// repository that does not exist yet, and the upload will tell if it was meant.
func (w *registryWriter) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	has, err := w.registry.HasBlob(ctx, blob)
	if errors.Is(err, ErrDenied) {
		return false, nil
	}
	return has, err
}

// PutBlob takes two round trips: a POST, then one PUT of a known length. A
// failed PUT leaves its session in an unknown state, so each attempt opens a new one.
func (w *registryWriter) PutBlob(ctx context.Context, blob ocispec.Descriptor, sibling string, open Opener) error {
	err := w.host.retry(ctx, func() error {
		session, err := w.startUpload(ctx, blob.Digest, sibling)
		if sibling != "" && Refused(err) {
			sibling = "" // a refused mount is no reason not to upload
			session, err = w.startUpload(ctx, blob.Digest, "")
		}
		if err != nil || session == nil {
			return err
		}
		if session.RawQuery != "" {
			session.RawQuery += "&"
		}
		session.RawQuery += "digest=" + url.QueryEscape(blob.Digest.String())
		put := w.request(http.MethodPut, "", http.StatusCreated, http.StatusNoContent, http.StatusOK)
		put.url, put.body, put.size = session, open, blob.Size
		put.header = http.Header{"Content-Type": {"application/octet-stream"}}
		err = w.host.callOnce(ctx, put, nil)
		// The session was lost, or the token ran out while the body was on its way.
		if e := asError(err); e != nil && !errors.As(err, new(final)) && !immutableWords.MatchString(e.Message) &&
			(e.Code == "BLOB_UPLOAD_UNKNOWN" || e.Code == "BLOB_UPLOAD_INVALID" || e.Status == http.StatusRequestedRangeNotSatisfiable) {
			e.transient = true
		}
		return err
	})
	return w.explain(err, "uploading", blob.Digest.String(), true)
}

// startUpload gives the session's address, or nil if the blob was mounted.
func (w *registryWriter) startUpload(ctx context.Context, blob digest.Digest, sibling string) (session *url.URL, err error) {
	post := w.request(http.MethodPost, "blobs/uploads/", http.StatusAccepted)
	if sibling != "" {
		post.path += "?" + url.Values{"mount": {blob.String()}, "from": {sibling}}.Encode()
		post.scopes = append(post.scopes, "repository:"+sibling+":pull")
		post.accept = append(post.accept, http.StatusCreated)
	}
	err = w.host.callOnce(ctx, post, func(response *http.Response) error {
		if response.StatusCode == http.StatusCreated {
			return nil
		}
		if session, err = response.Location(); err != nil {
			return errors.New("the registry gave no address for the upload")
		}
		// A registry behind a TLS proxy often names its own plain scheme.
		if session.Host == post.url.Host {
			session.Scheme = post.url.Scheme
		}
		if !w.host.mayBePlain(session) {
			return fmt.Errorf("the registry wants the upload over plain HTTP at %s: mark that host `plain-http: true` to allow it", session.Host)
		}
		return nil
	})
	return session, err
}

func (w *registryWriter) PutManifest(ctx context.Context, ref string, m Manifest) error {
	put := w.request(http.MethodPut, "manifests/"+ref, http.StatusCreated, http.StatusOK, http.StatusAccepted, http.StatusNoContent)
	put.body, put.size, put.header = FromBytes(m.Raw), int64(len(m.Raw)), http.Header{"Content-Type": {m.MediaType}}
	err := w.host.call(ctx, put, func(response *http.Response) error {
		if stored, err := digest.Parse(response.Header.Get("Docker-Content-Digest")); err == nil && stored != stored.Algorithm().FromBytes(m.Raw) {
			return fmt.Errorf("the registry changed the manifest from %s to %s, which voids its signatures", m.Digest, stored)
		}
		return nil
	})
	// An immutable tag refuses even its own digest: after a lost answer, or beside another publisher.
	if Refused(err) {
		if held, lookErr := w.Resolve(ctx, ref); lookErr == nil && held == m.Digest {
			return nil
		}
	}
	return w.explain(err, "pushing", ref, true)
}

// Lookup finds what a mirror holds under a tag or digest, or "" for nothing.
func Lookup(ctx context.Context, mirror Reader, ref string) (digest.Digest, error) {
	found, err := mirror.Resolve(ctx, ref)
	if Absent(ctx, mirror, ref, err) {
		return "", nil
	}
	return found, err
}

// Absent reports whether an error from a mirror means that ref is not there.
// Some registries refuse to talk about a missing manifest or repository, so a
// refusal counts unless the tag list shows the tag. Harbor hides a manifest
// until it is signed, and pushing that one again does no harm.
func Absent(ctx context.Context, mirror Reader, ref string, err error) bool {
	switch {
	case errors.Is(err, ErrNotFound):
		return true
	case isDigest(ref):
		return errors.Is(err, ErrDenied) || hasStatus(err, http.StatusPreconditionFailed)
	case !errors.Is(err, ErrDenied):
		return false
	}
	tags, err := mirror.Tags(ctx)
	if _, writes := mirror.(Writer); writes && errors.Is(err, ErrDenied) {
		return true // if it is the account, the first write says so
	}
	return errors.Is(err, ErrNotFound) || err == nil && !slices.Contains(tags, ref)
}
