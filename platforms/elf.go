package platforms

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/elfclass"
)

type machine struct {
	number    elf.Machine
	wide, big bool
}

var architectures = map[machine]string{
	{elf.EM_X86_64, true, false}:    "amd64",
	{elf.EM_386, false, false}:      "386",
	{elf.EM_AARCH64, true, false}:   "arm64",
	{elf.EM_ARM, false, false}:      "arm",
	{elf.EM_PPC64, true, false}:     "ppc64le",
	{elf.EM_PPC64, true, true}:      "ppc64",
	{elf.EM_S390, true, true}:       "s390x",
	{elf.EM_RISCV, true, false}:     "riscv64",
	{elf.EM_LOONGARCH, true, false}: "loong64",
	{elf.EM_MIPS, true, false}:      "mips64le",
	{elf.EM_MIPS, true, true}:       "mips64",
	{elf.EM_MIPS, false, false}:     "mipsle",
	{elf.EM_MIPS, false, true}:      "mips",
}

var elfSystems = map[elf.OSABI]string{
	elf.ELFOSABI_FREEBSD: "freebsd", elf.ELFOSABI_NETBSD: "netbsd",
	elf.ELFOSABI_OPENBSD: "openbsd", elf.ELFOSABI_SOLARIS: "solaris",
}

func readELF(head []byte, rest io.Reader, size int64) (*Executable, error) {
	exe := &Executable{Format: ELF}
	if len(head) < 64 || head[4]-1 > 1 || head[5]-1 > 1 {
		exe.Damage = "its ELF header is cut short or malformed"
		return exe, nil
	}
	class := elfclass.Of(head)
	m := machine{number: elf.Machine(class.Order.Uint16(head[18:])), wide: head[4] == 2, big: head[5] == 2}
	exe.Platform.OS = cmp.Or(elfSystems[elf.OSABI(head[7])], "linux")
	exe.Platform.Architecture = cmp.Or(architectures[m], fmt.Sprintf("elf%d-machine-%d", 32*int(head[4]), m.number))
	kind := elf.Type(class.Order.Uint16(head[16:]))
	if kind != elf.ET_EXEC && kind != elf.ET_DYN || m.number == elf.EM_BPF {
		exe.Object = true
		return exe, nil
	}
	offset, tableSize := programHeaders(head, class)
	fileSize := uint64(size) //nolint:gosec // it is not negative
	if tableSize == 0 || offset > fileSize || tableSize > fileSize-offset {
		exe.Damage = "its program headers are cut short or malformed"
		return exe, nil
	}
	if offset+tableSize > uint64(len(head)) {
		// A tool moved the table to the end, past what it points to. The platform is still known.
		return exe, nil
	}
	segments := class.Segments(head[offset:][:tableSize])
	return exe, readSegments(exe, segments, head, rest, fileSize)
}

// programHeaders locates the table; its size is 0 if the header makes no sense.
func programHeaders(head []byte, class elfclass.Class) (offset, size uint64) {
	// After 24 bytes come e_entry, e_phoff and e_shoff, and then the fields of fixed size.
	offsets, counts := head[24:], head[24+3*class.Word:]
	stated, count := uint64(class.Order.Uint16(counts[6:])), uint64(class.Order.Uint16(counts[8:]))
	if stated != class.SegmentBytes() {
		return 0, 0
	}
	return class.WordAt(offsets, 1), count * stated
}

func readSegments(exe *Executable, segments []elf.ProgHeader, head []byte, rest io.Reader, size uint64) error {
	var loader, properties span
	for _, s := range segments {
		switch s.Type {
		case elf.PT_INTERP:
			loader = span{offset: s.Off, limit: int(min(s.Filesz, 4096))}
		case elf.PT_GNU_PROPERTY:
			properties = span{offset: s.Off, limit: int(min(s.Filesz, 4096))}
		case elf.PT_LOAD:
			if s.Filesz > 0 && (s.Off > size || s.Filesz > size-s.Off) {
				exe.Damage = fmt.Sprintf("it is cut short at %d bytes", size)
			}
		}
	}
	goInfo := &search{marker: []byte(goInfoStart), end: []byte(goInfoEnd), limit: 192 << 10}
	attributes := &search{marker: []byte("aeabi\x00\x01"), limit: 128}
	watchers := []watcher{&loader, &properties, goInfo}
	if exe.Platform.Architecture == "arm" {
		watchers = append(watchers, attributes)
	}
	if err := feed(watchers, head, rest); err != nil {
		return err
	}
	name, _, _ := bytes.Cut(loader.data, []byte{0})
	exe.Interpreter = string(name)
	exe.Level = armLevel(attributes.found)
	if exe.Platform.Architecture == "amd64" {
		exe.Level = x86Level(properties.data)
	}
	applyGoInfo(exe, goInfo.found, segments)
	return nil
}

// x86Level reads GNU_PROPERTY_X86_ISA_1_NEEDED from a GNU property note.
func x86Level(note []byte) string {
	const noteHeader, isaNeeded = 16, 0xc0008002
	le := binary.LittleEndian
	for at := int64(noteHeader); at+12 <= int64(len(note)); at += 8 + (int64(le.Uint32(note[at+4:]))+7)&^7 {
		level := bits.Len32(le.Uint32(note[at+8:]) & 0xf)
		if le.Uint32(note[at:]) == isaNeeded && level > 1 {
			return fmt.Sprintf("v%d", level)
		}
	}
	return ""
}

// armLevel reads Tag_CPU_arch from what follows the "aeabi" vendor name.
func armLevel(found []span) string {
	if len(found) == 0 || len(found[len(found)-1].data) < 4 {
		return ""
	}
	const rawName, name, cpuArch, conformance = 4, 5, 6, 67
	tags := found[len(found)-1].data[4:]
	for len(tags) > 1 && (tags[0] == rawName || tags[0] == name || tags[0] == conformance) {
		_, tags, _ = bytes.Cut(tags, []byte{0})
	}
	if len(tags) < 2 || tags[0] != cpuArch {
		return ""
	}
	switch value := tags[1]; {
	case value <= 5:
		return "v5"
	case value <= 9:
		return "v6"
	case value == 10:
		return "v7"
	case value == 14, value >= 18 && value <= 20, value == 22:
		return "v8"
	}
	return ""
}

// Go's linker frames the build info with two fixed 16-byte strings. The search
// leaves out the opening one's first bytes, which are common in machine code.
const (
	goInfoStart = "\xaf\x0c\x92t\x08\x02A\xe1\xc1\x07\xe6\xd6\x18\xe6path\t"
	goInfoEnd   = "\xf92C1\x86\x18 r\x00\x82B\x10A\x16\xd8\xf2"
)

// applyGoInfo adds what the program's own build info says. From Go 1.18 that is
// the first copy in writable data; earlier copies may be an embedded program's.
func applyGoInfo(exe *Executable, found []span, segments []elf.ProgHeader) {
	if len(found) == 0 {
		return
	}
	own := slices.IndexFunc(found, func(f span) bool {
		return slices.ContainsFunc(segments, func(s elf.ProgHeader) bool {
			return s.Type == elf.PT_LOAD && s.Flags&elf.PF_W != 0 && f.offset >= s.Off && f.offset-s.Off < s.Filesz
		})
	})
	text, _, whole := bytes.Cut(found[max(own, 0)].data, []byte(goInfoEnd))
	info, err := debug.ParseBuildInfo("path\t" + string(text))
	if !whole || err != nil {
		return
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if built, ok := settings["GOARCH"]; ok && built != exe.Platform.Architecture {
		return
	}
	if level, _, _ := strings.Cut(settings["GOARM"], ","); level == "5" || level == "6" || level == "7" {
		exe.Platform.Variant = "v" + level
	}
	if level := settings["GOAMD64"]; len(level) == 2 && level > "v1" && level <= "v4" {
		exe.Level = strings.Clone(level)
	}
	exe.Modules = relatedModules(info)
	usesCgo := settings["CGO_ENABLED"] != "0" && exe.Interpreter != ""
	if settings["GOARCH"] == "" || usesCgo || settings["vcs.modified"] == "true" {
		return
	}
	exe.Go = &GoSource{Module: strings.Clone(info.Main.Path), Commit: strings.Clone(settings["vcs.revision"])}
	if info.Main.Sum != "" {
		exe.Go.Version = strings.Clone(info.Main.Version)
	}
}

// relatedModules keeps the modules that share the main module's first two path
// elements: a project of several modules states its version only there.
func relatedModules(info *debug.BuildInfo) map[string]string {
	parts := strings.SplitN(info.Main.Path, "/", 3)
	if len(parts) < 2 {
		return nil
	}
	prefix := parts[0] + "/" + parts[1] + "/"
	modules := map[string]string{strings.Clone(info.Main.Path): strings.Clone(info.Main.Version)}
	for _, dep := range info.Deps {
		if strings.HasPrefix(dep.Path+"/", prefix) && len(modules) < 32 {
			modules[strings.Clone(dep.Path)] = strings.Clone(dep.Version)
		}
	}
	return modules
}
