package parts

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/safefile"
)

// ErrTooMany means that the size of a part is too small for the content.
var ErrTooMany = fmt.Errorf("there would be more than %d parts", maxParts)

// Write cuts content into parts of at most size bytes, and gives their paths, with the list's last. Once all are
// written, they replace whatever had that name before, be it whole or in parts.
func Write(whole string, size int64, content io.Reader) ([]string, error) {
	staging, err := safefile.NewTempDir(filepath.Dir(whole))
	if err != nil {
		return nil, err
	}
	defer staging.Remove()
	staged := func(i int) string { return filepath.Join(staging.Path, strconv.Itoa(i)) }
	written := list{whole: whole}
	for buffered := bufio.NewReader(content); ; {
		_, err := buffered.Peek(1)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if len(written.digests) == maxParts {
			return nil, ErrTooMany
		}
		d, err := writePart(staged(len(written.digests)), io.LimitReader(buffered, size))
		if err != nil {
			return nil, err
		}
		written.digests = append(written.digests, d)
	}

	// An earlier whole file would be read in place of the parts, and further earlier parts would spoil a cat.
	if info, err := os.Stat(whole); err == nil && info.Mode().IsRegular() {
		if err := os.Remove(whole); err != nil {
			return nil, err
		}
	}
	if err := Remove(whole); err != nil {
		return nil, err
	}
	var paths []string
	for i := range written.digests {
		paths = append(paths, written.path(i))
		if err := os.Rename(staged(i), written.path(i)); err != nil {
			return nil, err
		}
	}
	return append(paths, whole+ListSuffix), safefile.WriteBytes(whole+ListSuffix, written.bytes())
}

// Remove deletes the parts of a file and their list, if it has any.
func Remove(whole string) error {
	earlier, err := readList(whole)
	if err != nil {
		return nil // without a list, nothing is known to be a part
	}
	for i := range earlier.digests {
		if err := os.Remove(earlier.path(i)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return os.Remove(whole + ListSuffix)
}

func writePart(path string, content io.Reader) (digest.Digest, error) {
	digester := digest.SHA256.Digester()
	err := safefile.WriteVia(filepath.Dir(path), path, func(out io.Writer) error {
		_, err := io.Copy(io.MultiWriter(out, digester.Hash()), content)
		return err
	})
	return digester.Digest(), err
}
