// Package elfclass reads the fields of an ELF file whose place and size depend on its class and byte order.
// debug/elf needs random access and trusts its input, so it cannot read them from a layer as that goes by.
package elfclass

import (
	"debug/elf"
	"encoding/binary"
)

// Class is how a file writes its numbers.
type Class struct {
	Order binary.ByteOrder
	// Word is the size of an address: 4 or 8.
	Word uint64
}

// Of gives the class that an ELF header states.
func Of(header []byte) Class {
	c := Class{Order: binary.LittleEndian, Word: 4}
	if elf.Data(header[elf.EI_DATA]) == elf.ELFDATA2MSB {
		c.Order = binary.BigEndian
	}
	if elf.Class(header[elf.EI_CLASS]) == elf.ELFCLASS64 {
		c.Word = 8
	}
	return c
}

// WordAt reads one of a row of words.
func (c Class) WordAt(data []byte, index int) uint64 {
	if c.Word == 8 {
		return c.Order.Uint64(data[8*index:])
	}
	return uint64(c.Order.Uint32(data[4*index:]))
}

// SegmentBytes is the size of one program header.
func (c Class) SegmentBytes() uint64 { return 8 + 6*c.Word }

// Segments reads a table of program headers, without their Paddr and Memsz.
func (c Class) Segments(table []byte) (segments []elf.ProgHeader) {
	for ; uint64(len(table)) >= c.SegmentBytes(); table = table[c.SegmentBytes():] {
		// Counted in words, the two classes differ only in where the flags stand.
		flags, align := c.Order.Uint32(table[4:]), c.WordAt(table, 6)
		if c.Word == 4 {
			flags, align = c.Order.Uint32(table[24:]), c.WordAt(table, 7)
		}
		segments = append(segments, elf.ProgHeader{
			Type:   elf.ProgType(c.Order.Uint32(table)),
			Flags:  elf.ProgFlag(flags),
			Off:    c.WordAt(table, 1),
			Vaddr:  c.WordAt(table, 2),
			Filesz: c.WordAt(table, 4),
			Align:  align,
		})
	}
	return segments
}
