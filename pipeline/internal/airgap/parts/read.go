package parts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/compression"
)

// Joined is the parts of a file, read in place. A part is open only while it is read, since there may be more of
// them than a process may have open.
type Joined struct {
	list list
	// ends has the offset in the whole at which each part ends.
	ends []int64
}

// Open checks every part against the list. Its error names each one that is missing, out of order or damaged.
func Open(ctx context.Context, whole string) (*Joined, error) {
	l, err := readList(whole)
	if err != nil {
		return nil, err
	}
	var problems []string
	for i := range l.digests {
		if !exists(l.path(i)) {
			problems = append(problems, fmt.Sprintf("part %d of %d, %s, is missing", i+1, len(l.digests), l.path(i)))
		}
	}
	if len(problems) > 0 {
		return nil, errorOf(problems)
	}
	joined := &Joined{list: l}
	for i := range l.digests {
		size, err := l.check(ctx, i)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			problems = append(problems, err.Error())
		}
		joined.ends = append(joined.ends, joined.Size()+size)
	}
	if len(problems) > 0 {
		return nil, errorOf(problems)
	}
	return joined, nil
}

func errorOf(problems []string) error {
	const maxShown = 10
	if more := len(problems) - maxShown; more > 0 {
		problems = append(problems[:maxShown], fmt.Sprintf("and so are %d more", more))
	}
	return errors.New(strings.Join(problems, "; "))
}

func (l list) check(ctx context.Context, i int) (size int64, err error) {
	file, err := os.Open(l.path(i))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	digester := digest.SHA256.Digester()
	size, err = io.Copy(digester.Hash(), compression.Cancellable(ctx, file))
	if err != nil || digester.Digest() == l.digests[i] {
		return size, err
	}
	if actual := slices.Index(l.digests, digester.Digest()); actual >= 0 {
		return 0, fmt.Errorf("%s is out of order: it holds part %d of %d", l.path(i), actual+1, len(l.digests))
	}
	return 0, fmt.Errorf("part %d of %d, %s, is damaged or from another export", i+1, len(l.digests), l.path(i))
}

// Size is the whole's.
func (j *Joined) Size() int64 {
	if len(j.ends) == 0 {
		return 0
	}
	return j.ends[len(j.ends)-1]
}

// ReadAt reads at an offset in the whole.
func (j *Joined) ReadAt(into []byte, offset int64) (read int, err error) {
	for read < len(into) {
		i, _ := slices.BinarySearch(j.ends, offset+1)
		if i == len(j.ends) {
			return read, io.EOF
		}
		var start int64
		if i > 0 {
			start = j.ends[i-1]
		}
		wanted := min(int64(len(into)-read), j.ends[i]-offset)
		n, err := readAt(j.list.path(i), into[read:][:wanted], offset-start)
		read += n
		offset += int64(n)
		if err != nil {
			return read, err
		}
	}
	return read, nil
}

func readAt(path string, into []byte, offset int64) (int, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(into, offset)
}
