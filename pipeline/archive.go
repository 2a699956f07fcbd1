package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/fixarch/fixarch/pipeline/internal/airgap"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// This file has the forms that an export's archive takes: whole or an update, and in one piece or in parts.

// baseOfUpdate is nil for a whole archive.
func (r *run) baseOfUpdate(ctx context.Context, since string) (*pack.Base, error) {
	if since == "" {
		return nil, nil
	}
	earlier, err := airgap.OpenEarlier(since, r.pool, resolve.Mirror{Address: r.config.Mirror, Open: r.pool.Reader})
	if err != nil {
		return nil, usage("--since %s: %w", since, err)
	}
	base, notes, err := earlier.Base(ctx, r.finder, r.options.Jobs)
	r.notes = append(r.notes, notes...)
	return &base, err
}

func (r *run) writeArchive(ctx context.Context, export *airgap.Export, base *pack.Base, how ExportOptions) error {
	if base != nil {
		layers, bytes := export.LeaveOut(*base)
		r.notes = append(r.notes, fmt.Sprintf("This update leaves out %s (%s) that %s had.",
			english.Plural(layers, "layer", ""), humanize.SIWithDigits(float64(bytes), 1, "B"), base.Name))
	}
	switch {
	case how.Stream != nil:
		return export.Stream(ctx, r.spool, how.Stream)
	case how.Split == 0:
		r.notes = append(r.notes, "Wrote "+how.To+".")
		return export.Write(ctx, r.spool, how.To)
	}
	paths, err := export.WriteParts(ctx, r.spool, how.To, how.Split)
	if errors.Is(err, parts.ErrTooMany) {
		return usage("%w: give --split a larger size", err)
	}
	if err == nil {
		count := len(paths) - 1
		r.notes = append(r.notes, fmt.Sprintf("Wrote %s from %s on, and their list %s. Carry all of them.",
			english.Plural(count, "part", ""), paths[0], paths[count]))
	}
	return err
}
