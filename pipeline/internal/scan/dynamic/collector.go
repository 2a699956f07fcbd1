package dynamic

import (
	"debug/elf"
	"slices"
	"sync"
)

const blockBytes = 64 << 10

type block [blockBytes]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// span is a stretch of a file.
type span struct{ offset, size uint64 }

func (s span) overlapsBlock(start uint64) bool {
	if s.offset <= start {
		return start-s.offset < s.size
	}
	return s.size > 0 && s.offset-start < blockBytes
}

// Collector is written an ELF file, and then gives its Info.
//
// The dynamic section says where the strings and version tables are, but usually
// comes after them. So the collector holds the stretches in which linkers and
// patching tools put such tables, and reads them once the file has ended.
type Collector struct {
	// Grow, if it is set, is called before more memory is held.
	Grow func(bytes int64)

	written uint64
	held    map[uint64]*block
	wanted  []span

	// Each of these is nil until its bytes have gone by.
	header   *header
	segments []elf.ProgHeader
	tags     []tag
}

// Write never fails.
func (c *Collector) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		number, within := c.written/blockBytes, c.written%blockBytes
		if within == 0 && c.wantsNextBlock() {
			if c.held == nil {
				c.held = map[uint64]*block{}
			}
			if c.Grow != nil {
				c.Grow(blockBytes)
			}
			c.held[number] = blocks.Get().(*block)
		}
		n := min(uint64(len(rest)), blockBytes-within)
		if held := c.held[number]; held != nil {
			copy(held[within:], rest[:n])
		}
		c.written += n
		rest = rest[n:]
	}
	return len(data), nil
}

func (c *Collector) wantsNextBlock() bool {
	if c.written == 0 {
		return true
	}
	c.advance()
	wanted := slices.ContainsFunc(c.wanted, func(s span) bool { return s.overlapsBlock(c.written) })
	return wanted && len(c.held) < maxHeldBytes/blockBytes
}

// advance parses what has arrived, and narrows down the stretches that are still wanted.
func (c *Collector) advance() {
	if c.header == nil {
		c.header = parseHeader(c.read(span{0, headerBytes}))
		if c.header == nil {
			return
		}
		// A tool that moves the program headers to the end puts the tables that it changed behind them.
		c.wanted = []span{{0, windowBytes}, {c.header.segmentTable.offset, windowBytes}}
	}
	if c.segments == nil {
		c.segments = c.header.Segments(c.read(c.header.segmentTable))
		if c.segments == nil {
			return
		}
		c.wanted = c.likelySpans()
	}
	if section, found := c.segment(elf.PT_DYNAMIC); found && c.tags == nil {
		c.tags = c.header.parseTags(c.read(section))
		if c.tags != nil {
			interpreter, _ := c.segment(elf.PT_INTERP)
			c.wanted = []span{interpreter, c.stringTable(), c.table(elf.DT_VERNEED), c.table(elf.DT_VERDEF)}
		}
	}
}

// likelySpans lists where the tables may be, before the dynamic section has said so.
func (c *Collector) likelySpans() []span {
	section, isDynamic := c.segment(elf.PT_DYNAMIC)
	if !isDynamic {
		return nil
	}
	interpreter, _ := c.segment(elf.PT_INTERP)
	spans := []span{section, interpreter}
	// Go's linker puts the tables after the code, but its section headers come first and say where.
	if tables := c.header.parseLinkSections(c.read(c.header.sectionTable)); len(tables) > 0 {
		return append(spans, tables...)
	}
	// Other linkers put them first, and patchelf moves them to segments that it adds after the data.
	spans = append(spans, span{0, c.leadingBytes()})
	pastData := false
	for _, s := range c.segments {
		if s.Type == elf.PT_LOAD {
			if pastData {
				spans = append(spans, span{s.Off, min(s.Filesz, windowBytes)})
			}
			pastData = pastData || s.Flags&elf.PF_W != 0
		}
	}
	return spans
}

// leadingBytes is how much of the file's start to hold. In a program that a linker for C has made, the tables
// come before all code. Such a linker writes an index for unwinding, and Go's own does not.
func (c *Collector) leadingBytes() uint64 {
	_, isProgram := c.segment(elf.PT_INTERP)
	_, unwinds := c.segment(elf.PT_GNU_EH_FRAME)
	_, unwindsARM := c.segment(elf.PT_ARM_EXIDX)
	for _, s := range c.segments {
		holdsEntry := s.Type == elf.PT_LOAD && c.header.entry > s.Vaddr && c.header.entry-s.Vaddr < s.Filesz
		if isProgram && holdsEntry && (unwinds || unwindsARM) {
			return min(max(s.Off+c.header.entry-s.Vaddr, minWindowBytes), windowBytes)
		}
	}
	return windowBytes
}

// read gives a stretch of the file, or nil unless all of it is held.
func (c *Collector) read(s span) []byte {
	if s.size > maxHeldBytes || s.offset > c.written || s.size > c.written-s.offset {
		return nil
	}
	data := c.readUpTo(s)
	if uint64(len(data)) < s.size {
		return nil
	}
	return data
}

// readUpTo gives as much of the start of a stretch as is held.
func (c *Collector) readUpTo(s span) []byte {
	var data []byte
	for at := s.offset; at < c.written && uint64(len(data)) < s.size; {
		held := c.held[at/blockBytes]
		if held == nil {
			break
		}
		n := min(blockBytes-at%blockBytes, c.written-at, s.size-uint64(len(data)))
		part := held[at%blockBytes:][:n:n]
		if data == nil {
			data = part
		} else {
			data = append(data, part...)
		}
		at += n
	}
	return data
}

// Finish gives the file's Info, or nil if it is nothing that can be loaded. It
// leaves the collector ready for another file.
func (c *Collector) Finish() *Info {
	c.advance()
	info := c.info()
	for _, held := range c.held {
		blocks.Put(held)
	}
	*c = Collector{Grow: c.Grow}
	return info
}
