package parts

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

func noise(size int) []byte { return Noise(byte(size), size) }

func concatenated(whole string) (content []byte) {
	for _, part := range Must(filepath.Glob(whole + ".[0-9]*")) {
		content = append(content, Must(os.ReadFile(part))...)
	}
	return content
}

func TestPartsGiveTheContentBack(t *testing.T) {
	whole := filepath.Join(t.TempDir(), "a.tar")
	// Each replaces the one before, with fewer parts or with numbers of another width.
	cases := []struct{ content, part, count int }{{1001, 1, 1001}, {1000, 99, 11}, {1000, 250, 4}, {9, 250, 1}}
	for _, c := range cases {
		content := noise(c.content)
		paths := Must(Write(whole, int64(c.part), bytes.NewReader(content)))
		if files := Must(os.ReadDir(filepath.Dir(whole))); len(paths) != c.count+1 || len(files) != len(paths) {
			t.Errorf("%v: %d paths and %d files", c, len(paths), len(files))
		}
		if !bytes.Equal(concatenated(whole), content) {
			t.Errorf("%v: cat gives other bytes", c)
		}
		for _, name := range append(paths, whole) {
			if found, split := Whole(name); !split || found != whole {
				t.Fatalf("%s stands for %s", name, found)
			}
		}
		joined := Must(Open(t.Context(), whole))
		if err := iotest.TestReader(io.NewSectionReader(joined, 0, joined.Size()), content); err != nil {
			t.Errorf("%v: %v", c, err)
		}
	}
}

func TestAFailedWriteKeepsTheEarlierParts(t *testing.T) {
	whole, failure := filepath.Join(t.TempDir(), "a.tar"), errors.New("the source failed")
	Must(Write(whole, 10, bytes.NewReader(noise(25))))
	for _, size := range []int{20, 35} {
		_, err := Write(whole, 10, io.MultiReader(bytes.NewReader(noise(size)), iotest.ErrReader(failure)))
		files := Must(os.ReadDir(filepath.Dir(whole)))
		if !errors.Is(err, failure) || !bytes.Equal(concatenated(whole), noise(25)) || len(files) != 4 {
			t.Errorf("after %d bytes: %v, %v", size, err, files)
		}
	}
}

func TestOpenSaysWhichPartIsWrong(t *testing.T) {
	for want, spoil := range map[string]func() error{
		"part 2 of 3, a.002, is missing; part 3 of 3, a.003, is missing": func() error {
			return errors.Join(os.Remove("a.002"), os.Remove("a.003"))
		},
		"a.001 is out of order: it holds part 2 of 3; a.002 is out of order: it holds part 1 of 3": func() error {
			return errors.Join(os.Rename("a.001", "b"), os.Rename("a.002", "a.001"), os.Rename("b", "a.002"))
		},
		"part 3 of 3, a.003, is damaged or from another export": func() error { return os.Truncate("a.003", 1) },
		"a.parts is not a list of parts":                        func() error { return os.Truncate("a.parts", 0) },
	} {
		t.Chdir(t.TempDir())
		Must(Write("a", 10, bytes.NewReader(noise(25))))
		Check(spoil())
		if _, err := Open(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAFileThatExistsIsItself(t *testing.T) {
	t.Chdir(t.TempDir())
	WriteFiles(".", Data("a", nil), Data("a.parts", nil), Data("mirror.2027", nil))
	for _, name := range []string{"a", "mirror.2027", "absent"} {
		if _, split := Whole(name); split {
			t.Errorf("%s was taken for a split file", name)
		}
	}
}
