package scan

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

func merged(files ...fixture.File) *FileSystem {
	return Merge([]*Layer{fixture.Must(readLayer(bytes.NewReader(fixture.Tar(files...))))})
}

func TestAZstdWindowPastTheLimitSaysSo(t *testing.T) {
	// A frame header that asks for 2^28 bytes, and one empty block.
	_, err := readLayer(strings.NewReader("\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00"))
	if !errors.As(err, new(*limits.Error)) || !strings.Contains(err.Error(), "zstd window") {
		t.Errorf("got %v", err)
	}
}

// The holes of a sparse member are read without the stream, which would notice the stop.
func TestReadingAMemberStopsWithTheRun(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	layer := bytes.NewReader(fixture.Tar(fixture.Data("a", []byte("content"))))
	if err := (reader{buffers: sched.NewPool(0).Lease(nil)}).readTar(stopped, layer, &Layer{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestALinkChainPastTheLimitSaysSo(t *testing.T) {
	files := []fixture.File{fixture.Data("0", nil), fixture.Symlink("loop", "loop")}
	for i := range limits.Links + 1 {
		files = append(files, fixture.Symlink(fmt.Sprint(i+1), fmt.Sprint(i)))
	}
	fs := merged(files...)
	if entry, err := fs.Resolve("/40"); err != nil || entry.Path != "/0" {
		t.Errorf("40 links: got %q, %v", entry.Path, err)
	}
	if _, err := fs.Resolve("/41"); !errors.As(err, new(*limits.Error)) {
		t.Errorf("41 links: got %v", err)
	}
	if _, err := fs.Resolve("/loop"); !errors.Is(err, ErrLinkLoop) {
		t.Errorf("a loop: got %v", err)
	}
}

func TestDeepPathsStayCompact(t *testing.T) {
	const paths, depth = 100, 2000
	var files []fixture.File
	for i := range paths {
		files = append(files, fixture.Data(fmt.Sprint(i)+strings.Repeat("/d", depth), nil))
	}
	layer := fixture.Must(readLayer(bytes.NewReader(fixture.Tar(files...))))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fs := Merge([]*Layer{layer})
	for entry := range fs.Executables() {
		t.Errorf("%s is no executable", entry.Path)
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / (paths * depth); each > 150 || fs.Err() != nil {
		t.Errorf("each folder took %d bytes; error %v", each, fs.Err())
	}
}

func TestTheMergedFileSystemHasLimits(t *testing.T) {
	deep := strings.Repeat("d/", 1500)
	fs := merged(fixture.Folder(deep), fixture.Symlink("link", deep), fixture.Data("link/"+deep+"file", nil))
	if err := fs.Err(); !errors.As(err, new(*limits.Error)) || !strings.Contains(err.Error(), "depth") {
		t.Errorf("folders under a link: got %v", err)
	}
	for want, spent := range map[string]*unpacker{
		"number of files": {nodes: limits.ImageFiles},
		"number of steps": {resolver: resolver{steps: limits.PathSteps}},
	} {
		spent.unpack(layerWith(nil, []record{{path: "/a"}}))
		if !errors.As(spent.err, new(*limits.Error)) || !strings.Contains(spent.err.Error(), want) {
			t.Errorf("%s: got %v", want, spent.err)
		}
	}
}

func TestTheDiffIDCoversEveryUnpackedByte(t *testing.T) {
	layers := sampleLayers(t)
	padded := append(bytes.Clone(layers[0]), make([]byte, 100_000)...)
	for _, c := range []struct {
		blob   []byte
		format compression.Format
		diffID digest.Digest
	}{
		{layers[0], compression.None, ""},
		{layers[1], compression.Gzip, digest.FromBytes(layers[0])},
		{layers[2], compression.Zstd, digest.FromBytes(layers[0])},
		{fixture.Gzip(padded), compression.Gzip, digest.FromBytes(padded)},
	} {
		layer := fixture.Must(readLayer(bytes.NewReader(c.blob)))
		if layer.Compression != c.format || layer.DiffID != c.diffID {
			t.Errorf("got %s %s, want %s %s", layer.Compression, layer.DiffID, c.format, c.diffID)
		}
	}
}

func TestWhichTextsAreKept(t *testing.T) {
	long := "#!/bin/sh\n" + strings.Repeat("#", MaxScriptBytes-10)
	cases := []struct {
		file fixture.File
		want TextState
	}{
		{fixture.Program("start", []byte("#!/usr/bin/env bash\n")), TextKept},
		{fixture.Program("bare", []byte("echo\n")), TextKept},
		{fixture.Data("etc/default/app", []byte("A=b\n")), TextKept},
		{fixture.Data("lib.sh", []byte("A=b\n")), TextKept},
		{fixture.Data("etc/passwd", []byte("root:x:0:0::/:/\n")), TextKept},
		{fixture.Program("tool", []byte("#!/usr/bin/python3\n")), TextIgnored},
		{fixture.Program("index.js", []byte("1\n")), TextIgnored},
		{fixture.Program("longest", []byte(long)), TextKept},
		{fixture.Program("too-long", []byte(long+"#")), TextPastLimit},
	}
	var files []fixture.File
	for _, c := range cases {
		files = append(files, c.file)
	}
	for i := range MaxLayerBytes / MaxScriptBytes {
		files = append(files, fixture.Program(fmt.Sprint("filler", i), []byte(long)))
	}
	fs := merged(append(files, fixture.Program("late", []byte(long)), fixture.Data("etc/group", []byte("a")))...)
	for _, c := range cases {
		entry, _ := fs.Stat(c.file.Name)
		if entry.TextState != c.want || (entry.Text == string(c.file.Data)) != (c.want == TextKept) {
			t.Errorf("%s: state %d with %d bytes", c.file.Name, entry.TextState, len(entry.Text))
		}
	}
	late, _ := fs.Stat("late")
	group, _ := fs.Stat("etc/group")
	if late.TextState != TextPastLimit || late.Code.Interpreter != "/bin/sh" || group.TextState != TextKept {
		t.Errorf("in a layer that is full of scripts: %+v and %+v", late, group)
	}
}

func TestAnUpperLayerSetsAFoldersOwnerAndKeepsItsFiles(t *testing.T) {
	lower := pack(t, tar.Header{Name: "a/file", Typeflag: tar.TypeReg, Mode: 0o640, Gid: 7})
	upper := pack(t, tar.Header{Name: "a", Typeflag: tar.TypeDir, Mode: 0o700, Uid: 5})
	fs := Merge([]*Layer{fixture.Must(readLayer(bytes.NewReader(lower))), fixture.Must(readLayer(bytes.NewReader(upper)))})
	file, _ := fs.Stat("/a/file")
	folder := fs.Folders("/a/file")[0]
	if file.Mode != 0o640 || file.GID != 7 || file.Layer != 0 || folder.Mode != 0o700 || folder.UID != 5 {
		t.Errorf("got %+v in %+v", file, folder)
	}
}
