package rewrite

import (
	"bytes"
	"encoding/json"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Join makes one stream of several files, in UTF-8: of JSON values if all are JSON, and otherwise of YAML documents.
// A single file stays as it is.
func Join(files [][]byte) []byte {
	if len(files) == 1 {
		return files[0]
	}
	var texts [][]byte
	var separator []byte
	for _, file := range files {
		text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), file) // it has been decoded once
		if !json.Valid(text) {
			separator = []byte("---\n")
		}
		if !bytes.HasSuffix(text, []byte("\n")) {
			text = append(text, '\n')
		}
		texts = append(texts, text)
	}
	return bytes.Join(texts, separator)
}
