package parts

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Joined is the parts of a file, read in place.
type Joined struct {
	files []*os.File
	// ends has the offset in the whole at which each part ends.
	ends []int64
}

// Open checks every part against the list. Its error names each one that is missing, out of order or damaged.
func Open(whole string) (*Joined, error) {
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
	joined := &Joined{}
	if len(problems) == 0 {
		for i := range l.digests {
			if err := joined.add(l, i); err != nil {
				problems = append(problems, err.Error())
			}
		}
	}
	if len(problems) == 0 {
		return joined, nil
	}
	joined.Close()
	const maxShown = 10
	if more := len(problems) - maxShown; more > 0 {
		problems = append(problems[:maxShown], fmt.Sprintf("and so are %d more", more))
	}
	return nil, errors.New(strings.Join(problems, "; "))
}

func (j *Joined) add(l list, i int) error {
	file, err := os.Open(l.path(i))
	if err != nil {
		return err
	}
	digester := digest.SHA256.Digester()
	size, err := io.Copy(digester.Hash(), file)
	j.files, j.ends = append(j.files, file), append(j.ends, j.Size()+size)
	switch actual := slices.Index(l.digests, digester.Digest()); {
	case err != nil || digester.Digest() == l.digests[i]:
		return err
	case actual >= 0:
		return fmt.Errorf("%s is out of order: it holds part %d of %d", l.path(i), actual+1, len(l.digests))
	}
	return fmt.Errorf("part %d of %d, %s, is damaged or from another export", i+1, len(l.digests), l.path(i))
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
		n, err := j.files[i].ReadAt(into[read:][:wanted], offset-start)
		read, offset = read+n, offset+int64(n)
		if err != nil {
			return read, err
		}
	}
	return read, nil
}

// Close closes the parts.
func (j *Joined) Close() {
	for _, file := range j.files {
		_ = file.Close() // they were only read
	}
}
