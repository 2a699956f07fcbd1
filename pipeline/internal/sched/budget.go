package sched

import (
	"context"
	"runtime"
	"runtime/debug"

	"golang.org/x/sync/semaphore"
)

// Budget has one part for each kind of work whose memory an image decides. The parts are separate so that
// work which holds one never waits for work that needs the same.
type Budget struct {
	// Scanners is for the layers that are being read, and Buffers for what they hold beyond the least.
	Scanners, Buffers *Pool
	// Documents is for unusually large manifests and configs.
	Documents *Pool
	// Patches is for the file systems that patches keep while they download.
	Patches *Pool

	total      int64
	mergeBytes int64
	merges     *semaphore.Weighted
}

const (
	// ample is as much as two cores can keep busy, and each further core adds perCore.
	ample, perCore = 128 << 20, 16 << 20
	// least lets a few small scans run side by side.
	least = 8 << 20
	// imageBytes is what an image in progress takes outside the budget, for its goroutines and manifests.
	imageBytes = 512 << 10
)

// ProcessBudget keeps within the Go runtime's memory limit, which GOMEMLIMIT sets.
func ProcessBudget() *Budget {
	return NewBudget(sizeFor(debug.SetMemoryLimit(-1), runtime.GOMAXPROCS(0)))
}

// sizeFor leaves two thirds of a limit for garbage, and for what is not counted.
func sizeFor(limit int64, cores int) int64 {
	return max(least, min(limit/3, ample+perCore*int64(max(0, cores-2))))
}

// NewBudget shares out a number of bytes.
func NewBudget(total int64) *Budget {
	return &Budget{
		Scanners: NewPool(total / 4), Buffers: NewPool(total / 4),
		Documents: NewPool(total / 8), Patches: NewPool(total / 8),
		total: total, mergeBytes: total / 4, merges: semaphore.NewWeighted(total / 4),
	}
}

// Images is how many images may be in progress at once.
func (b *Budget) Images() int { return max(1, int(b.total/imageBytes)) }

// Merging runs work that builds a file system of some size. If that cannot fit the budget, it runs alone.
// The work must wait for nothing else, such as a registry.
func (b *Budget) Merging(ctx context.Context, bytes int64, work func()) error {
	share := min(bytes, b.mergeBytes)
	if b.merges.Acquire(ctx, share) != nil {
		return context.Cause(ctx)
	}
	defer b.merges.Release(share)
	work()
	if bytes > b.mergeBytes {
		runtime.GC() // or the next one would be built beside this one's garbage
	}
	return nil
}
