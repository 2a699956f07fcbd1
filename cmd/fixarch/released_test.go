package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/cli"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

var (
	recordWith = flag.String("record-with", "", "write the chosen test's folder under testdata with this `program`")
	testdata   = Must(filepath.Abs("testdata"))
)

// enterRelease changes to a copy of a user's folder, as a release left it. Its key was made for the test alone.
// record makes that folder, with a function that runs the release. The result runs this fixarch.
func enterRelease(t *testing.T, release string, record func(released func(args string))) (fixarch func(args ...string)) {
	t.Setenv("COSIGN_PASSWORD", "test")
	archive := filepath.Join(testdata, release+".tar.gz")
	if *recordWith != "" {
		t.Chdir(t.TempDir())
		record(func(args string) {
			command := exec.Command(*recordWith, append(strings.Fields(args), "--cache-dir", t.TempDir())...)
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", args, err, output)
			}
		})
		files := slices.DeleteFunc(Tree(".", ""), func(file File) bool { return file.Typeflag == tar.TypeDir })
		Check(os.WriteFile(archive, Gzip(Tar(files...)), 0o644))
	}
	dir := t.TempDir()
	WriteFiles(dir, unpack(archive)...)
	t.Chdir(dir)
	t.Setenv("BUILDKIT_HOST", "unix://"+filepath.Join(dir, "no-builder"))
	return func(args ...string) {
		t.Helper()
		var output bytes.Buffer
		args = append(args, "--cache-dir", t.TempDir(), "--progress", "none")
		if code := cli.Run(t.Context(), args, nil, &output, &output); code != 0 {
			t.Fatalf("%s: exit code %d\n%s", args, code, &output)
		}
	}
}

func TestFilesOfTheFirstReleaseStillWork(t *testing.T) {
	fixarch := enterRelease(t, "871a32d", recordFirstRelease)
	mirror, locked := mirrorFiles(), lockedNames("images.lock")
	for _, args := range []string{"verify", "publish --locked", "publish --recheck", "publish --lock new.lock"} {
		fixarch(strings.Fields(args)...)
		if !maps.Equal(mirrorFiles(), mirror) {
			t.Fatalf("%s wrote to the mirror", args)
		}
	}
	for _, lock := range []string{"images.lock", "new.lock"} {
		if now := lockedNames(lock); len(locked) != 4 || !maps.Equal(now, locked) {
			t.Errorf("%s has %v, and the released lock had %v", lock, now, locked)
		}
	}

	tags := mirrorTags()
	Check(errors.Join(os.RemoveAll("mirror"), os.RemoveAll("upstream"), os.Remove("images.lock")))
	wantsNewerArchive(t, "export.tar")
	fixarch("import", "export.tar", "--config", "images.yaml")
	fixarch("verify")
	if imported := mirrorTags(); !maps.Equal(imported, tags) {
		t.Errorf("the archive gave %v, and the mirror had %v", imported, tags)
	}
}

// wantsNewerArchive checks that init says what a release's archive lacks.
func wantsNewerArchive(t *testing.T, archive string) {
	t.Helper()
	var output bytes.Buffer
	args := []string{"init", "--from-archive", archive, "--mirror", "oci:site", "--config", "site.yaml"}
	if code := cli.Run(t.Context(), args, nil, &output, &output); code != 2 || !strings.Contains(output.String(), "earlier release") {
		t.Errorf("%s: exit code %d\n%s", args, code, &output)
	}
}

func mirrorFiles() map[string]string {
	states := map[string]string{}
	for _, file := range Tree("mirror", "") {
		// Lock files are no content.
		if file.Typeflag != tar.TypeDir && !strings.HasPrefix(file.Name, ".") {
			states[file.Name] = Must(os.Stat(filepath.Join("mirror", file.Name))).ModTime().String() + string(file.Data)
		}
	}
	return states
}

type lockedName struct {
	Source, Settings, Digest string
	SourceDigest             string `json:"source-digest"`
}

func lockedNames(file string) map[string]lockedName {
	var lock struct{ Names map[string]lockedName }
	Check(json.Unmarshal(Must(os.ReadFile(file)), &lock))
	return lock.Names
}

// referrersTag lists referrers in the order in which they arrived.
var referrersTag = regexp.MustCompile(`:sha256-[0-9a-f]{64}$`)

func mirrorTags() map[string]string {
	var index ocispec.Index
	Check(json.Unmarshal(Must(os.ReadFile(filepath.Join("mirror", "index.json"))), &index))
	tags := map[string]string{}
	for _, entry := range index.Manifests {
		if name := entry.Annotations[ocispec.AnnotationRefName]; referrersTag.MatchString(name) {
			tags[name] = "referrers"
		} else if name != "" {
			tags[name] = entry.Digest.String()
		}
	}
	return tags
}

func unpack(archive string) (files []File) {
	members := tar.NewReader(Must(gzip.NewReader(bytes.NewReader(Must(os.ReadFile(archive))))))
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		files = append(files, File{Header: *Must(header, err), Data: Must(io.ReadAll(members))})
	}
}

const amd64, arm64 = "linux/amd64", "linux/arm64"

// recordFirstRelease has one image kept, one relabelled under two names, and one rebuilt. It needs BUILDKIT_HOST.
func recordFirstRelease(released func(args string)) {
	wrongConfig, wrongBinary := TinyImage(arm64, "2"), TinyImage(amd64, "3")
	wrongConfig.Config, wrongBinary.Entry = amd64, arm64
	for name, source := range map[string]Manifest{
		"healthy": TinyList("1", amd64, arm64),
		"relabel": List(TinyImage(amd64, "2").Build(), wrongConfig.Build()),
		"rebuild": List(TinyImage(amd64, "3").Build(), wrongBinary.Build()),
	} {
		WriteFiles(filepath.Join("upstream", name), LayoutFiles(name+":1", source)...)
	}
	WriteFiles(".",
		Program("app/program", TinyELF(arm64, "3")),
		Data("app/Dockerfile", []byte("FROM scratch\nCOPY program /app\nENTRYPOINT [\"/app\"]\n")),
		Data("images.yaml", []byte(`version: 1
mirror: oci:./mirror
platforms: [linux/amd64, linux/arm64]
signing: {key: cosign.key, formats: [sig, bundle]}
images:
  - {source: "oci:./upstream/healthy:healthy:1", names: "healthy:1"}
  - source: oci:./upstream/relabel:relabel:1
    names: ["relabel:1", "team/relabel:stable"]
    env: {MODE: mirror}
    allow: {code: cpu-level, reason: The nodes are new.}
  - source: oci:./upstream/rebuild:rebuild:1
    names: rebuild:1
    recipe: {context: ./app, args: {VERSION: "{version}"}}
`)))
	released("keygen")
	released("publish")
	released("export --to export.tar")
}
