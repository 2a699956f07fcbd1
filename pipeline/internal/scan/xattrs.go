package scan

import "encoding/binary"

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
