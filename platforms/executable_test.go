package platforms

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
)

// smallELF is a 64-bit program with a loader, and one writable segment that holds rest.
func smallELF(machine elf.Machine, order binary.ByteOrder, rest string) []byte {
	const loader, start = "/lib/ld.so\x00", 64 + 2*56
	header := elf.Header64{
		Type:      uint16(elf.ET_EXEC),
		Machine:   uint16(machine),
		Version:   1,
		Entry:     1,
		Phoff:     64,
		Ehsize:    64,
		Phentsize: 56,
		Phnum:     2,
	}
	copy(header.Ident[:], "\x7fELF\x02\x01\x01")
	if order == binary.BigEndian {
		header.Ident[elf.EI_DATA] = 2
	}
	data, _ := binary.Append(nil, order, header)
	data, _ = binary.Append(data, order, []elf.Prog64{
		{Type: uint32(elf.PT_INTERP), Off: start, Filesz: uint64(len(loader))},
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_W), Filesz: uint64(start + len(loader) + len(rest))},
	})
	return append(data, loader+rest...)
}

func goInfo(settings string) string {
	return goInfoStart + "example.com/a\nmod\texample.com/a\tv1.2.3\t\n" + settings + goInfoEnd
}

var samples = map[string]*Executable{
	"":                    nil,
	"<html>":              nil,
	"\x00asm\x01":         {Format: Portable},
	"#! /bin/sh -e\r\nls": {Format: Script, Interpreter: "/bin/sh -e\r"},
	"\x7fELF\x02":         {Format: ELF, Damage: "its ELF header is cut short or malformed"},
	"\xca\xfe\xba\xbe\x00\x00\x00\x41 a Java class": nil,
	"\xcf\xfa\xed\xfe\x0c\x00\x00\x01\x00\x00\x00\x00": {
		Format: MachO, Platform: Platform{OS: "darwin", Architecture: "arm64"},
	},
	"MZ" + strings.Repeat("\x00", 58) + "\x40\x00\x00\x00PE\x00\x00\x64\x86" + strings.Repeat("\x00", 40): {
		Format: PE, Platform: Platform{OS: "windows", Architecture: "amd64"},
	},
	string(smallELF(elf.EM_PPC64, binary.BigEndian, "")): {
		Format: ELF, Platform: Platform{OS: "linux", Architecture: "ppc64"}, Interpreter: "/lib/ld.so",
	},
	string(smallELF(elf.EM_PPC64, binary.LittleEndian, "")): {
		Format: ELF, Platform: Platform{OS: "linux", Architecture: "ppc64le"}, Interpreter: "/lib/ld.so",
	},
	string(smallELF(elf.EM_X86_64, binary.LittleEndian, goInfo("build\tGOAMD64=v3\n"))): {
		Format: ELF, Platform: Platform{OS: "linux", Architecture: "amd64"}, Interpreter: "/lib/ld.so", Level: "v3",
		Modules: map[string]string{"example.com/a": "v1.2.3"},
	},
}

func TestReadExecutable(t *testing.T) {
	for data, want := range samples {
		got, err := ReadExecutable(strings.NewReader(data), int64(len(data)))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v", data, got, err, want)
		}
	}
}

func TestBuildInfoIsFoundAcrossReads(t *testing.T) {
	for padding := headSize - 260; padding < headSize-150; padding++ {
		data := smallELF(elf.EM_X86_64, binary.LittleEndian, strings.Repeat(" ", padding)+goInfo("build\tGOAMD64=v2\n"))
		got, err := ReadExecutable(iotest.OneByteReader(bytes.NewReader(data)), int64(len(data)))
		if err != nil || got.Level != "v2" {
			t.Fatalf("after %d bytes: got %+v, %v", padding, got, err)
		}
	}
}

func TestThisTestsOwnProgram(t *testing.T) {
	data, err := os.ReadFile(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	got, _ := ReadExecutable(bytes.NewReader(data), int64(len(data)))
	if got.Platform.OS != runtime.GOOS || got.Platform.Architecture != runtime.GOARCH {
		t.Errorf("got %+v", got)
	}
}

func FuzzReadExecutable(f *testing.F) {
	for data := range samples {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, err := ReadExecutable(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			t.Fatalf("content alone gave an error: %v", err)
		}
		pieces, _ := ReadExecutable(iotest.HalfReader(bytes.NewReader(data)), int64(len(data)))
		if !reflect.DeepEqual(whole, pieces) {
			t.Fatalf("read whole: %+v; in pieces: %+v", whole, pieces)
		}
	})
}

func TestASearchKeepsNothingPastItsEndMarker(t *testing.T) {
	s := &search{marker: []byte("<"), end: []byte(">"), limit: 100}
	if err := feed([]watcher{s}, []byte("..<a"), strings.NewReader("bcdef>.......")); err != nil {
		t.Fatal(err)
	}
	if len(s.found) != 1 || string(s.found[0].data) != "abcdef>" {
		t.Errorf("found %+v", s.found)
	}
}
