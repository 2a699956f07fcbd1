package scan

import (
	"archive/tar"
	"bytes"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
)

// A stack is written as its layers from the bottom up, with " | " between them. A layer is a list of words:
//
//	a/  a folder        a>b  a symbolic link        a=b  a hard link        a  a file or a whiteout
//	+zeros, +text       bytes after the gzip stream
//
// An entry may go on with ",mode=750", ",owner=7", ",caps=1024", ",type=3" and ",attr=name:value".
func layersOf(stack string) (layers []fixture.Blob) {
	for number, layer := range strings.Split(stack, " | ") {
		var files []fixture.File
		var after string
		for i, word := range strings.Fields(layer) {
			if bytes, isTrailing := trailing[word]; isTrailing {
				after = bytes
				continue
			}
			files = append(files, fileOf(word, fmt.Sprint("#!", number, ".", i)))
		}
		plain := fixture.Tar(files...)
		blob := fixture.NewBlob("", append(fixture.Gzip(plain), after...))
		blob.DiffID = digest.FromBytes(plain)
		layers = append(layers, blob)
	}
	return layers
}

var trailing = map[string]string{"+zeros": string(make([]byte, 512)), "+text": "\n"}

func fileOf(word, content string) fixture.File {
	options := strings.Split(word, ",")
	file := fixture.Program(options[0], nil)
	if name, target, isLink := strings.Cut(file.Name, ">"); isLink {
		file = fixture.Symlink(name, target)
	} else if name, target, isLink := strings.Cut(file.Name, "="); isLink {
		file = fixture.Hardlink(name, fixture.Program(target, nil))
	} else if strings.HasSuffix(file.Name, "/") {
		file.Typeflag = tar.TypeDir
	}
	for _, option := range options[1:] {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "mode":
			file.Mode = fixture.Must(strconv.ParseInt(value, 8, 0))
		case "owner":
			file.Uid, file.Gid = fixture.Must(strconv.Atoi(value)), fixture.Must(strconv.Atoi(value))
		case "caps":
			file = file.WithCapabilities(fixture.Must(strconv.ParseUint(value, 10, 64)))
		case "type":
			file.Typeflag = value[0]
		case "attr":
			name, value, _ := strings.Cut(value, ":")
			file = file.WithAttribute(name, value)
		}
	}
	if file.Typeflag == 0 && !strings.Contains(file.Name, whiteoutPrefix) {
		file.Data = []byte(content)
	}
	return file
}

func mergeStack(stack string) *FileSystem {
	var layers []*Layer
	for _, blob := range layersOf(stack) {
		layers = append(layers, fixture.Must(readLayer(bytes.NewReader(blob.Content))))
	}
	return Merge(layers)
}

// entriesUnder lists what a folder holds, at any depth, with links as they are.
func entriesUnder(files *FileSystem, folder string) (entries []Entry) {
	for _, name := range files.Names(folder) {
		name = folder + "/" + name
		entry := new(resolver).lstat(files.root, name).entry(name)
		entries = append(entries, entry)
		if entry.Kind == Folder {
			entries = append(entries, entriesUnder(files, name)...)
		}
	}
	return entries
}

// listing writes entries as a layer's words. A file has "@" and the layer and position of its bytes.
func listing(entries []Entry) string {
	var words []string
	for _, e := range entries {
		word := e.Path[1:]
		switch e.Kind {
		case Folder:
			word += "/"
		case Symlink:
			word += ">" + e.Link
		case Regular:
			word += "@" + e.Code.Interpreter
		}
		if e.Mode != 0o755 && e.Kind != Symlink {
			word += fmt.Sprintf(",mode=%o", e.Mode)
		}
		if e.UID != 0 || e.GID != 0 {
			word += fmt.Sprint(",owner=", e.UID, ":", e.GID)
		}
		if e.Capabilities != 0 {
			word += fmt.Sprint(",caps=", e.Capabilities)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// randomStack draws from few names, so that entries often meet. Most such stacks are refused, so for every other
// seed a layer with a fault is drawn again.
func randomStack(seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	layers := make([]string, 1+random.IntN(4))
	for i := range layers {
		layers[i] = randomLayer(random)
		for seed%2 == 0 && firstRefusal(mergeStack(strings.Join(layers[:i+1], " | "))) != nil {
			layers[i] = randomLayer(random)
		}
	}
	return strings.Join(layers, " | ")
}

func randomLayer(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	name := func() (p string) {
		for range 1 + random.IntN(3) {
			p = path.Join(p, pick("a", "b", "c"))
		}
		return p
	}
	var words, folders, files []string
	namesParents := random.IntN(2) == 0
	for range 1 + random.IntN(6) {
		word := name()
		for end := range word {
			if parent := word[:end+1]; word[end] == '/' && namesParents && !slices.Contains(folders, parent) {
				words, folders = append(words, parent), append(folders, parent)
			}
		}
		switch kind := random.IntN(20); {
		case kind < 4:
			word += "/"
		case kind < 8:
			files = append(files, word)
			word += ">" + pick("", "/", "../") + pick(name(), name(), "a", "b", ".")
		case kind < 10 && len(files) > 0:
			word += "=" + pick(pick(files...), pick(files...), pick(files...), name())
		case kind < 13:
			word = path.Join(path.Dir(word), whiteoutPrefix+path.Base(word))
		case kind < 15:
			word = path.Join(path.Dir(word), opaqueName)
		default:
			files = append(files, word)
			word += pick("", "", "", "", "", ",caps=1024", ",type=3", ",type=6")
		}
		words = append(words, pick("", "", "", "./", "/")+word+pick("", ",mode=700,owner=1", ",mode=2775,owner=2"))
	}
	if random.IntN(50) == 0 {
		words = append(words, pick("+zeros", "+text"))
	}
	return strings.Join(words, " ")
}
