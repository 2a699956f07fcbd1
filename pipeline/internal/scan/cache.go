package scan

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
)

// Cache keeps layers' facts on disk, by digest, and removes those used longest ago to stay within its size. It is
// only ever a short cut, so a file that cannot be read or written counts as a miss. A nil Cache keeps nothing.
//
// A file is a line of JSON, the layer's chunks, and a checksum. That stands in for an atomic write:
// a reader that catches half a file sees a miss.
type Cache struct {
	dir      string
	maxBytes int64
	spill    *Spill

	// mu also keeps a run to one open file of the cache.
	mu sync.Mutex
	// room is how much may be written before the cache is trimmed again.
	room int64
}

// CacheBytes bounds the cache's folder.
const CacheBytes = 256 << 20

// NewCache keeps its files under dir, and is nil if dir is empty. Several runs may share a folder.
func NewCache(dir string, spill *Spill) *Cache {
	if dir == "" {
		return nil
	}
	return &Cache{dir: dir, maxBytes: CacheBytes, spill: spill}
}

func versionFolder(dir string) string { return filepath.Join(dir, fmt.Sprintf("scan-v%d", Version)) }

func (c *Cache) path(d digest.Digest) string { return filepath.Join(versionFolder(c.dir), d.Encoded()) }

type cacheHeader struct {
	*Layer
	ChunkSizes []int64
}

// checksum covers the digest too, so that a file under the wrong name is a miss.
func checksum(d digest.Digest) hash.Hash {
	sum := sha256.New()
	sum.Write([]byte(d))
	return sum
}

// Get returns a layer's facts, or nil.
func (c *Cache) Get(d digest.Digest) *Layer {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	file, err := os.Open(c.path(d))
	if err != nil {
		return nil
	}
	defer file.Close()
	layer := c.read(bufio.NewReader(file), checksum(d))
	if layer != nil {
		_ = os.Chtimes(c.path(d), time.Time{}, time.Now())
	}
	return layer
}

func (c *Cache) read(file *bufio.Reader, sum hash.Hash) *Layer {
	header := cacheHeader{Layer: &Layer{}}
	line, err := file.ReadBytes('\n')
	if err != nil || json.Unmarshal(line, &header) != nil {
		return nil
	}
	sum.Write(line)
	var chunk bytes.Buffer
	for _, size := range header.ChunkSizes {
		chunk.Reset()
		if _, err := io.CopyN(&chunk, file, size); err != nil {
			return nil
		}
		sum.Write(chunk.Bytes())
		header.chunks = append(header.chunks, c.spill.add(chunk.Bytes()))
	}
	stored := make([]byte, sha256.Size)
	if _, err := io.ReadFull(file, stored); err != nil || !bytes.Equal(stored, sum.Sum(nil)) {
		return nil
	}
	return header.Layer
}

// Put stores a layer's facts.
func (c *Cache) Put(d digest.Digest, layer *Layer) {
	if c == nil {
		return
	}
	header := cacheHeader{Layer: layer}
	size := int64(sha256.Size)
	for _, chunk := range layer.chunks {
		header.ChunkSizes = append(header.ChunkSizes, chunk.Size())
		size += chunk.Size()
	}
	line, err := json.Marshal(header)
	line = append(line, '\n')
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || !c.makeRoom(size+int64(len(line))) || os.MkdirAll(versionFolder(c.dir), 0o700) != nil {
		return
	}
	file, err := os.OpenFile(c.path(d), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	parts := []io.Reader{bytes.NewReader(line)}
	for _, chunk := range layer.chunks {
		parts = append(parts, io.NewSectionReader(chunk, 0, chunk.Size()))
	}
	sum := checksum(d)
	if _, err := io.Copy(io.MultiWriter(file, sum), io.MultiReader(parts...)); err == nil {
		_, _ = file.Write(sum.Sum(nil))
	}
}

// cacheFile was last used at its time of modification.
type cacheFile struct {
	path string
	fs.FileInfo
}

// listCache gives the files of every version of the scanner.
func listCache(dir string) (files []cacheFile, err error) {
	names, err := fs.Glob(os.DirFS(dir), "scan-v[0-9]*/*")
	for _, name := range names {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if info.Mode().IsRegular() {
			files = append(files, cacheFile{path, info})
		}
	}
	return files, err
}

// StaleFiles lists the cache's files that another version of the scanner
// wrote, or that were last used before a time, and gives their size.
func StaleFiles(dir string, before time.Time) (paths []string, size int64, err error) {
	files, err := listCache(dir)
	for _, file := range files {
		if filepath.Dir(file.path) != versionFolder(dir) || file.ModTime().Before(before) {
			paths = append(paths, file.path)
			size += file.Size()
		}
	}
	return paths, size, err
}

// inBlocks rounds a file's size up to whole blocks.
func inBlocks(size int64) int64 {
	const block = 4096
	return (size + block - 1) / block * block
}

// makeRoom reports whether a file of some size may be written. It looks at the folder only once for each eighth of
// the cache that this run fills, so that runs which share the folder pass its bound by no more than that.
func (c *Cache) makeRoom(size int64) bool {
	size = inBlocks(size)
	step := c.maxBytes / 8
	if size > step {
		return false
	}
	if size > c.room {
		if !trim(c.dir, c.maxBytes-step) {
			return false
		}
		c.room = step
	}
	c.room -= size
	return true
}

// trim removes the files used longest ago, and reports whether the rest are within a size.
func trim(dir string, size int64) bool {
	files, err := listCache(dir)
	slices.SortFunc(files, func(a, b cacheFile) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		size -= inBlocks(file.Size())
		if size >= 0 {
			continue
		}
		if err := os.Remove(file.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return err == nil
}
