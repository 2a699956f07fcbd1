package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"slices"
)

// piece is a part of a file, with the text that makes a document of it.
type piece struct {
	from, to   int
	head, tail string
}

// Pieces cuts a long file between its documents, and between the `items` of a list, so that its trees need not be in
// memory together. Each piece has at least size bytes, and knows its lines in the file. A piece can fail to parse where
// the whole would not, as when it uses an anchor of another. A file that cannot be cut gives none, and so does
// one in UTF-16.
func Pieces(data []byte, size int) iter.Seq[*File] {
	pieces := yamlPieces(data, size)
	if bytes.HasPrefix(data, []byte("{")) {
		pieces = jsonPieces(data, size)
	}
	return func(yield func(*File) bool) {
		lines, counted := 0, 0
		for _, p := range pieces {
			lines += bytes.Count(data[counted:p.from], []byte("\n"))
			counted = p.from
			linesOfHead := bytes.Count([]byte(p.head), []byte("\n"))
			file := New(slices.Concat([]byte(p.head), data[p.from:p.to], []byte(p.tail)))
			file.linesBefore = lines - linesOfHead
			if !yield(file) {
				return
			}
		}
	}
}

// typedList matches the kind of a list whose items have none of their own.
var typedList = regexp.MustCompile(`^kind: +\w+List`)

func yamlPieces(data []byte, size int) (pieces []piece) {
	var next piece
	inItems := false
	for line := range bytes.Lines(data) {
		trimmed := string(bytes.TrimRight(line[:min(len(line), 16)], " \r\n"))
		isItem := inItems && bytes.HasPrefix(line, []byte("- "))
		if (isItem || trimmed == "---") && next.to-next.from >= size {
			pieces = append(pieces, next)
			next = piece{from: next.to, to: next.to}
			if isItem {
				next.head = "items:\n"
			}
		}
		if startsKey := !isItem && trimmed != "" && line[0] != ' ' && line[0] != '#'; startsKey {
			inItems = trimmed == "items:"
			if typedList.Match(line) {
				return nil
			}
		}
		next.to += len(line)
	}
	if pieces == nil {
		return nil
	}
	return append(pieces, next)
}

// jsonPieces cuts one list as kubectl or the API server writes it.
func jsonPieces(data []byte, size int) (pieces []piece) {
	if len(data) < 2*size {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, _ = decoder.Token() // the caller has seen the bracket
	kind := json.RawMessage(`""`)
	for decoder.More() {
		var err error
		switch key, _ := decoder.Token(); key {
		case "items":
			pieces, err = itemPieces(decoder, size)
		case "kind":
			err = decoder.Decode(&kind)
		case "apiVersion", "metadata":
			err = decoder.Decode(new(json.RawMessage))
		default:
			return nil
		}
		if err != nil {
			return nil
		}
	}
	if _, err := decoder.Token(); err != nil || len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return nil
	}
	for i := range pieces {
		pieces[i].head, pieces[i].tail = fmt.Sprintf(`{"kind": %s, "items": [`, kind), "]}"
	}
	return pieces
}

func itemPieces(decoder *json.Decoder, size int) (pieces []piece, err error) {
	if bracket, _ := decoder.Token(); bracket != json.Delim('[') {
		return nil, Errorf(0, "items is no list")
	}
	var item json.RawMessage
	for decoder.More() {
		if err := decoder.Decode(&item); err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		if last := len(pieces) - 1; last >= 0 && pieces[last].to-pieces[last].from < size {
			pieces[last].to = end
		} else {
			pieces = append(pieces, piece{from: end - len(item), to: end})
		}
	}
	_, err = decoder.Token()
	return pieces, err
}
