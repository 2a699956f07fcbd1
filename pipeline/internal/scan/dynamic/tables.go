package dynamic

import (
	"bytes"
	"debug/elf"
	"regexp"
	"strings"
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

// Loader is what was compiled into a dynamic loader. It differs by distribution
// and architecture, so it is read from the loader's own bytes.
type Loader struct {
	Musl bool
	// Config is glibc's ld.so.cache, or musl's /etc/ld-musl-ARCH.path.
	Config string
	// Folders are glibc's default folders, in order.
	Folders []string
}

const (
	// maxLoaderBytes is several times the size of either loader without its debugging data.
	maxLoaderBytes    = 2 << 20
	maxDefaultFolders = 16
)

var (
	muslConfig    = regexp.MustCompile(`/etc/ld-musl-[a-z0-9_-]{1,32}\.path`)
	libraryFolder = regexp.MustCompile(`^(/[\w.+-]+)*/lib[\w.+-]*(/[\w.+-]+)*/$`)
)

// loader recognises glibc's and musl's loaders, and gives nil for any other file.
func (c *Collector) loader(info *Info) *Loader {
	if len(info.Needed) > 0 || info.Interpreter != "" {
		return nil
	}
	data := c.readUpTo(span{0, maxLoaderBytes})
	if strings.HasPrefix(info.Soname, "ld") && len(info.Defines) > 0 {
		return glibcLoader(data)
	}
	if config := muslConfig.Find(data); config != nil {
		return &Loader{Musl: true, Config: string(config)}
	}
	return nil
}

// glibcLoader looks among the file's strings. The default folders stand one
// after the other, and each ends in a slash.
func glibcLoader(data []byte) *Loader {
	var loader Loader
	var run []string
	for text := range bytes.SplitSeq(data, []byte{0}) {
		text = text[len(bytes.TrimRightFunc(text, isPrintable)):] // other data may stand right before a string
		if len(text) == 0 || text[0] != '/' || len(text) > 1024 {
			run = nil
			continue
		}
		if bytes.HasSuffix(text, []byte("/ld.so.cache")) {
			loader.Config = string(text)
		}
		if !libraryFolder.Match(text) || len(run) == maxDefaultFolders {
			run = nil
			continue
		}
		run = append(run, string(text[:len(text)-1]))
		if len(run) > len(loader.Folders) {
			loader.Folders = run
		}
	}
	if loader.Config == "" || loader.Folders == nil {
		return nil
	}
	return &loader
}

func isPrintable(r rune) bool { return r >= ' ' && r <= '~' }
