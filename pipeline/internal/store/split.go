package store

import (
	"io"

	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
)

// openTar gives the uncompressed bytes of a file, of standard input, or of an archive that was split into parts.
func (a *archive) openTar(name string, stdin io.Reader) (*io.SectionReader, error) {
	if whole, split := parts.Whole(name); split {
		joined, err := parts.Open(whole)
		if err != nil {
			return nil, err
		}
		a.cleanUp = append(a.cleanUp, joined.Close)
		return io.NewSectionReader(joined, 0, joined.Size()), nil
	}
	file, err := a.seekable(name, stdin)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}
