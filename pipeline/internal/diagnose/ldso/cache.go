package ldso

import (
	"encoding/binary"
	"strings"
)

// cache is glibc's ld.so.cache: the paths of each library's files, in the order in which to try them.
type cache map[string][]string

const (
	oldMagic, oldHeaderBytes, oldEntryBytes = "ld.so-1.7.0", 16, 12
	newMagic, newHeaderBytes, newEntryBytes = "glibc-ld.so.cache1.1", 48, 24
	maxPathBytes                            = 4096
)

// parseCache reads the old format, the new one, or the first with the second
// inside it. Like glibc, it takes any other file for an empty cache.
func parseCache(text string) cache {
	if strings.HasPrefix(text, newMagic) {
		count, order := entryCount(text, len(newMagic), newHeaderBytes, newEntryBytes)
		if count == 0 {
			return cache{}
		}
		return readEntries(text[newHeaderBytes:][:count*newEntryBytes], newEntryBytes, text, order)
	}
	if !strings.HasPrefix(text, oldMagic) {
		return cache{}
	}
	count, order := entryCount(text, len(oldMagic)+1, oldHeaderBytes, oldEntryBytes)
	end := min(oldHeaderBytes+count*oldEntryBytes, len(text))
	for _, start := range []int{end, min((end+7)&^7, len(text))} {
		if strings.HasPrefix(text[start:], newMagic) {
			return parseCache(text[start:])
		}
	}
	return readEntries(text[end-count*oldEntryBytes:end], oldEntryBytes, text[end:], order)
}

// entryCount gives the number of entries, and the byte order in which they fit the file.
func entryCount(text string, at, headerBytes, entryBytes int) (int, binary.ByteOrder) {
	if len(text) < headerBytes {
		return 0, binary.LittleEndian
	}
	room := int64((len(text) - headerBytes) / entryBytes)
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if count := order.Uint32([]byte(text[at : at+4])); int64(count) <= room {
			return int(count), order
		}
	}
	return 0, binary.LittleEndian
}

func readEntries(entries string, entryBytes int, names string, order binary.ByteOrder) cache {
	name := func(field string) string {
		rest := names[min(int64(order.Uint32([]byte(field))), int64(len(names))):]
		name, _, _ := strings.Cut(rest[:min(len(rest), maxPathBytes)], "\x00")
		return name
	}
	plain, special := cache{}, cache{}
	for ; len(entries) >= entryBytes; entries = entries[entryBytes:] {
		into := plain
		if entryBytes == newEntryBytes && strings.Trim(entries[16:24], "\x00") != "" {
			into = special
		}
		library := name(entries[4:8])
		into[library] = append(into[library], name(entries[8:12]))
	}
	// A build for a particular processor comes last, since only some nodes take it.
	for library, paths := range special {
		plain[library] = append(plain[library], paths...)
	}
	return plain
}
