package scan

import (
	"bytes"
	"io"
	"sync"

	"github.com/fixarch/fixarch/internal/safefile"
)

// Spill is the temporary file in which a run keeps its layers' records. A nil Spill keeps them in memory.
type Spill struct {
	dir string

	mu   sync.Mutex
	file *safefile.Scratch
	size int64
}

// NewSpill makes its file under dir, once one is needed.
func NewSpill(dir string) *Spill { return &Spill{dir: dir} }

// Close removes the file. The layers that were read into it can no longer be merged.
func (s *Spill) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		s.file.Discard()
	}
}

// add keeps a copy of data. That stays in memory if it is tiny, or if the disk will not take it.
func (s *Spill) add(data []byte) *io.SectionReader {
	const tiny = 256
	if s != nil && len(data) > tiny {
		if written, err := s.write(data); err == nil {
			return written
		}
	}
	return io.NewSectionReader(bytes.NewReader(bytes.Clone(data)), 0, int64(len(data)))
}

func (s *Spill) write(data []byte) (_ *io.SectionReader, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if s.file, err = safefile.NewScratch(s.dir); err != nil {
			return nil, err
		}
	}
	if _, err := s.file.WriteAt(data, s.size); err != nil {
		return nil, err
	}
	written := io.NewSectionReader(s.file, s.size, int64(len(data)))
	s.size += written.Size()
	return written, nil
}
