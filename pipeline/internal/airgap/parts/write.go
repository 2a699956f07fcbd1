package parts

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/safefile"
)

// ErrTooMany means that the size of a part is too small for the content.
var ErrTooMany = fmt.Errorf("there would be more than %d parts", maxParts)

// Write cuts content into parts of at most size bytes, and gives their paths, with the list's last. They replace
// the parts of an earlier Write only once all are whole.
func Write(whole string, size int64, content io.Reader) ([]string, error) {
	staging, err := safefile.NewTempDir(filepath.Dir(whole))
	if err != nil {
		return nil, err
	}
	defer staging.Remove()
	staged := func(i int) string { return filepath.Join(staging.Path, strconv.Itoa(i)) }
	written := list{whole: whole}
	for buffered := bufio.NewReader(content); ; {
		if _, err := buffered.Peek(1); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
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

	var paths []string
	for i := range written.digests {
		paths = append(paths, written.path(i))
		if err := os.Rename(staged(i), written.path(i)); err != nil {
			return nil, err
		}
	}
	// What is left of a longer earlier file would spoil a cat of the parts.
	earlier, _ := readList(whole)
	for i := range earlier.digests {
		if !slices.Contains(paths, earlier.path(i)) {
			_ = os.Remove(earlier.path(i))
		}
	}
	return append(paths, whole+listSuffix), safefile.WriteBytes(whole+listSuffix, written.bytes())
}

func writePart(path string, content io.Reader) (digest.Digest, error) {
	digester := digest.SHA256.Digester()
	err := safefile.WriteVia(filepath.Dir(path), path, func(out io.Writer) error {
		_, err := io.Copy(io.MultiWriter(out, digester.Hash()), content)
		return err
	})
	return digester.Digest(), err
}
