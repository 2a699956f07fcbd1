package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// createIfMissing takes the error of a write, and makes the repository if that is what it lacked and the settings
// allow it. The write is then worth more attempts, also because a new repository takes a moment to be known.
func (w *writer) createIfMissing(ctx context.Context, err error) error {
	e, h := store.AsError(err), w.host
	if e == nil || e.Code != "NAME_UNKNOWN" || isPermanent(err) || !h.settings.CreateRepositories {
		return err
	}
	create := h.client.options.CreateRepository
	if create == nil {
		return errors.New("the repository does not exist, and this program cannot create one: create it first")
	}
	// A failure is remembered too, so that a repository's blobs do not each ask.
	failure, stopped := h.created.Do(ctx, w.name.Repository, func() (failure, stopped error) {
		return create(ctx, h.settings.Host, w.name.Repository), context.Cause(ctx)
	})
	switch {
	case stopped != nil:
		return stopped
	case failure != nil:
		return fmt.Errorf("the repository does not exist, and could not be created: %w", failure)
	}
	e.Transient = true
	return err
}
