package scan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/scan/dynamic"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/platforms"
)

func newSpill(t *testing.T) *Spill {
	spill := NewSpill(t.TempDir())
	t.Cleanup(spill.Close)
	return spill
}

func randomRecords(count int) (records []record) {
	random := rand.New(rand.NewPCG(uint64(count), 0))
	for i := range count {
		r := record{path: fmt.Sprintf("/app/%d/\xff%x", i/10, random.Uint32())}
		r.kind, r.mode, r.hasACL = Kind(random.IntN(int(Opaque)+1)), uint16(random.IntN(0o10000)), i%7 == 0
		r.uid, r.gid = random.Uint32(), uint32(i%3)
		switch random.IntN(100) {
		case 0:
			r.content = &Content{Text: "\x00\xfe" + r.path, TextState: TextKept}
		case 1:
			r.content = &Content{
				Code:    &platforms.Executable{Format: platforms.ELF, Modules: map[string]string{"m": "v1"}},
				Dynamic: &dynamic.Info{Needed: []string{"libc.so.6"}},
			}
		case 3:
			r.capabilities = random.Uint64()
		case 2:
			r.content = &Content{}
		}
		records = append(records, r)
	}
	return records
}

func layerWith(spill *Spill, records []record) *Layer {
	w := recordWriter{layer: &Layer{}, spill: spill}
	for _, r := range records {
		fixture.Check(w.write(r))
	}
	fixture.Check(w.flush())
	return w.layer
}

func recordsOf(layer *Layer) (records []record) {
	fixture.Check(layer.eachRecord(func(r record) bool {
		records = append(records, r)
		return true
	}))
	return records
}

func TestRecordsComeBackAsTheyWereWritten(t *testing.T) {
	unwritable := newSpill(t)
	layerWith(unwritable, randomRecords(100))
	unwritable.Close()
	for name, spill := range map[string]*Spill{"memory": nil, "disk": newSpill(t), "a disk that fails": unwritable} {
		for _, count := range []int{0, 1, 15_000} {
			want := randomRecords(count)
			if got := recordsOf(layerWith(spill, want)); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: %d records differ", name, count)
			}
		}
	}
}

func TestALayerKeepsItsRecordsOutOfMemory(t *testing.T) {
	const layers, files = 10, 10_000
	liveBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	spill, records := newSpill(t), randomRecords(files)
	for range runtime.GOMAXPROCS(0) { // the compressor has buffers for each core
		layerWith(spill, records[:100])
	}
	var kept []*Layer
	before := liveBytes()
	for range layers {
		kept = append(kept, layerWith(spill, records))
	}
	if each := float64(liveBytes()-before) / (layers * files); each > 3 {
		t.Errorf("each file takes %.1f bytes", each)
	}
	runtime.KeepAlive(kept)
	runtime.KeepAlive(records)
}

func TestASpillThatCannotBeReadIsNoFaultOfTheImage(t *testing.T) {
	spill := newSpill(t)
	layer := layerWith(spill, randomRecords(100))
	spill.Close()
	if err := Merge([]*Layer{layer}).Err(); err == nil || errors.As(err, new(*limits.Error)) {
		t.Errorf("got %v", err)
	}
}

func TestTheEstimateCoversTheFoldersThatPathsImply(t *testing.T) {
	var files []fixture.File
	for i := range 20 {
		files = append(files, fixture.Data(fmt.Sprint(i%15, strings.Repeat("/d", i), "x"), nil))
	}
	layers := []*Layer{fixture.Must(readLayer(bytes.NewReader(fixture.Tar(files...))))}
	var nodes, names int64
	for _, entry := range entriesUnder(Merge(layers), "") {
		nodes, names = nodes+1, names+int64(len(entry.Path)-strings.LastIndex(entry.Path, "/")-1)
	}
	if need := nodes*nodeBytes + names; MergedBytes(layers) < need || MergedBytes(layers) > 2*need {
		t.Errorf("the estimate is %d for %d bytes", MergedBytes(layers), need)
	}
	err := Merge([]*Layer{{Bytes: limits.ImageFactBytes}, {Bytes: 1}}).Err()
	if !errors.As(err, new(*limits.Error)) {
		t.Errorf("too many names: got %v", err)
	}
}

func TestAScanEndsWithinAnyBudget(t *testing.T) {
	program := fixture.Dynamic{Needed: []string{"liba.so"}, Gap: 1 << 20}.Bytes()
	plain := fixture.Tar(fixture.Program("app", program), fixture.Data("etc/passwd", make([]byte, 1<<20)))
	// Only the second frame asks for the larger window.
	var wide bytes.Buffer
	for i, part := range [][]byte{plain[:512], plain[512:]} {
		encoder := fixture.Must(zstd.NewWriter(&wide, zstd.WithWindowSize(usualZstdWindow<<i)))
		fixture.Must(encoder.Write(part))
		fixture.Check(encoder.Close())
	}
	scanner := Scanner{Memory: sched.NewBudget(1), Spill: newSpill(t)}
	for attempts, blob := range map[int][]byte{1: fixture.Gzip(plain), 2: wide.Bytes()} {
		opened := 0
		open := func() (Download, error) {
			opened++
			return Download{Reader: bytes.NewReader(blob)}, nil
		}
		app, _ := Merge([]*Layer{fixture.Must(scanner.Scan(t.Context(), open))}).Stat("/app")
		if app.Dynamic == nil || len(app.Dynamic.Needed) != 1 || opened != attempts {
			t.Errorf("got %+v after %d attempts, want %d", app, opened, attempts)
		}
	}
}

func TestAStoppedRunStopsItsScans(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stop()
	_, err := Scanner{Memory: sched.ProcessBudget()}.Scan(ctx, func() (Download, error) {
		return Download{Reader: bytes.NewReader(sampleLayers(t)[1])}, nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
