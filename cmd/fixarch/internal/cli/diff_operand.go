package cli

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// operand is one side of a diff: a lock, or else an image.
type operand struct {
	lock  *pipeline.LockFile
	image config.Reference
	// piped has the bytes of an archive that can be read only once.
	piped io.Reader
	file  io.Closer
}

func (o operand) close() {
	if o.file != nil {
		_ = o.file.Close() // it was only read
	}
}

// openOperand goes by what a file holds, since a pipe's name says nothing.
func (a *app) openOperand(name, which string) (operand, error) {
	info, err := os.Stat(name)
	switch {
	case name == "-":
	case err != nil && slices.Contains([]string{".lock", ".json"}, filepath.Ext(name)):
		return operand{}, usage("%w", err) // it would otherwise be looked for on Docker Hub
	case err == nil && info.IsDir() && isLayout(name):
		return operand{image: config.Reference{Layout: name}}, nil
	case err != nil || info.IsDir():
		ref, err := config.ParseReference(name)
		if err != nil {
			return operand{}, usage("%w", err)
		}
		return operand{image: ref}, nil
	case info.Mode().IsRegular() && isArchive(name):
		return operand{image: config.Reference{Archive: name}}, nil
	}
	file, err := a.open(name, which)
	if err != nil {
		return operand{}, usage("%w", err)
	}
	content := bufio.NewReader(file)
	if head, _ := content.Peek(archiveHeadBytes); startsAnArchive(head) { // the next read gives any error
		return operand{image: config.Reference{Archive: "-"}, piped: content, file: file}, nil
	}
	defer file.Close()
	data, err := text.ReadAll(content)
	if err == nil && len(data) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return operand{}, usage("%s is neither a lock nor an image archive: %w", displayName(name), err)
	}
	return operand{lock: &pipeline.LockFile{Name: displayName(name), Content: data}}, nil
}

func isLayout(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "oci-layout"))
	return err == nil
}
