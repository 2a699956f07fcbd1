package workload

import (
	"io"
	"runtime"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
)

const (
	// pieceBytes is about how much of a long file is parsed at a time.
	pieceBytes = 64 << 10
	// maxPieces bounds those that are parsed side by side.
	maxPieces = 8
)

// Found is what Read has made of a file.
type Found[T any] struct {
	References []config.Reference
	Skipped    []Skipped
	// IsPlain marks a plain list, which has no documents to extract from.
	IsPlain bool
	Extract T
}

// Read is Parse, and also keeps an extract of the documents, which must not hold on to them. Of a long file it extracts
// several pieces at once, and joins each extract in turn to a sum that starts as the zero value.
func Read[T any](from io.Reader, extract func(List) T, join func(sum *T, next T)) (Found[T], error) {
	r := reader[T]{extract, join}
	stream := document.NewStream(from)
	found, ok := r.readPieces(stream)
	var err error
	if !ok {
		// The whole file may still parse, and otherwise gives the better error.
		found, err = r.readWhole(stream)
	}
	if err == nil && len(found.References) == 0 {
		err = ErrNoImage
	}
	found.References = filter.Distinct(filter.Map(found.References, WithDefaultTag))
	return found, err
}

type reader[T any] struct {
	extract func(List) T
	join    func(*T, T)
}

func (r reader[T]) read(file *document.File) (Found[T], error) {
	list, err := find(file)
	references := filter.Distinct(filter.Map(list.Uses, func(use Use) config.Reference { return use.Reference }))
	return Found[T]{References: references, Skipped: list.Skipped, Extract: r.extract(list)}, err
}

func (r reader[T]) readWhole(stream *document.Stream) (found Found[T], err error) {
	file, err := stream.Whole()
	if err != nil {
		return found, err
	}
	plain := file.Plain()
	if structured.MatchString(plain) {
		return r.read(file)
	}
	found.IsPlain = true
	found.References, err = readLines(plain)
	return found, err
}

func (r reader[T]) readPieces(stream *document.Stream) (sum Found[T], ok bool) {
	// Each gives nil for a piece that has failed.
	var running []chan *Found[T]
	joinUntil := func(left int) bool {
		for ; len(running) > left; running = running[1:] {
			next := <-running[0]
			if next == nil {
				return false
			}
			sum.References = append(sum.References, next.References...)
			sum.Skipped = append(sum.Skipped, next.Skipped...)
			r.join(&sum.Extract, next.Extract)
		}
		return true
	}
	for piece := range stream.Pieces(pieceBytes) {
		if piece == nil || !joinUntil(min(2*runtime.GOMAXPROCS(0), maxPieces)-1) {
			return sum, false
		}
		result := make(chan *Found[T], 1)
		running = append(running, result)
		go func() {
			defer close(result)
			if found, err := r.read(piece); err == nil {
				result <- &found
			}
		}()
	}
	ok = joinUntil(0)
	return sum, ok
}
