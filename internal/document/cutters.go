package document

import (
	"bytes"
	"regexp"
)

// yamlCutter cuts before a `---`, and before an item of a list.
type yamlCutter struct {
	// at is the start of the line that is next.
	at      int
	inItems bool
	// dash is how the items start, once there was one.
	dash []byte
}

var (
	// typedList matches the kind of a list whose items have none of their own.
	typedList = regexp.MustCompile(`^kind: +["']?\w+List`)
	itemStart = regexp.MustCompile(`^ *- `)
)

func (c *yamlCutter) next(text []byte, size int) (cut, bool) {
	for {
		end := bytes.IndexByte(text[c.at:], '\n')
		if end < 0 {
			return cut{}, !typedList.Match(text[c.at:])
		}
		start := c.at
		c.at += end + 1
		line := text[start:c.at]
		if c.inItems && c.dash == nil {
			c.dash = bytes.Clone(itemStart.Find(line))
			c.inItems = c.dash != nil
			if c.inItems {
				continue
			}
		}
		head := "items:\n"
		switch {
		case c.inItems && bytes.HasPrefix(line, c.dash):
		case line[0] <= ' ' || line[0] == '#':
			continue
		case typedList.Match(line):
			return cut{}, false
		default:
			word := string(bytes.TrimRight(line, " \r\n"))
			head, c.inItems, c.dash = "", word == "items:", nil
			if word != "---" {
				continue
			}
		}
		if start >= size {
			c.at -= start
			return cut{at: start, head: head}, true
		}
	}
}

// jsonCutter cuts between values, and between the items of a list as kubectl or the API server writes it.
type jsonCutter struct {
	at, depth int
	// outside has what the value so far has beside its items.
	outside []byte
	// head starts a piece of the items that are open, and isCut means that the value was cut between some.
	head  string
	isCut bool
}

const (
	plainField = `\s*"apiVersion"\s*:\s*"[^"]*"\s*|\s*"metadata"\s*:\s*\{[^{}]*\}\s*`
	listHead   = `^\s*\{(?:(?:` + plainField + `|\s*"kind"\s*:\s*"(\w*List)"\s*),)*\s*"items"\s*:\s*\[`
	// maxOutside is far more than a list has beside its items.
	maxOutside = 4 << 10
)

var (
	listStart = regexp.MustCompile(listHead + `$`)
	// wholeList has nothing after its items that would change what they are.
	wholeList = regexp.MustCompile(listHead + `\]\s*(?:,(?:` + plainField + `|\s*"kind"\s*:\s*"List"\s*))*\}$`)

	isJSONMark = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true, ',': true}
)

func (c *jsonCutter) next(text []byte, size int) (cut, bool) {
	for {
		end := endOfMark(text, c.at)
		if end < 0 {
			return cut{}, true
		}
		mark, start := text[end-1], c.at
		c.at = end
		switch mark {
		case '{', '[':
			c.depth++
		case '}', ']':
			c.depth--
		}
		if c.head != "" && c.depth >= 2 {
			if c.depth > 2 || mark != '}' || end < size {
				continue
			}
			// The comma goes with the next piece, after an item that stands for nothing.
			c.at, c.isCut = 0, true
			return cut{at: end, tail: "]}", head: c.head + "null"}, true
		}
		if c.head != "" {
			c.head, start = "", end-1
		}
		if len(c.outside) < maxOutside {
			c.outside = append(c.outside, text[start:end]...)
		}
		if c.depth == 2 && mark == '[' && len(c.outside) < maxOutside {
			if match := listStart.FindSubmatch(c.outside); match != nil {
				c.head = `{"kind": "` + string(match[1]) + `", "items": [`
			}
		}
		if c.depth > 0 {
			continue
		}
		if mark != '}' || c.isCut && !wholeList.Match(c.outside) {
			return cut{}, false
		}
		if c.outside, c.isCut = c.outside[:0], false; end >= size {
			c.at = 0
			return cut{at: end}, true
		}
	}
}

// endOfMark gives the offset after the next bracket, comma or whole string, or -1.
func endOfMark(text []byte, at int) int {
	for at < len(text) && !isJSONMark[text[at]] {
		at++
	}
	if at < len(text) && text[at] == '"' {
		for at++; at < len(text) && text[at] != '"'; at++ {
			if text[at] == '\\' {
				at++
			}
		}
	}
	if at >= len(text) {
		return -1
	}
	return at + 1
}
