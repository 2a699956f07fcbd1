package dynamic

import (
	"bytes"
	"debug/elf"

	"github.com/fixarch/fixarch/internal/elfclass"
)

const (
	headerBytes = 64
	// maxSegments is far above the dozen or so that linkers write.
	maxSegments = 256
	largestPage = 64 << 10
)

// header is the part of an ELF header that says how to read the rest.
type header struct {
	elfclass.Class
	// entry is the address at which a program starts. Most libraries have 0.
	entry                      uint64
	segmentTable, sectionTable span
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
	h := &header{Class: elfclass.Of(data)}
	// After 24 bytes come e_entry, e_phoff and e_shoff, and then the fields of fixed size.
	offsets, counts := data[24:], data[24+3*h.Word:]
	segments, sections := uint64(h.Order.Uint16(counts[8:])), uint64(h.Order.Uint16(counts[12:]))
	if segments > maxSegments {
		return nil
	}
	h.entry = h.WordAt(offsets, 0)
	h.segmentTable = span{h.WordAt(offsets, 1), segments * h.SegmentBytes()}
	h.sectionTable = span{h.WordAt(offsets, 2), sections * h.sectionBytes()}
	return h
}

func (h *header) sectionBytes() uint64 { return 16 + 6*h.Word }

// parseLinkSections finds the loaded string tables and the version tables among the section headers.
func (h *header) parseLinkSections(table []byte) (spans []span) {
	for ; uint64(len(table)) >= h.sectionBytes() && len(spans) < maxSegments; table = table[h.sectionBytes():] {
		kind, words := elf.SectionType(h.Order.Uint32(table[4:])), table[8:]
		loaded := h.WordAt(words, 0)&uint64(elf.SHF_ALLOC) != 0
		if loaded && (kind == elf.SHT_STRTAB || kind == elf.SHT_GNU_VERNEED || kind == elf.SHT_GNU_VERDEF) {
			spans = append(spans, span{h.WordAt(words, 2), h.WordAt(words, 3)})
		}
	}
	return spans
}

// parseTags gives nil unless the section has its closing tag.
func (h *header) parseTags(section []byte) []tag {
	tags := []tag{}
	for ; uint64(len(section)) >= 2*h.Word; section = section[2*h.Word:] {
		kind := elf.DynTag(h.WordAt(section, 0) & 0x7fffffff)
		if kind == elf.DT_NULL {
			return tags
		}
		tags = append(tags, tag{kind, h.WordAt(section, 1)})
	}
	return nil
}

// segment locates the first segment of a kind, up to the limit for one table.
func (c *Collector) segment(kind elf.ProgType) (span, bool) {
	for _, s := range c.segments {
		if s.Type == kind {
			return span{s.Off, min(s.Filesz, maxTableBytes)}, true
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
		if found && s.Type == elf.PT_LOAD && address >= s.Vaddr && address-s.Vaddr < s.Filesz {
			return span{s.Off + address - s.Vaddr, maxTableBytes}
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
		for s.Type == elf.PT_LOAD && (s.Align|(s.Vaddr-s.Off))%uint64(page) != 0 {
			page /= 2
		}
	}
	return page
}
