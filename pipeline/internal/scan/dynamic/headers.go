package dynamic

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
)

const (
	headerBytes = 64
	// maxSegments is far above the dozen or so that linkers write.
	maxSegments = 256
	largestPage = 64 << 10
)

// header is the part of an ELF header that says how to read the rest.
type header struct {
	order binary.ByteOrder
	// word is the size of an address: 4 or 8.
	word uint64
	// entry is the address at which a program starts. Most libraries have 0.
	entry                      uint64
	segmentTable, sectionTable span
}

type segment struct {
	span
	kind           elf.ProgType
	writable       bool
	address, align uint64
}

// tag is an entry of the dynamic section.
type tag struct {
	kind  elf.DynTag
	value uint64
}

func parseHeader(data []byte) *header {
	if len(data) < headerBytes || !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return nil
	}
	h := &header{order: binary.LittleEndian, word: 4}
	if elf.Data(data[elf.EI_DATA]) == elf.ELFDATA2MSB {
		h.order = binary.BigEndian
	}
	if elf.Class(data[elf.EI_CLASS]) == elf.ELFCLASS64 {
		h.word = 8
	}
	// After 24 bytes come e_entry, e_phoff and e_shoff, and then the fields of fixed size.
	offsets, counts := data[24:], data[24+3*h.word:]
	segments, sections := uint64(h.order.Uint16(counts[8:])), uint64(h.order.Uint16(counts[12:]))
	if segments > maxSegments {
		return nil
	}
	h.entry = h.wordAt(offsets, 0)
	h.segmentTable = span{h.wordAt(offsets, 1), segments * h.segmentBytes()}
	h.sectionTable = span{h.wordAt(offsets, 2), sections * h.sectionBytes()}
	return h
}

func (h *header) segmentBytes() uint64 { return 8 + 6*h.word }

func (h *header) sectionBytes() uint64 { return 16 + 6*h.word }

func (h *header) wordAt(data []byte, index int) uint64 {
	if h.word == 8 {
		return h.order.Uint64(data[8*index:])
	}
	return uint64(h.order.Uint32(data[4*index:]))
}

func (h *header) parseSegments(table []byte) (segments []segment) {
	for ; uint64(len(table)) >= h.segmentBytes(); table = table[h.segmentBytes():] {
		// Counted in words, the two classes differ only in where the flags stand.
		flags, align := h.order.Uint32(table[4:]), h.wordAt(table, 6)
		if h.word == 4 {
			flags, align = h.order.Uint32(table[24:]), h.wordAt(table, 7)
		}
		segments = append(segments, segment{
			span:     span{h.wordAt(table, 1), h.wordAt(table, 4)},
			kind:     elf.ProgType(h.order.Uint32(table)),
			writable: elf.ProgFlag(flags)&elf.PF_W != 0,
			address:  h.wordAt(table, 2),
			align:    align,
		})
	}
	return segments
}

// parseLinkSections finds the loaded string tables and the version tables among the section headers.
func (h *header) parseLinkSections(table []byte) (spans []span) {
	for ; uint64(len(table)) >= h.sectionBytes() && len(spans) < maxSegments; table = table[h.sectionBytes():] {
		kind, words := elf.SectionType(h.order.Uint32(table[4:])), table[8:]
		loaded := h.wordAt(words, 0)&uint64(elf.SHF_ALLOC) != 0
		if loaded && (kind == elf.SHT_STRTAB || kind == elf.SHT_GNU_VERNEED || kind == elf.SHT_GNU_VERDEF) {
			spans = append(spans, span{h.wordAt(words, 2), h.wordAt(words, 3)})
		}
	}
	return spans
}

// parseTags gives nil unless the section has its closing tag.
func (h *header) parseTags(section []byte) []tag {
	tags := []tag{}
	for ; uint64(len(section)) >= 2*h.word; section = section[2*h.word:] {
		kind := elf.DynTag(h.wordAt(section, 0) & 0x7fffffff)
		if kind == elf.DT_NULL {
			return tags
		}
		tags = append(tags, tag{kind, h.wordAt(section, 1)})
	}
	return nil
}

// segment locates the first segment of a kind, up to the limit for one table.
func (c *Collector) segment(kind elf.ProgType) (span, bool) {
	for _, s := range c.segments {
		if s.kind == kind {
			return span{s.offset, min(s.size, maxTableBytes)}, true
		}
	}
	return span{}, false
}

func (c *Collector) tag(kind elf.DynTag) (value uint64, found bool) {
	for _, t := range c.tags {
		if t.kind == kind {
			value, found = t.value, true
		}
	}
	return value, found
}

// table locates the table whose address a tag holds. Its size is 0 if there is none.
func (c *Collector) table(kind elf.DynTag) span {
	address, found := c.tag(kind)
	for _, s := range c.segments {
		if found && s.kind == elf.PT_LOAD && address >= s.address && address-s.address < s.size {
			return span{s.offset + address - s.address, maxTableBytes}
		}
	}
	return span{}
}

func (c *Collector) stringTable() span {
	table := c.table(elf.DT_STRTAB)
	if table.size > 0 {
		table.size, _ = c.tag(elf.DT_STRSZ)
	}
	return table
}

// maxPageSize is the largest page to which each segment is aligned, in the file and in memory alike.
func (c *Collector) maxPageSize() uint32 {
	page := uint32(largestPage)
	for _, s := range c.segments {
		for s.kind == elf.PT_LOAD && (s.align|(s.address-s.offset))%uint64(page) != 0 {
			page /= 2
		}
	}
	return page
}
