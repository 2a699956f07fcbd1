package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// IsActive reports whether a character could move the cursor, or hide or reorder text.
func IsActive(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }

// breakCommands covers what starts a workflow command wherever it stands in a line of a CI log.
var breakCommands = strings.NewReplacer("##[", `##\u005b`, "##vso[", `##vso\u005b`)

// InertJSON changes how the strings of an encoded document are spelled, and not what they hold.
func InertJSON(document string) string {
	var out strings.Builder
	for _, r := range breakCommands.Replace(document) {
		if r == '\n' || !IsActive(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
