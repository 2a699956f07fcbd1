// Package rewrite points the image references in a workload's files at the mirror. It works from images.yaml and
// the lock alone, and changes no other byte.
package rewrite

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Result is one file, rewritten.
type Result struct {
	Content []byte
	// Changed counts the references that differ now.
	Changed int
	// Missing has the images that the mirror lacks, and Notes what else the user should know. Both stay as they were.
	Missing, Notes []document.Remark
	Skipped        []workload.Skipped
}

// File rewrites YAML or JSON. With pin, every reference gets a digest. If the file cannot be changed, the result that
// comes with the error still says which images are missing.
func (m *Mirror) File(data []byte, pin bool) (Result, error) {
	list, err := workload.Find(data)
	if err != nil {
		return Result{}, err
	}
	result := Result{Skipped: list.Skipped}
	replacements := map[config.Reference]config.Reference{}
	wanted := map[config.Reference]bool{}
	lookup := m.remembering(pin)
	for _, use := range list.Uses {
		to, err := lookup(use.Reference)
		switch {
		case errors.Is(err, errNotOurs) && (!pin || to.Digest != ""):
			result.Notes = append(result.Notes, remarkOn(use, "%s stays as it is: %v", to, err))
		case err != nil:
			result.Missing = append(result.Missing, remarkOn(use, "%s: %v", to, err))
		case to != use.Reference:
			result.Changed++
		}
		replacements[use.Reference] = to
		wanted[to] = true
	}
	if result.Changed == 0 {
		result.Content = data
		return result, nil
	}
	edits, err := list.Edits(replacements)
	if err != nil {
		return result, err
	}
	if result.Content, err = list.File.Apply(edits); err != nil {
		return result, err
	}
	return result, check(result.Content, wanted)
}

func remarkOn(use workload.Use, format string, args ...any) document.Remark {
	return document.Remark{Line: use.Line(), Message: fmt.Sprintf(format, args...)}
}

// remembering is Lookup for a whole cluster's pods, which name the same few images many times.
func (m *Mirror) remembering(pin bool) func(config.Reference) (config.Reference, error) {
	found := map[config.Reference]config.Reference{}
	failed := map[config.Reference]error{}
	return func(asked config.Reference) (config.Reference, error) {
		if _, known := found[asked]; !known {
			found[asked], failed[asked] = m.Lookup(asked, pin)
		}
		return found[asked], failed[asked]
	}
}

// check reads the result again, since an anchor or a shared registry can carry a change to the wrong image.
func check(content []byte, wanted map[config.Reference]bool) error {
	list, err := workload.Find(content)
	if err != nil {
		return fmt.Errorf("it would not be valid with the mirror's names, so put quotes around its images: %w", err)
	}
	for _, use := range list.Uses {
		if !wanted[use.Reference] {
			return document.Errorf(use.Line(), "this image would become %s, which is wrong: "+
				"mirror it too, or write it as one text that shares no part and has no alias", use.Reference)
		}
	}
	return nil
}

// Join makes one stream of several files, in UTF-8: of JSON values if all are JSON, and otherwise of YAML documents.
// A single file stays as it is.
func Join(files [][]byte) []byte {
	if len(files) == 1 {
		return files[0]
	}
	var contents [][]byte
	var separator []byte
	for _, file := range files {
		content := text.Decode(file)
		if !json.Valid(content) {
			separator = []byte("---\n")
		}
		if !bytes.HasSuffix(content, []byte("\n")) {
			content = append(content, '\n')
		}
		contents = append(contents, content)
	}
	return bytes.Join(contents, separator)
}
