// Command bench times fixarch beside regsync, crane and skopeo. docs/performance.md has the method and the figures.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fixarch/fixarch/internal/filter"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

type measurement struct {
	time, processor  time.Duration
	requests, writes int
	down, up, memory int64
	cache            int64
}

type bench struct {
	// key is a signing key, made once.
	key []byte
	// disk is where the tools keep their own files, even if the registries' data is in memory.
	disk string
	// timelines is a folder, or "".
	timelines string
	upstream  *rig.Registry
	images    []image
}

func main() {
	only := flag.String("only", "", "run the rows whose name matches this regular expression")
	runs := flag.Int("runs", 3, "runs of each tool, of which the median counts")
	tools := flag.String("tools", "", "compare fixarch only with the tools whose name matches this regular expression")
	data := flag.String("data", "/dev/shm", "the folder for the registries' data; on a disk, its syncs drown the tools")
	timelines := flag.String("timelines", "", "write the requests of each row's last run, with their times, into this folder")
	flag.Parse()
	if flag.NArg() == 0 || *runs < 1 {
		fmt.Fprintln(os.Stderr, "usage: bench [-only ROW] [-tools TOOL] [-runs N] [-data FOLDER] "+
			"[-timelines FOLDER] [OTHER-FIXARCH...] FIXARCH")
		os.Exit(2)
	}
	programs := filter.Map(flag.Args(), func(name string) string { return Must(filepath.Abs(name)) })
	program, earlier := programs[len(programs)-1], programs[:len(programs)-1]
	b := &bench{disk: os.TempDir(), timelines: *timelines}
	chosen := slices.DeleteFunc(rows(program), func(r row) bool { return !regexp.MustCompile(*only).MatchString(r.name) })
	Check(os.Setenv("TMPDIR", *data))
	keys := &trial{dir: Must(os.MkdirTemp("", "bench-"))}
	defer os.RemoveAll(keys.dir)
	keys.run(program, "keygen")
	b.key = Must(os.ReadFile(filepath.Join(keys.dir, "cosign.key")))

	fmt.Println("| Work | Tool | Seconds | fixarch's share | Processor seconds | Requests | Writes | MB down | MB up | MB resident | MB cached |")
	fmt.Println(strings.Repeat("|---", 11) + "|")
	defer b.closeUpstream()
	for i, r := range chosen {
		if i == 0 || r.workload != chosen[i-1].workload {
			b.closeUpstream()
			b.upstream = Must(rig.NewRegistry(""))
			b.images = workloads[r.workload](Store{Client: b.upstream.Direct})
		}
		others := slices.DeleteFunc(slices.Clone(r.tools[1:]), func(t tool) bool {
			return !regexp.MustCompile(*tools).MatchString(t.name)
		})
		r.tools = append(r.tools[:1:1], others...)
		for _, other := range earlier {
			same := rows(other)[slices.IndexFunc(rows(other), func(o row) bool { return o.name == r.name })]
			r.tools = append(r.tools, tool{filepath.Base(other), same.tools[0].run})
		}
		b.compare(r, *runs)
	}
	if regexp.MustCompile(*only).MatchString(servingName) {
		b.compareServers(program, *runs)
	}
}

func (b *bench) closeUpstream() {
	if b.upstream != nil {
		b.upstream.Close()
	}
}

func (b *bench) compare(r row, runs int) {
	if r.long {
		runs = 1
	}
	results := make([][]measurement, len(r.tools))
	for range runs {
		for i, t := range r.tools {
			results[i] = append(results[i], b.measure(r, t))
		}
	}
	for i, t := range r.tools {
		slices.SortFunc(results[i], func(a, b measurement) int { return cmp.Compare(a.time, b.time) })
		m, share := results[i][runs/2], ""
		if i > 0 {
			share = fmt.Sprintf("%.2f", results[0][runs/2].time.Seconds()/m.time.Seconds())
		}
		fmt.Printf("| %s | %s | %.2f | %s | %.1f | %d | %d | %.0f | %.0f | %.0f | %.1f |\n",
			r.name, t.name, m.time.Seconds(), share, m.processor.Seconds(), m.requests, m.writes,
			float64(m.down)/1e6, float64(m.up)/1e6, float64(m.memory)/1e6, float64(m.cache)/1e6)
	}
}

func (b *bench) measure(r row, with tool) measurement {
	mirror := Must(rig.NewRegistry(""))
	defer mirror.Close()
	t := &trial{
		dir: Must(os.MkdirTemp(b.disk, "bench-")), upstream: b.upstream.Host, mirror: mirror.Host, images: b.images,
	}
	defer os.RemoveAll(t.dir)
	WriteFiles(t.dir, Data("cosign.key", b.key))
	b.upstream.SetHook(nil)
	if r.before != nil {
		r.before(t, with)
	}
	down, up := &link{shaped: !r.direct}, &link{shaped: !r.direct}
	b.upstream.Requests()
	mirror.Requests()

	// The registry syncs each file, and would otherwise wait for the last trial's writes.
	Check(exec.Command("sync").Run())
	t.peak, t.processor = 0, 0
	start := time.Now()
	requests := &timeline{start: start}
	b.upstream.SetHook(requests.of("upstream", down.serve))
	mirror.SetHook(requests.of("mirror", up.serve))
	with.run(t)
	m := measurement{time: time.Since(start), down: down.bytes.Load(), up: up.bytes.Load(), memory: t.peak}
	if b.timelines != "" {
		WriteFiles(b.timelines, Data(r.name+", "+with.name+".tsv", requests.text()))
	}
	m.processor, m.cache = t.processor, t.cacheBytes()
	for _, request := range append(b.upstream.Requests(), mirror.Requests()...) {
		if m.requests++; request[0] == 'P' { // POST, PUT or PATCH
			m.writes++
		}
	}
	if r.fillsNoMirror {
		return m
	}
	// A tool that left work undone would look fast.
	for _, image := range b.images[:min(len(b.images), 60)] {
		for _, name := range image.names {
			Store{Client: mirror.Direct}.Pull(name)
		}
	}
	return m
}
