package safefile

import "os"

// Scratch is a temporary file with no name.
type Scratch struct {
	*os.File
	named bool
}

// NewScratch makes a file in dir, or in the system's temporary folder if dir is
// empty or cannot be written.
func NewScratch(dir string) (*Scratch, error) {
	file, err := os.CreateTemp(dir, "fixarch-*")
	if err != nil && dir != "" {
		file, err = os.CreateTemp("", "fixarch-*")
	}
	if err != nil {
		return nil, err
	}
	// Windows cannot remove an open file.
	return &Scratch{File: file, named: os.Remove(file.Name()) != nil}, nil
}

// Discard closes and removes the file.
func (f *Scratch) Discard() {
	_ = f.Close()
	if f.named {
		_ = os.Remove(f.Name())
	}
}
