package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Delete removes a tag, or a manifest with all of its tags. What is gone already is no error.
func (w *writer) Delete(ctx context.Context, ref string) error {
	remove := w.request(http.MethodDelete, "manifests/"+ref, http.StatusAccepted, http.StatusOK, http.StatusNoContent)
	// Deleting is a right of its own, which no other request asks for.
	remove.scopes = []string{scope(w.name.Repository, "pull,push,delete")}
	err := w.host.call(ctx, remove, nil)
	switch {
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
