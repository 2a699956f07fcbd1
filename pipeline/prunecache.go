package pipeline

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// cacheLife is how long a layer's facts are kept. They are needed again only if a changed image shares the layer.
const cacheLife = 30 * 24 * time.Hour

func pruneCache(ctx context.Context, options Options, how PruneOptions) (*Report, error) {
	if len(how.InUse)+len(options.Only)+options.Shard.Count > 0 {
		return nil, run.Usage("--cache trims only the cache: leave out --keep-list, --only and --shard")
	}
	options.Lock = ""
	r, err := begin(ctx, &config.Config{}, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if r.Options.CacheDir == "" {
		return nil, run.Usage("there is no cache folder to trim: name it with --cache-dir")
	}
	files, size, err := scan.StaleFiles(r.Options.CacheDir, time.Now().Add(-cacheLife))
	if err != nil {
		return nil, err
	}
	done := "To remove from the cache, with --yes"
	if how.Delete {
		done = "Removed from the cache"
		for _, file := range files {
			if err := os.Remove(file); err != nil && !errors.Is(err, os.ErrNotExist) {
				return nil, err
			}
		}
	}
	r.Note("%s: the facts of %d layers, %s.", done, len(files), text.Size(size))
	report, err := r.report(ctx, "prune")
	report.DryRun = !how.Delete
	return report, err
}
