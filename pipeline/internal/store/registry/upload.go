package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// upload is one blob on its way to a repository, through all of its attempts.
type upload struct {
	to   *writer
	blob ocispec.Descriptor
	open store.Opener
	// sibling is the repository to mount from, or "".
	sibling string
	tries   *streak

	// session is where the next request goes, and minChunk the least that it takes as a chunk.
	session  *url.URL
	minChunk int64
	// sentSize is the size of the last request's body, and cut means that it failed as at a proxy's deadline.
	sentSize int64
	cut      bool

	// lowered is the size of chunks once a request has been too large.
	lowered int64
	// content is what chunks are taken from. The session has offset bytes of it, and none has had more than furthest.
	content          io.ReadCloser
	offset, furthest int64
}

// PutBlob takes two round trips: a POST, then one PUT of a known length. A failed PUT leaves its session in an
// unknown state, so each attempt opens a new one. A blob that is too large for one request goes in chunks.
func (w *writer) PutBlob(ctx context.Context, blob ocispec.Descriptor, sibling string, open store.Opener) error {
	tries := w.host.outages.uploads.streak(w.name.Repository)
	u := &upload{to: w, blob: blob, open: open, sibling: sibling, tries: tries}
	defer u.abandon()
	err := w.host.retry(ctx, u.tries, func() error {
		return store.RetryYielded(func() error { return u.attempt(ctx) })
	})
	// Only a size that has worked is for the others too, since a full quota may also be told with a 413.
	if err == nil && u.lowered > 0 {
		w.host.chunkSize.Store(u.chunkSize())
	}
	if err != nil && u.cut {
		err = fmt.Errorf("%w; if a proxy in front of the registry ends slow requests, raise its read timeout", err)
	}
	return w.explain(err, "uploading", blob.Digest.String(), true)
}

// attempt keeps its session after a failure only if that has chunks, and may go on.
func (u *upload) attempt(ctx context.Context) error {
	for {
		err := u.sendBlob(ctx)
		if isTooLarge(err) {
			u.abandon()
			if err := u.lower(err); err != nil {
				return err
			}
			continue
		}
		e := store.AsError(err)
		if e == nil || isPermanent(err) || !e.Transient || u.offset == 0 {
			u.abandon()
		}
		if e != nil && !isPermanent(err) && sessionLost(e) {
			e.Transient = true
		}
		return err
	}
}

// abandon leaves the session to the registry's own clean-up.
func (u *upload) abandon() {
	if u.content != nil {
		_ = u.content.Close()
	}
	u.session, u.content, u.offset = nil, nil, 0
}

func (u *upload) sendBlob(ctx context.Context) error {
	u.sentSize = 0
	if u.session != nil {
		if err := u.resume(ctx); err != nil {
			return err
		}
	}
	if u.session == nil {
		err := u.start(ctx)
		if u.sibling != "" && store.Refused(err) {
			u.sibling = "" // a refused mount is no reason not to upload
			err = u.start(ctx)
		}
		if u.mountsFromItself() {
			u.sibling = "" // it is only a guess, so no later attempt depends on it
		}
		if err != nil || u.session == nil {
			return err
		}
	}
	if size := u.chunkSize(); size > 0 && (size < u.blob.Size || u.offset > 0) {
		return u.sendChunks(ctx, size)
	}
	return u.commit(ctx, u.open, u.blob.Size)
}

func (u *upload) mountsFromItself() bool { return u.sibling == u.to.name.Repository }

// start opens a session, unless the blob is mounted.
func (u *upload) start(ctx context.Context) error {
	post := u.to.request(http.MethodPost, "blobs/uploads/", http.StatusAccepted)
	post.streak = u.tries
	if u.sibling != "" {
		post.path += "?" + url.Values{"mount": {u.blob.Digest.String()}, "from": {u.sibling}}.Encode()
		post.accept = append(post.accept, http.StatusCreated)
	}
	if u.sibling != "" && !u.mountsFromItself() {
		post.scopes = append(post.scopes, scope(u.sibling, transport.PullScope))
	}
	err := u.to.host.callOnce(ctx, post, func(response *http.Response) error {
		if response.StatusCode == http.StatusCreated {
			return nil
		}
		u.minChunk, _ = strconv.ParseInt(response.Header.Get("Oci-Chunk-Min-Length"), 10, 64)
		return u.follow(response)
	})
	return u.to.createIfMissing(ctx, err)
}

// follow takes the session's address from an answer. Each may change it.
func (u *upload) follow(response *http.Response) error {
	session, err := response.Location()
	switch base := u.to.host.base; {
	case errors.Is(err, http.ErrNoLocation) && u.session != nil:
		return nil
	case err != nil:
		return errors.New("the registry gave no address for the upload")
	case session.Host == base.Host: // a registry behind a TLS proxy often names its own plain scheme
		session.Scheme = base.Scheme
	}
	if !u.to.host.mayBePlain(session) {
		return fmt.Errorf("the registry wants the upload over plain HTTP at %s: "+
			"mark that host `plain-http: true` to allow it", session.Host)
	}
	u.session = session
	return nil
}

// commit ends the session, with the whole blob, or with no body after its chunks.
func (u *upload) commit(ctx context.Context, body store.Opener, size int64) error {
	put := u.request(http.MethodPut, http.StatusCreated, http.StatusNoContent, http.StatusOK)
	if put.url.RawQuery != "" {
		put.url.RawQuery += "&"
	}
	put.url.RawQuery += "digest=" + url.QueryEscape(u.blob.Digest.String())
	put.body, put.size, put.commits = body, size, u.offset
	return u.send(ctx, put, nil)
}

// request is one to the session.
func (u *upload) request(method string, accept ...int) *request {
	r := u.to.request(method, "", accept...)
	r.url, r.streak = new(*u.session), u.tries
	r.header = http.Header{"Content-Type": {"application/octet-stream"}}
	r.slots = []*sched.Limiter{u.to.host.uploads, u.to.host.limiter}
	return r
}

func (u *upload) send(ctx context.Context, r *request, read func(*http.Response) error) error {
	host := u.to.host
	u.sentSize = r.size
	err := host.callOnce(ctx, r, read)
	if err == nil {
		host.uploads.Succeeded()
	}
	// An upload that fails at once was not slow.
	const minDeadline = 200 * time.Millisecond
	e := store.AsError(err)
	u.cut = e != nil && !isPermanent(err) && e.Transient && !e.Unreachable &&
		!r.sentAt.IsZero() && time.Since(r.sentAt) > minDeadline
	// Fewer uploads at a time each get more of the link, and so end sooner.
	if u.cut {
		host.uploads.HalveSince(r.sentAt)
	}
	return err
}

// sessionLost is also what a token that ran out while the body was on its way leads to.
func sessionLost(e *store.Error) bool {
	return !immutableWords.MatchString(e.Message) && (e.Code == "BLOB_UPLOAD_UNKNOWN" ||
		e.Code == "BLOB_UPLOAD_INVALID" || e.Status == http.StatusRequestedRangeNotSatisfiable)
}
