package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// writer also writes a repository.
type writer struct{ repository }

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
	return w.explain(markRefusedKind(err, m), "pushing", ref, true)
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
