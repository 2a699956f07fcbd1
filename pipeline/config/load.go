package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/text"
)

const (
	maxFileBytes = 8 << 20
	// maxValues bounds the values read, so that aliases cannot multiply without end.
	maxValues = 1_000_000
	// maxImages and maxNames bound what a few values can ask for: each tag of an image has each of its names.
	maxImages = 100_000
	maxNames  = 250_000
	// maxProblems ends the reading of a file that is wrong throughout.
	maxProblems = 10_000
	maxShown    = 100
)

// Problem is one mistake in a file. Line is 0 where it has no single place.
type Problem struct {
	Line    int
	Message string
}

// Error holds every mistake found in a file.
type Error struct {
	File     string
	Problems []Problem
}

func (e *Error) Error() string {
	var lines []string
	for _, p := range e.Problems {
		place := e.File
		if p.Line > 0 {
			place += ":" + strconv.Itoa(p.Line)
		}
		lines = append(lines, place+": "+p.Message)
	}
	return strings.Join(text.FirstFew(lines, maxShown), "\n")
}

// Load reads a file, with variables from the environment.
func Load(file string) (*Config, error) {
	f, err := os.Open(file)
	if err != nil {
		message := fmt.Sprintf("%v: name the file with --config, or write one with `fixarch init`", errors.Unwrap(err))
		return nil, &Error{File: file, Problems: []Problem{{Message: message}}}
	}
	defer f.Close()
	return Read(f, file, os.LookupEnv)
}

// Read parses a config. The file's name is used in errors, and its folder is
// where relative paths start. Any error is an *Error.
func Read(r io.Reader, file string, lookupEnv func(string) (string, bool)) (*Config, error) {
	root, err := parse(r)
	if err != nil {
		problem := Problem{Message: err.Error()}
		if located, ok := errors.AsType[*document.Error](err); ok {
			problem = Problem(*located)
		}
		return nil, &Error{File: file, Problems: []Problem{problem}}
	}
	d := &decoder{lookupEnv: lookupEnv, dir: filepath.Dir(file)}
	cfg := &Config{File: file}
	d.decode(root, reflect.ValueOf(cfg).Elem(), "the file")
	if len(d.problems) == 0 {
		return cfg, nil
	}
	slices.SortStableFunc(d.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return nil, &Error{File: file, Problems: slices.Compact(d.problems)}
}

// parse gives the file's one document.
func parse(r io.Reader) (*document.Node, error) {
	// UTF-16 takes up to twice the bytes.
	data, err := text.ReadAll(io.LimitReader(r, 2*(maxFileBytes+2)))
	if err != nil {
		return nil, err
	}
	file := document.New(data)
	file.KeepValues = true
	switch {
	case len(text.Decode(data)) > maxFileBytes:
		return nil, fmt.Errorf("the file is over the limit of %d bytes: split it, or use tag selectors", maxFileBytes)
	case file.EstimateValues() > maxValues:
		return nil, fmt.Errorf("the file is over the limit of %d values: split it, or use tag selectors", maxValues)
	}
	root, err := file.Single(maxValues)
	if err == nil && root == nil {
		return nil, errors.New("the file is empty: write one with `fixarch init`")
	}
	return root, err
}
