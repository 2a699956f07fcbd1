// Package parts writes a file as numbered parts, and reads them as one file again. The parts of NAME are NAME.001,
// NAME.002 and so on, which cat can join. NAME.parts lists their checksums, as sha256sum does.
package parts

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/text"
)

// ListSuffix follows the whole's name in that of the list.
const ListSuffix = ".parts"

const maxParts = 9999

var numberSuffix = regexp.MustCompile(`\.[0-9]{3,4}$`)

// list has the digest of each part of the file whole, in order.
type list struct {
	whole   string
	digests []digest.Digest
}

// path gives all parts' numbers one width, so that they sort in order.
func (l list) path(i int) string {
	return fmt.Sprintf("%s.%0*d", l.whole, max(3, len(fmt.Sprint(len(l.digests)))), i+1)
}

func (l list) bytes() (lines []byte) {
	for i, d := range l.digests {
		lines = fmt.Appendf(lines, "%s  %s\n", d.Encoded(), filepath.Base(l.path(i)))
	}
	return lines
}

// readList takes only checksums from the file. Names follow from the list's own, so all may be renamed together.
func readList(whole string) (list, error) {
	file, err := os.ReadFile(whole + ListSuffix)
	if err != nil {
		return list{}, err
	}
	l := list{whole: whole}
	for line := range strings.SplitSeq(strings.TrimSpace(string(text.Decode(file))), "\n") {
		checksum, _, _ := strings.Cut(line, " ")
		d := digest.NewDigestFromEncoded(digest.SHA256, checksum)
		if d.Validate() != nil || len(l.digests) == maxParts {
			return list{}, fmt.Errorf("%s is not a list of parts", whole+ListSuffix)
		}
		l.digests = append(l.digests, d)
	}
	return l, nil
}

// Whole tells whether a name stands for a split file, and for which. It may be a part, the list,
// or the whole's own name if no file has that.
func Whole(name string) (whole string, split bool) {
	for _, whole := range []string{strings.TrimSuffix(name, ListSuffix), numberSuffix.ReplaceAllString(name, "")} {
		if exists(whole+ListSuffix) && (whole != name || !exists(name)) {
			return whole, true
		}
	}
	return name, false
}

// MissingList names the list that a name lacks if it is a part's, or a whole's of which only parts are there.
func MissingList(name string) (path string, missing bool) {
	whole := numberSuffix.ReplaceAllString(name, "")
	return whole + ListSuffix, !exists(whole+ListSuffix) && (whole != name || !exists(name) && exists(name+".001"))
}

// Beside names the list that lies beside a whole file of the same name. The two may be of different exports.
func Beside(name string) (path string, found bool) {
	return name + ListSuffix, exists(name) && exists(name+ListSuffix)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
