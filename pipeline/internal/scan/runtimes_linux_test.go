package scan

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/platforms"
)

var (
	stacks    = flag.Uint64("stacks", 60, "how many random stacks of layers containerd unpacks")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first random stack")
)

// sandbox is a folder in memory, in a mount namespace of the test's own. Only the test's goroutine and the programs
// that it starts see what is mounted there, and no mount outlasts them.
type sandbox struct {
	*testing.T
	dir string
}

func newSandbox(t *testing.T) sandbox {
	s := sandbox{T: t}
	runtime.LockOSThread() // the thread ends with the test
	s.need("", os.NewSyscallError("unshare, which needs root", syscall.Unshare(syscall.CLONE_NEWNS)))
	fixture.Check(syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	// Sockets need short paths, which t.TempDir does not give.
	s.dir = fixture.Must(os.MkdirTemp("", "s"))
	fixture.Check(syscall.Mount("tmpfs", s.dir, "tmpfs", 0, ""))
	t.Cleanup(func() { fixture.Check(errors.Join(syscall.Unmount(s.dir, syscall.MNT_DETACH), os.Remove(s.dir))) })
	return s
}

// need skips a test that lacks a tool, except in CI.
func (s sandbox) need(path string, err error) string {
	s.Helper()
	if err != nil && os.Getenv("CI") == "true" {
		s.Fatal(err)
	} else if err != nil {
		s.Skip(err)
	}
	return path
}

func (s sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s sandbox) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(s.need(rig.Program(program)), args...)
	// containerd would use another gzip reader if it found one.
	command.Dir, command.Env = s.dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + s.dir, "XDG_RUNTIME_DIR=" + s.dir,
		"CONTAINERD_DISABLE_PIGZ=1", "CONTAINERD_DISABLE_IGZIP=1",
	}
	return command
}

// archive writes an image of the layers to image.tar.
func (s sandbox) archive(layers []fixture.Blob) {
	image := fixture.Image{Entry: "linux/" + runtime.GOARCH, OCI: true, Layers: layers}.Build()
	image.Annotations = map[string]string{ocispec.AnnotationRefName: "stack"}
	files := []fixture.File{
		fixture.Data("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)),
		fixture.Data("index.json", fixture.List(image).Content),
	}
	for _, blob := range append(image.Blobs, image.Blob) {
		files = append(files, fixture.Data("blobs/sha256/"+blob.Digest.Encoded(), blob.Content))
	}
	fixture.WriteFiles(s.dir, fixture.Data("image.tar", fixture.Tar(files...)))
}

type containerd struct{ sandbox }

func startContainerd(t *testing.T) containerd {
	c := containerd{newSandbox(t)}
	fixture.WriteFiles(c.dir, fixture.Data("containerd.toml", fmt.Appendf(nil, `version = 2
root = %q
state = %q
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = %q`, c.path("root"), c.path("state"), c.path("socket"))))
	daemon := c.command("containerd", "--config", "containerd.toml")
	t.Cleanup(fixture.Must(rig.Start(daemon, c.path("log"), "unix", c.path("socket"))))
	fixture.Check(os.Mkdir(c.path("merged"), 0o700))
	return c
}

// unpack gives the files of a container, or else what containerd says against the layers.
func (c containerd) unpack(stack string) (files, refusal string) {
	// Each stack has a namespace, since containerd unpacks no layer whose diff ID it has seen there.
	ctr := func(args ...string) *exec.Cmd {
		flags := []string{"--address", c.path("socket"), "--namespace", digest.FromString(stack).Encoded()}
		return c.command("ctr", append(flags, args...)...)
	}
	layers := layersOf(stack)
	c.archive(layers)
	said, err := ctr("images", "import", "--snapshotter", "overlayfs", "--base-name", "test.invalid/a", "image.tar").CombinedOutput()
	if err != nil {
		return "", fmt.Sprintf("%s(%v)", said, err)
	}
	var diffIDs []digest.Digest
	for _, layer := range layers {
		diffIDs = append(diffIDs, layer.DiffID)
	}
	top := identity.ChainID(diffIDs).String()
	var mounts []struct{ Options []string }
	prepare := ctr("snapshots", "--snapshotter", "overlayfs", "prepare", "--mounts", rand.Text(), top)
	fixture.Check(json.Unmarshal(fixture.Must(prepare.Output()), &mounts))
	fixture.Check(syscall.Mount("overlay", c.path("merged"), "overlay", 0, strings.Join(mounts[0].Options, ",")))
	defer func() { fixture.Check(syscall.Unmount(c.path("merged"), syscall.MNT_DETACH)) }()
	return listing(onDisk(c.path("merged"), "")), ""
}

// onDisk is entriesUnder for a real folder.
func onDisk(root, folder string) (entries []Entry) {
	for _, listed := range fixture.Must(os.ReadDir(root + folder)) {
		entry := Entry{Path: folder + "/" + listed.Name(), Kind: Special}
		name := root + entry.Path
		var stat syscall.Stat_t
		err := syscall.Lstat(name, &stat)
		if errors.Is(err, fs.ErrNotExist) {
			continue // overlayfs lists the whiteouts of a folder that is in one layer only
		}
		fixture.Check(err)
		entry.Mode, entry.UID, entry.GID = uint16(stat.Mode&0o7777), stat.Uid, stat.Gid
		var inside []Entry
		switch stat.Mode & syscall.S_IFMT {
		case syscall.S_IFDIR:
			entry.Kind, inside = Folder, onDisk(root, entry.Path)
		case syscall.S_IFLNK:
			entry.Kind, entry.Link = Symlink, fixture.Must(os.Readlink(name))
		case syscall.S_IFREG:
			entry.Kind = Regular
			entry.Code = &platforms.Executable{Interpreter: string(fixture.Must(os.ReadFile(name))[len("#!"):])}
			value := make([]byte, 24)
			if size, err := syscall.Getxattr(name, capabilityAttribute, value); err == nil {
				entry.Capabilities, _ = parseCapabilities(string(value[:size]))
			}
		}
		entries = append(append(entries, entry), inside...)
	}
	return entries
}

// agrees compares the first layer that is refused, or else the merged files. It gives that layer's fault, or nil.
func (c containerd) agrees(name, stack string) *Fault {
	want, refusal := c.unpack(stack)
	files := mergeStack(stack)
	fault := firstRefusal(files)
	if fault == nil && refusal == "" {
		if got := listing(entriesUnder(files, "")); got != want {
			c.Errorf("%s: %s\n got %s\nwant %s", name, stack, got, want)
		}
	} else if fault == nil || !strings.Contains(refusal, "extract layer "+layersOf(stack)[fault.Layer].DiffID.String()) {
		c.Errorf("%s: %s\nthe fault is %+v, and containerd says %q", name, stack, fault, refusal)
	}
	return fault
}

func TestRealContainerdAgreesOnTheExamples(t *testing.T) {
	c := startContainerd(t)
	for name, example := range soundStacks {
		c.agrees(name, example.stack)
	}
	for name, example := range faultyStacks {
		c.agrees(name, example.stack)
	}
}

func TestRealContainerdAgreesOnRandomStacks(t *testing.T) {
	c := startContainerd(t)
	refused, kinds := 0, map[FaultKind]int{}
	for seed := *firstSeed; seed < *firstSeed+*stacks; seed++ {
		if fault := c.agrees(fmt.Sprint("seed ", seed), randomStack(seed)); fault != nil {
			refused++
			kinds[fault.Kind]++
		}
	}
	t.Logf("%d stacks, of which %d are refused, by kind %v", *stacks, refused, kinds)
}

// podmanPull runs as root, or else in a user namespace of the usual size.
func (s sandbox) podmanPull(stack string, rootless bool) (said []byte, err error) {
	s.archive(layersOf(stack))
	dir := fixture.Must(os.MkdirTemp(s.dir, ""))
	pull := s.command("podman", "--root", dir+"/root", "--runroot", dir+"/run", "--tmpdir", dir+"/tmp",
		"--storage-driver", "overlay", "--events-backend", "none", "--cgroup-manager", "cgroupfs",
		"pull", "--quiet", "oci-archive:image.tar")
	if !rootless {
		return pull.CombinedOutput()
	}
	ids := []syscall.SysProcIDMap{{Size: maxMappedID + 1}}
	pull.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
	}
	return pull.CombinedOutput()
}

func TestRealPodmanRefusesWhatItIsSaidTo(t *testing.T) {
	s := newSandbox(t)
	for _, rootless := range []bool{false, true} {
		if said, err := s.podmanPull(harmless+" y,owner=65535", rootless); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
	}
	for name, c := range faultyStacks {
		if c.fault.Refused() {
			continue
		}
		said, err := s.podmanPull(c.stack, c.fault.Kind == HighOwner)
		if onlyDockerMinds := c.fault.Kind == ForeignAttribute; (err == nil) != onlyDockerMinds {
			t.Errorf("%s: %v: %s", name, err, said)
		}
	}
}
