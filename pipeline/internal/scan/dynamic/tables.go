package dynamic

import (
	"bytes"
	"debug/elf"
	"unique"
)

// info reads the tables, now that the whole file has gone by.
func (c *Collector) info() *Info {
	if c.header == nil {
		return nil
	}
	if c.segments == nil {
		return &Info{MaxPageSize: largestPage, Incomplete: true}
	}
	info := Info{MaxPageSize: c.maxPageSize()}
	if interpreter, found := c.segment(elf.PT_INTERP); found {
		name, _, _ := bytes.Cut(c.read(interpreter), []byte{0})
		info.Interpreter = intern(name[:min(len(name), 4096)])
	}
	if _, isDynamic := c.segment(elf.PT_DYNAMIC); !isDynamic {
		return &info
	}
	reader := tableReader{Collector: c, strings: c.stringTable()}
	whole := reader.addNames(info)
	if c.tags == nil || reader.failed {
		info.Incomplete = true
		return &info
	}
	whole.Loader = c.loader(&whole)
	return &whole
}

// intern shares the few names, such as libc.so.6, that nearly every file has.
func intern(name []byte) string { return unique.Make(string(name)).Value() }

// tableReader follows the dynamic section's pointers, and notes whether any led nowhere.
type tableReader struct {
	*Collector
	strings   span
	nameBytes int
	failed    bool
}

func (r *tableReader) addNames(info Info) Info {
	for _, t := range r.tags {
		switch t.kind {
		case elf.DT_NEEDED:
			info.Needed = append(info.Needed, r.name(t.value))
		case elf.DT_SONAME:
			info.Soname = r.name(t.value)
		case elf.DT_RPATH:
			info.RPath = r.name(t.value)
		case elf.DT_RUNPATH:
			info.RunPath = r.name(t.value)
		case elf.DT_FLAGS_1:
			info.NoDefaultFolders = t.value&uint64(elf.DF_1_NODEFLIB) != 0
		default:
		}
	}
	if _, hasRunPath := r.tag(elf.DT_RUNPATH); hasRunPath {
		info.RPath = ""
	}
	info.Requires = r.requirements()
	info.Defines = r.definitions()
	return info
}

func (r *tableReader) name(index uint64) string {
	if r.failed || index >= r.strings.size {
		r.failed = true
		return ""
	}
	// Nearly every name ends within the short read, which copies nothing.
	for _, size := range []uint64{256, maxNameBytes} {
		name, _, ended := bytes.Cut(r.readUpTo(span{r.strings.offset + index, size}), []byte{0})
		if ended {
			r.nameBytes += len(name) + 1
			r.failed = r.nameBytes > maxNameBytes
			return intern(name)
		}
	}
	r.failed = true
	return ""
}

// chain calls visit for each record of a list in which a record's last four
// bytes are the distance to the next.
func (r *tableReader) chain(offset, recordBytes uint64, visit func(offset uint64, record []byte)) {
	for !r.failed {
		record := r.read(span{offset, recordBytes})
		if record == nil {
			r.failed = true
			return
		}
		visit(offset, record)
		next := r.header.Order.Uint32(record[recordBytes-4:])
		if next == 0 {
			return
		}
		offset += uint64(next)
	}
}

// versionTable is chain for a version table, if the file has it.
func (r *tableReader) versionTable(kind elf.DynTag, recordBytes uint64, visit func(offset uint64, record []byte)) {
	if _, found := r.tag(kind); found {
		table := r.table(kind)
		r.failed = r.failed || table.size == 0
		r.chain(table.offset, recordBytes, visit)
	}
}

func (r *tableReader) field(record []byte, at int) uint64 {
	return uint64(r.header.Order.Uint32(record[at:]))
}

// requirements reads the Elf_Verneed records, each of which leads to its Elf_Vernaux records.
func (r *tableReader) requirements() (all []Requirement) {
	r.versionTable(elf.DT_VERNEED, 16, func(offset uint64, library []byte) {
		requirement := Requirement{Library: r.name(r.field(library, 4))}
		r.chain(offset+r.field(library, 8), 16, func(_ uint64, version []byte) {
			name := r.name(r.field(version, 8))
			flags := elf.DynamicVersionFlag(r.header.Order.Uint16(version[4:]))
			if flags&elf.VER_FLG_WEAK == 0 {
				requirement.Versions = append(requirement.Versions, name)
			}
		})
		all = append(all, requirement)
	})
	return all
}

// definitions reads the Elf_Verdef records. The first Elf_Verdaux of each has its name.
func (r *tableReader) definitions() (all []string) {
	r.versionTable(elf.DT_VERDEF, 20, func(offset uint64, definition []byte) {
		first := r.read(span{offset + r.field(definition, 12), 4})
		if first == nil {
			r.failed = true
			return
		}
		all = append(all, r.name(r.field(first, 0)))
	})
	return all
}
