package scan

import (
	"archive/tar"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	attributePrefix     = "SCHILY.xattr."
	capabilityAttribute = "security.capability"
	aclAttribute        = "system.posix_acl_access"
	// maxAttributeBytes is Linux's bound on an attribute's value.
	maxAttributeBytes = 64 << 10
)

var namespaces = []string{"user.", "security.", "system.", "trusted."}

// checkAttributes notes the faults of an entry's extended attributes.
func (list *faults) checkAttributes(h *tar.Header, r record) {
	if len(h.PAXRecords) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(h.PAXRecords)) {
		name, isAttribute := strings.CutPrefix(key, attributePrefix)
		inNamespace := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		switch {
		case !isAttribute, inNamespace("trusted."): // containerd sets none of the trusted ones
		case isRefused(name, h.PAXRecords[key]):
			why := fmt.Sprintf("has the attribute %.40q, whose name or value Linux refuses", name)
			list.add(Fault{Kind: ImpossibleEntry, Path: r.path, Detail: why})
		case !slices.ContainsFunc(namespaces, inNamespace):
			list.add(Fault{Kind: ForeignAttribute, Path: r.path, Detail: strings.Clone(name)})
		case inNamespace("user.") && (r.kind == Symlink || r.kind == Special):
			why := fmt.Sprintf("has the attribute %.40q, which only files and folders may have", name)
			list.add(Fault{Kind: OddEntry, Path: r.path, Detail: why})
		}
	}
}

// isRefused reports whether setting an attribute fails for a reason other than its namespace.
func isRefused(name, value string) bool {
	if name == capabilityAttribute {
		_, valid := parseCapabilities(value)
		return !valid
	}
	return name == "" || slices.Contains(namespaces, name) || len(name) > maxNameBytes || len(value) > maxAttributeBytes
}

// parseCapabilities reads the attribute security.capability. It gives the permitted set if the effective flag is set,
// and reports whether Linux would store the value.
func parseCapabilities(value string) (set uint64, valid bool) {
	const effective, version2, version3 = 1, 2 << 24, 3 << 24
	if len(value) != 20 && len(value) != 24 {
		return 0, false
	}
	word := func(i int) uint64 { return uint64(binary.LittleEndian.Uint32([]byte(value[4*i:][:4]))) }
	version := word(0) &^ effective
	valid = version == version2 && len(value) == 20 || version == version3 && len(value) == 24
	if !valid || word(0)&effective == 0 {
		return 0, valid
	}
	return word(1) | word(3)<<32, true
}
