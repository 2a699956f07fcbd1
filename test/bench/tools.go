package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// trial is one run of one tool, in a folder of its own.
type trial struct {
	dir, upstream, mirror string
	images                []image
	// pidFile is set if the tool runs in a container.
	pidFile string

	mu sync.Mutex
	// peak is the most resident memory of any one process, in bytes.
	peak int64
	// processor is the user and system time of all its processes.
	processor time.Duration
}

func (t *trial) run(program string, args ...string) { t.expect(0, program, args...) }

// expect runs a program that must end with an exit code, and gives what it printed as one line.
func (t *trial) expect(code int, program string, args ...string) string {
	var output bytes.Buffer
	command := exec.Command(program, args...)
	command.Dir, command.Stdout, command.Stderr = t.dir, &output, &output
	command.Env = []string{"HOME=" + t.dir, "TMPDIR=" + t.dir, "XDG_RUNTIME_DIR=" + t.dir, "COSIGN_PASSWORD=bench", "HTTPS_PROXY=http://" + t.upstream}
	Check(command.Start())
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	for ticks := time.Tick(20 * time.Millisecond); ; {
		select {
		case err := <-ended:
			if command.ProcessState.ExitCode() != code {
				panic(fmt.Sprintf("%s %s: %v\n%s", filepath.Base(program), args, err, &output))
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			t.processor += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
			return strings.Join(strings.Fields(output.String()), " ")
		case <-ticks:
			t.notePeak(t.measured(command.Process.Pid))
		}
	}
}

// notePeak reads the kernel's high-water mark. getrusage would count this process's memory at the fork.
func (t *trial) notePeak(pid int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, _ = fmt.Sscan(rest, &kibibytes) // a process that has ended gives none
	t.mu.Lock()
	defer t.mu.Unlock()
	t.peak = max(t.peak, kibibytes<<10)
}

func (t *trial) cacheDir() string { return filepath.Join(t.dir, ".cache") }

func (t *trial) cacheBytes() (size int64) {
	for _, name := range Must(filepath.Glob(filepath.Join(t.cacheDir(), "fixarch", "*", "*"))) {
		size += Must(os.Stat(name)).Size()
	}
	return size
}

// writeConfig writes an images.yaml with all the trial's images.
func (t *trial) writeConfig(mirror, settings string) {
	var config strings.Builder
	fmt.Fprintf(&config, "mirror: %s\n%s\nimages:\n", mirror, settings)
	for _, image := range t.images {
		fmt.Fprintf(&config, "- {source: '%s/%s', names: ['%s']}\n",
			t.upstream, image.source, strings.Join(image.names, "', '"))
	}
	WriteFiles(t.dir, Data("images.yaml", []byte(config.String())))
}

// pairs lists a source and a target for each name.
func (t *trial) pairs() (all [][2]string) {
	for _, image := range t.images {
		for _, name := range image.names {
			all = append(all, [2]string{t.upstream + "/" + image.source, t.mirror + "/" + name})
		}
	}
	return all
}

func (t *trial) eachPair(processes int, work func(source, target string)) {
	pairs := t.pairs()
	inParallel(len(pairs), processes, func(i int) { work(pairs[i][0], pairs[i][1]) })
}

type tool struct {
	name string
	run  func(*trial)
}

func fixarch(program, settings string, flags ...string) tool {
	return tool{"fixarch", func(t *trial) {
		t.writeConfig(t.mirror, settings)
		t.run(program, append([]string{"publish"}, flags...)...)
	}}
}

// refusing is a publish that must end with a verdict against its images, and say some words.
func refusing(program, words string) tool {
	return tool{"fixarch", func(t *trial) {
		t.writeConfig(t.mirror, "")
		if printed := t.expect(1, program, "publish"); !strings.Contains(printed, words) {
			panic(fmt.Sprintf("fixarch did not say %q:\n%s", words, printed))
		}
	}}
}

func regsync() tool {
	program := Must(rig.GoTool("regsync"))
	return tool{"regsync", func(t *trial) {
		config := "version: 1\ndefaults: {parallel: 64}\ncreds:\n"
		for _, host := range []string{t.upstream, t.mirror} {
			config += fmt.Sprintf("- {registry: %q, tls: disabled, reqConcurrent: 64}\n", host)
		}
		config += "sync:\n"
		for _, pair := range t.pairs() {
			config += fmt.Sprintf("- {source: %q, target: %q, type: image}\n", pair[0], pair[1])
		}
		WriteFiles(t.dir, Data("regsync.yaml", []byte(config)))
		t.run(program, "once", "--config", "regsync.yaml")
	}}
}

func regsyncThenCosign() tool {
	sync, cosign := regsync(), Must(rig.GoTool("cosign"))
	return tool{"regsync, 16 cosigns", func(t *trial) {
		sync.run(t)
		t.eachPair(processes, func(_, target string) {
			t.run(cosign, "sign", "--recursive", "--yes", "--tlog-upload=false", "--key", "cosign.key", target)
		})
	}}
}

const processes = 16

func crane() tool {
	program := Must(rig.Program("crane"))
	return tool{"crane", func(t *trial) {
		t.eachPair(processes, func(source, target string) { t.run(program, "copy", source, target) })
	}}
}

func skopeo() tool {
	program := Must(rig.Program("skopeo"))
	return tool{"skopeo", func(t *trial) {
		t.eachPair(processes, func(source, target string) {
			t.run(program, "--insecure-policy", "copy", "--all", "--preserve-digests", "--src-tls-verify=false", "--dest-tls-verify=false", "docker://"+source, "docker://"+target)
		})
	}}
}
