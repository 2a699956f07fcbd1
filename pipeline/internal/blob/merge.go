package blob

import (
	"cmp"
	"context"

	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Memory is the run's budget.
func (f *Fetcher) Memory() *sched.Budget { return f.memory }

// WithFiles merges scanned layers once the budget has room. look must neither keep the file system nor wait.
func (f *Fetcher) WithFiles(ctx context.Context, layers []*scan.Layer, look func(*scan.FileSystem)) (err error) {
	stopped := f.memory.Merging(ctx, scan.MergedBytes(layers), func() {
		files := scan.Merge(layers)
		if err = files.Err(); err == nil {
			look(files)
		}
	})
	return cmp.Or(stopped, err)
}
