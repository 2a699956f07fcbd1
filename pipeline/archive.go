package pipeline

import (
	"context"
	"errors"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/airgap"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// baseOfUpdate is nil for a whole archive.
func (r *command) baseOfUpdate(ctx context.Context, since string) (*pack.Base, error) {
	if since == "" {
		return nil, nil
	}
	earlier, err := airgap.OpenEarlier(since, r.Pool, resolve.Mirror{Address: r.Config.Mirror, Open: r.Pool.Reader})
	if err != nil {
		return nil, run.Usage("--since %s: %w", since, err)
	}
	base, notes, err := earlier.Base(ctx, r.Finder, r.Jobs)
	r.Notes = append(r.Notes, notes...)
	return &base, err
}

func (r *command) writeArchive(ctx context.Context, export *airgap.Export, base *pack.Base, how ExportOptions) error {
	if base != nil {
		layers, bytes := export.LeaveOut(*base)
		r.Note("This update leaves out %s (%s) that %s had.",
			text.Plural(layers, "layer"), text.Size(bytes), base.Name)
	}
	switch {
	case how.Stream != nil:
		return export.Stream(ctx, r.Spool, how.Stream)
	case how.Split == 0:
		r.Note("Wrote %s.", how.To)
		return export.Write(ctx, r.Spool, how.To)
	}
	paths, err := export.WriteParts(ctx, r.Spool, how.To, how.Split)
	if errors.Is(err, parts.ErrTooMany) {
		return run.Usage("%w: give --split a larger size", err)
	}
	if err == nil {
		count := len(paths) - 1
		r.Note("Wrote %s from %s on, and their list %s. Carry all of them.",
			text.Plural(count, "part"), paths[0], paths[count])
	}
	return err
}
