package rewrite

import (
	"bytes"
	"encoding/json"

	"github.com/fixarch/fixarch/internal/text"
)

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
