package scan

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/pkg/archive"
)

// randomLayer draws from few names, so that entries often meet. Like real
// builders it writes removals first, each after its folders.
func randomLayer(random *rand.Rand, number int) (headers []tar.Header) {
	name := func() (p string) {
		for range 1 + random.IntN(3) {
			p = path.Join(p, string(rune('a'+random.IntN(3))))
		}
		return p
	}
	var removals []string
	for range min(number, random.IntN(3)) {
		folder, base := path.Split(name())
		if random.IntN(3) == 0 {
			folder, base = folder+base+"/", ".wh..opq"
		}
		removals = append(removals, folder+".wh."+base)
	}
	slices.SortStableFunc(removals, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	for _, removal := range removals {
		for end := range removal {
			if removal[end] == '/' {
				headers = append(headers, tar.Header{Name: removal[:end], Typeflag: tar.TypeDir, Mode: 0o755})
			}
		}
		headers = append(headers, tar.Header{Name: removal, Typeflag: tar.TypeReg})
	}
	for i := range 1 + random.IntN(5) {
		h := tar.Header{Name: name(), Mode: 0o755, Typeflag: tar.TypeReg, Uname: fmt.Sprint(number, ".", i)}
		switch random.IntN(10) {
		case 0, 1, 2:
			h.Typeflag = tar.TypeDir
		case 3, 4:
			h.Typeflag, h.Linkname = tar.TypeSymlink, []string{"", "/", "../"}[random.IntN(3)]+name()
		case 5:
			h.Typeflag, h.Linkname = tar.TypeLink, name()
		}
		headers = append(headers, h)
	}
	return headers
}

func onDisk(t *testing.T, root string) map[string]string {
	seen := map[string]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		content, _ := os.ReadFile(filepath.Join(root, name))
		switch {
		case err != nil || name == ".":
		case entry.IsDir():
			seen["/"+name] = "folder"
		case entry.Type() == fs.ModeSymlink:
			seen["/"+name], err = os.Readlink(filepath.Join(root, name))
		default:
			seen["/"+name] = string(content)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return seen
}

// entriesUnder lists what a folder holds, at any depth, with links as they are.
func entriesUnder(files *FileSystem, folder string) (entries []Entry) {
	for _, name := range files.Names(folder) {
		name = folder + "/" + name
		entry := (&merger{FileSystem: files}).lstat(name).entry(name)
		entries = append(entries, entry)
		if entry.Kind == Folder {
			entries = append(entries, entriesUnder(files, name)...)
		}
	}
	return entries
}

func inMemory(files *FileSystem) map[string]string {
	seen := map[string]string{}
	for _, entry := range entriesUnder(files, "") {
		if seen[entry.Path] = entry.Link; entry.Kind == Folder {
			seen[entry.Path] = "folder"
		} else if entry.Kind == Regular {
			seen[entry.Path] = "#!" + entry.Code.Interpreter
		}
	}
	return seen
}

func TestMergeEqualsWhatContainerdUnpacks(t *testing.T) {
	var compared int
	for seed := range uint64(300) {
		random, root := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		var layers []*Layer
		var story []string
		for number := range 5 {
			headers := randomLayer(random, number)
			data := pack(t, headers...)
			_, err := archive.Apply(t.Context(), root, bytes.NewReader(data), archive.WithNoSameOwner())
			if err != nil {
				break // no runtime would start this image
			}
			layer, err := readLayer(bytes.NewReader(data))
			if err != nil {
				t.Fatal(err)
			}
			for _, h := range headers {
				story = append(story, fmt.Sprintf("%d:%c:%s>%s", number, h.Typeflag, h.Name, h.Linkname))
			}
			layers = append(layers, layer)
			if got, want := inMemory(Merge(slices.Clone(layers))), onDisk(t, root); !maps.Equal(got, want) {
				t.Fatalf("seed %d: %s\n got %v\nwant %v", seed, story, got, want)
			}
			compared++
		}
	}
	if compared < 300 {
		t.Errorf("only %d stacks could be compared", compared)
	}
}
