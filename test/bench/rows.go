package main

import (
	"os"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// row is one comparison. fixarch is its first tool.
type row struct {
	name     string
	workload string
	tools    []tool
	// before prepares a trial, and is not measured. It may be nil.
	before func(*trial, tool)
	// direct leaves out the delay and the cap.
	direct bool
	// long rows run once.
	long bool
	// fillsNoMirror is for rows that are not meant to put the images on the mirror's registry.
	fillsNoMirror bool
}

var workloads = map[string]func(Store) []image{
	"release": release, "tags": tags(6, 10), "giant": giant, "200 tags": tags(20, 10), "2000 tags": tags(20, 100),
	"16x30000": manyFiles(16, 30_000), "64x30000": manyFiles(64, 30_000), "64x100000": manyFiles(64, 100_000),
	"deep paths": deepPaths, "large config": largeConfig,
	"one digest": oneDigest, "many layers": manyLayers, "none": func(Store) []image { return nil },
}

func rows(program string) []row {
	unsigned, signed := fixarch(program, ""), fixarch(program, signing)
	all, alone := []tool{unsigned, regsync(), crane(), skopeo()}, []tool{unsigned}
	allSigned := []tool{signed, regsyncThenCosign()}
	refused := []tool{refusing(program, "is over the limit of")}
	limited := []tool{{"fixarch", func(t *trial) {
		t.writeConfig(t.mirror, "")
		t.run("/usr/bin/env", "GOMEMLIMIT=100MiB", program, "publish", "--jobs", "1000")
	}}}
	fillCache := func(t *trial, _ tool) {
		t.writeConfig(t.mirror, "")
		t.run(program, "plan")
	}
	return append([]row{
		{name: "release", workload: "release", tools: all},
		{name: "release, signed", workload: "release", tools: allSigned},
		{name: "release, no delay or cap", workload: "release", tools: all, direct: true},
		{name: "release, nothing changed", workload: "release", tools: all[:2], before: runAndRemoveCache, long: true},
		{
			name: "release, signed, nothing changed", workload: "release", tools: []tool{signed},
			before: runAndRemoveCache, long: true,
		},
		{name: "60 tags", workload: "tags", tools: all},
		{name: "60 tags, signed", workload: "tags", tools: allSigned, long: true},
		{name: "1 GB executable", workload: "giant", tools: alone, long: true},
		{name: "200 tags", workload: "200 tags", tools: alone, long: true},
		{name: "2,000 tags", workload: "2000 tags", tools: alone, long: true},
		{name: "16 images of 30,000 files", workload: "16x30000", tools: alone, long: true},
		{name: "16 images of 30,000 files, cache warm", workload: "16x30000", tools: alone, before: fillCache, long: true},
		{name: "16 images of 30,000 files, 100 MiB limit", workload: "16x30000", tools: limited, long: true},
		{
			name: "16 images of 30,000 files, in a container of 128 MiB", workload: "16x30000",
			tools: []tool{inContainer(program, 128<<20)}, long: true,
		},
		{name: "64 images of 30,000 files", workload: "64x30000", tools: alone, long: true},
		{name: "64 images of 100,000 files", workload: "64x100000", tools: alone, long: true},
		{name: "5,000 paths 2,000 folders deep", workload: "deep paths", tools: refused, long: true, fillsNoMirror: true},
		{name: "1,024 entries of one 15 MiB config", workload: "large config", tools: refused, long: true, fillsNoMirror: true},
	}, append(costRows(program), podRows(program)...)...)
}

func runAndRemoveCache(t *trial, with tool) {
	with.run(t)
	Check(os.RemoveAll(t.cacheDir()))
}
