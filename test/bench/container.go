package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// inContainer publishes under runc with a memory limit and no swap, so that a run which exceeds it is killed.
// It needs root.
func inContainer(program string, limit int64) tool {
	return tool{"fixarch", func(t *trial) {
		t.writeConfig(t.mirror, "")
		bundle, name := filepath.Join(t.dir, "bundle"), filepath.Base(t.dir)
		Check(os.MkdirAll(filepath.Join(bundle, "rootfs"), 0o755))
		spec := specs.Spec{
			Version: specs.Version, Root: &specs.Root{Path: "rootfs"},
			Process: &specs.Process{
				Args: []string{"/fixarch", "publish"}, Cwd: "/work", Env: []string{"HOME=/work", "TMPDIR=/work"},
			},
			Mounts: []specs.Mount{
				{Destination: "/proc", Type: "proc", Source: "proc"},
				{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"ro"}},
				{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup", Options: []string{"ro"}},
				{Destination: "/fixarch", Source: program, Options: []string{"bind", "ro"}},
				{Destination: "/work", Source: t.dir, Options: []string{"bind"}},
			},
			Linux: &specs.Linux{
				CgroupsPath: name,
				Resources:   &specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: &limit, Swap: &limit}},
				Namespaces: []specs.LinuxNamespace{
					{Type: specs.MountNamespace}, {Type: specs.PIDNamespace}, {Type: specs.CgroupNamespace},
				},
			},
		}
		WriteFiles(bundle, Data("config.json", Must(json.Marshal(spec))))
		t.pidFile = filepath.Join(t.dir, "pid")
		t.run("runc", "--root", filepath.Join(t.dir, "runc"), "run", "--bundle", bundle, "--pid-file", t.pidFile, name)
	}}
}

// measured is the process whose memory counts: the container's, if the trial has one.
func (t *trial) measured(started int) (pid int) {
	if t.pidFile == "" {
		return started
	}
	written, _ := os.ReadFile(t.pidFile)
	_, _ = fmt.Fscan(strings.NewReader(string(written)), &pid) // it is 0 until the container has started
	return pid
}
