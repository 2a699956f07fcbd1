package pipeline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// MergeLocks joins the locks that the shards of one run wrote.
func MergeLocks(locks ...[]byte) ([]byte, error) {
	var files []*lock.File
	for i, data := range locks {
		file, err := lock.Parse(data)
		if err != nil {
			return nil, run.Usage("lock %d of %d: %w", i+1, len(locks), err)
		}
		files = append(files, file)
	}
	merged, err := lock.Merge(files)
	if err != nil {
		return nil, &UsageError{Err: err}
	}
	return merged.Bytes(), nil
}

// MergeReports joins the JSON reports of all the shards of one run.
func MergeReports(reports ...[]byte) (*Report, error) {
	merged := &Report{Version: reportVersion, Images: []*Image{}}
	var shards []string
	for i, data := range reports {
		var r Report
		switch err := json.Unmarshal(data, &r); {
		case r.Version > reportVersion:
			return nil, run.Usage("report version %d needs a newer fixarch: this one reads version %d",
				r.Version, reportVersion)
		case err != nil || r.Version != reportVersion || r.Command == "" || slices.Contains(r.Images, nil) ||
			slices.Contains(r.Workloads, nil):
			return nil, run.Usage("report %d of %d is not a whole JSON report: write it with --report FILE.json",
				i+1, len(reports))
		case i > 0 && (r.Command != merged.Command || r.Mirror != merged.Mirror):
			return nil, run.Usage("the reports are of %s on %s and of %s on %s: merge only the shards of one run",
				merged.Command, merged.Mirror, r.Command, r.Mirror)
		}
		merged.Command, merged.Config, merged.Mirror = r.Command, r.Config, r.Mirror
		merged.Images = append(merged.Images, r.Images...)
		merged.Workloads = append(merged.Workloads, r.Workloads...)
		merged.Only = filter.AppendNew(merged.Only, r.Only...)
		merged.Stale = filter.SortedSet(merged.Stale, r.Stale)
		merged.Refresh = merged.Refresh || r.Refresh
		merged.Changed = merged.Changed || r.Changed
		merged.coverTimeOf(&r)
		merged.Notes = filter.AppendNew(merged.Notes, r.Notes...)
		if r.Shard != "" {
			shards = append(shards, r.Shard)
		}
	}
	slices.SortStableFunc(merged.Images, func(a, b *Image) int { return cmp.Compare(a.Line, b.Line) })
	return merged, checkShards(shards)
}

// checkShards keeps a shard that died without a report from going unnoticed.
func checkShards(shards []string) error {
	if len(shards) == 0 {
		return nil
	}
	var index, count int
	if _, err := fmt.Sscanf(shards[0], "%d/%d", &index, &count); err != nil {
		return run.Usage("%q is not a shard", shards[0])
	}
	for i := range count {
		if name := fmt.Sprintf("%d/%d", i, count); !slices.Contains(shards, name) {
			return run.Usage("the report of shard %s is missing: run that shard again", name)
		}
	}
	if len(shards) > count {
		return run.Usage("there are %d reports for %d shards: give each once", len(shards), count)
	}
	return nil
}

// coverTimeOf makes a report last from the earlier start to the later end.
func (r *Report) coverTimeOf(shard *Report) {
	if shard.Time.IsZero() {
		return
	}
	start, end := shard.start(), shard.Time
	if !r.Time.IsZero() && r.start().Before(start) {
		start = r.start()
	}
	if r.Time.After(end) {
		end = r.Time
	}
	r.setTime(start, end)
}

func (r *Report) start() time.Time {
	return r.Time.Add(-time.Duration(r.DurationSeconds * float64(time.Second)))
}
