package realroots

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// root is a file system that `make tools` has installed.
type root struct {
	name, platform string
	// base is the folder of the whole, and conda that of /opt/conda, if it has one.
	base, conda string
	// emulator runs its programs, if this machine cannot.
	emulator string
}

var roots = []root{
	{name: "Debian amd64", platform: "linux/amd64", base: "services-amd64"},
	{name: "Debian arm64", platform: "linux/arm64", base: "services-arm64", emulator: "qemu-aarch64-static"},
	{name: "conda", platform: "linux/amd64", base: "root-amd64", conda: "conda-python"},
}

// need skips a test that lacks a tool, except in CI.
func need(t *testing.T) func(path string, err error) string {
	return func(path string, err error) string {
		t.Helper()
		if err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skip(err)
		}
		return path
	}
}

func eachRoot(t *testing.T, test func(*testing.T, root)) {
	t.Parallel()
	for _, r := range roots {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

var scanned sync.Map

// layers scans the root, once for all tests.
func (r root) layers(t *testing.T) (layers []*scan.Layer) {
	for _, part := range [][2]string{{r.base, "."}, {r.conda, "./opt/conda"}} {
		if part[0] == "" {
			continue
		}
		dir := need(t)(rig.Installed(part[0]))
		once, _ := scanned.LoadOrStore(dir, sync.OnceValue(func() *scan.Layer {
			stream, packed := io.Pipe()
			go func() { packed.CloseWithError(pack(packed, dir, part[1])) }()
			return readLayer(stream)
		}))
		layers = append(layers, once.(func() *scan.Layer)())
	}
	return layers
}

// pack writes a folder as if it lay at under. The tar program would fail on a file that another test links to meanwhile.
func pack(to io.Writer, dir, under string) error {
	archive := tar.NewWriter(to)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		link, _ := os.Readlink(filepath.Join(dir, name))
		header := Must(tar.FileInfoHeader(Must(entry.Info()), link))
		header.Name = path.Join(under, name)
		if err := archive.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
			return err
		}
		file := Must(os.Open(filepath.Join(dir, name)))
		defer file.Close()
		_, err = io.Copy(archive, file)
		return err
	})
	return errors.Join(err, archive.Close())
}

func layerOf(files ...File) *scan.Layer { return readLayer(bytes.NewReader(Tar(files...))) }

// jail is a copy of a root, in which its programs can run.
type jail struct {
	root
	dir string
	env []string
}

// copy shares its files with the original where it can, so a test replaces them and never writes to them.
func (r root) copy(t *testing.T) jail {
	if os.Geteuid() != 0 {
		need(t)("", errors.New("chroot needs root: run `make tools` and the tests as root"))
	}
	j := jail{r, t.TempDir(), []string{}}
	add := func(from, to string) {
		to = filepath.Join(j.dir, to)
		if exec.Command("cp", "-alT", from, to).Run() != nil {
			Check(exec.Command("cp", "-aT", "--remove-destination", from, to).Run())
		}
	}
	add(need(t)(rig.Installed(r.base)), "")
	if r.conda != "" {
		add(need(t)(rig.Installed(r.conda)), "opt/conda")
	}
	if r.conda != "" {
		// Without /proc, glibc cannot tell a program's $ORIGIN, so this says where conda's programs are.
		j.env = []string{"LD_ORIGIN_PATH=/opt/conda/bin"}
	}
	if r.emulator != "" {
		WriteFiles(j.dir, Program("emulator", Must(os.ReadFile(need(t)(rig.Program(r.emulator))))))
	}
	return j
}

func (j jail) run(args ...string) (output string, err error) {
	if j.emulator != "" {
		args = append([]string{"/emulator"}, args...)
	}
	command := &exec.Cmd{
		Path: args[0], Args: args, Env: j.env, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Chroot: j.dir},
	}
	printed, err := command.CombinedOutput()
	return string(printed), err
}

func readLayer(layer io.Reader) *scan.Layer {
	open := func() (scan.Download, error) { return scan.Download{Reader: layer}, nil }
	return Must(scan.Scanner{Memory: sched.ProcessBudget()}.Scan(context.Background(), open))
}
