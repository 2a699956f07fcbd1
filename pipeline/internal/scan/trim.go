package scan

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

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
