// Package platforms names and compares platforms, and reads what an executable
// was built for. Nothing in it depends on the host's own platform.
package platforms

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Platform is a platform as an index entry or an image config spells it.
type Platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Variant      string `json:"variant,omitempty"`
	OSVersion    string `json:"os.version,omitempty"`
}

var systems = []string{
	"aix", "android", "darwin", "dragonfly", "freebsd", "illumos", "ios", "js", "linux",
	"netbsd", "openbsd", "plan9", "solaris", "wasi", "wasip1", "wasip2", "windows", "zos",
}

var noVariant = regexp.MustCompile(`^$`)

// variants holds every known architecture and the variants that it may have.
var variants = map[string]*regexp.Regexp{
	"386":      regexp.MustCompile(`^(|sse2|softfloat)$`),
	"amd64":    regexp.MustCompile(`^(|v[1-4])$`),
	"arm":      regexp.MustCompile(`^(|v[5-8])$`),
	"arm64":    regexp.MustCompile(`^(|v[89](\.\d)?)$`),
	"loong64":  noVariant,
	"mips":     noVariant,
	"mips64":   noVariant,
	"mips64le": noVariant,
	"mipsle":   noVariant,
	"ppc64":    regexp.MustCompile(`^(|power\d+)$`),
	"ppc64le":  regexp.MustCompile(`^(|power\d+)$`),
	"riscv64":  regexp.MustCompile(`^(|rva\d+u64)$`),
	"s390x":    noVariant,
	"wasm":     noVariant,
	"wasm32":   noVariant,
}

// aliases has the "architecture[/variant]" that each other spelling stands for.
var aliases = map[string]string{
	"aarch64":     "arm64",
	"armel":       "arm/v6",
	"armhf":       "arm/v7",
	"armv5":       "arm/v5",
	"armv6":       "arm/v6",
	"armv6l":      "arm/v6",
	"armv7":       "arm/v7",
	"armv7l":      "arm/v7",
	"i386":        "386",
	"i686":        "386",
	"loongarch64": "loong64",
	"mips64el":    "mips64le",
	"mipsel":      "mipsle",
	"ppc64el":     "ppc64le",
	"x64":         "amd64",
	"x86":         "386",
	"x86-64":      "amd64",
	"x86_64":      "amd64",
}

// Parse reads "os/architecture[/variant]". The os may be left out and is then
// linux. Spellings such as aarch64 and x86_64 are understood.
func Parse(text string) (Platform, error) {
	parts := strings.Split(strings.ToLower(strings.TrimSpace(text)), "/")
	if !slices.Contains(systems, parts[0]) {
		parts = append([]string{"linux"}, parts...)
	}
	if len(parts) == 2 || len(parts) == 3 {
		parts = append(parts, "")
		p := Platform{OS: parts[0], Architecture: parts[1], Variant: parts[2]}.unalias()
		if p.Valid() {
			return p, nil
		}
	}
	return Platform{}, fmt.Errorf("%q is not a platform: write it like linux/amd64, linux/arm64 or linux/arm/v7", text)
}

// String gives "os/architecture[/variant]", with ":os.version" where there is one.
func (p Platform) String() string {
	if p == (Platform{}) {
		return ""
	}
	text := p.OS + "/" + p.Architecture
	if p.Variant != "" {
		text += "/" + p.Variant
	}
	if p.OSVersion != "" {
		text += ":" + p.OSVersion
	}
	return text
}

// Valid reports whether p is spelled in a way that every runtime matches.
func (p Platform) Valid() bool {
	allowed, known := variants[p.Architecture]
	return known && allowed.MatchString(p.Variant) && slices.Contains(systems, p.OS)
}

// Respelled corrects aliases and case, and drops a variant that the
// architecture cannot have. A valid platform is returned as it is.
func (p Platform) Respelled() Platform {
	p = p.unalias()
	if allowed, known := variants[p.Architecture]; known && !allowed.MatchString(p.Variant) {
		p.Variant = ""
	}
	return p
}

func (p Platform) unalias() Platform {
	p.OS, p.Architecture, p.Variant = strings.ToLower(p.OS), strings.ToLower(p.Architecture), strings.ToLower(p.Variant)
	if alias, ok := aliases[p.Architecture]; ok {
		architecture, variant, _ := strings.Cut(alias, "/")
		p.Architecture = architecture
		p.Variant = cmp.Or(p.Variant, variant)
	}
	if len(p.Variant) == 1 {
		p.Variant = "v" + p.Variant
	}
	return p
}

// Normal gives the one spelling that all names of a platform share: arm64 for
// arm64/v8, amd64 for amd64/v1, arm/v7 for arm.
func (p Platform) Normal() Platform {
	p = p.Respelled()
	switch p.Architecture + "/" + p.Variant {
	case "arm64/v8", "arm64/v8.0", "amd64/v1", "ppc64le/power8", "riscv64/rva20u64":
		p.Variant = ""
	case "arm/":
		p.Variant = "v7"
	}
	return p
}

// Is reports whether p is the platform that wanted names. A wanted platform
// without an os.version stands for every version.
func (p Platform) Is(wanted Platform) bool {
	if wanted.OSVersion == "" {
		p.OSVersion = ""
	}
	return p.Normal() == wanted.Normal()
}

// Runs reports whether code built for the given platform runs on p. Only 32-bit
// ARM variants are compared: other levels depend on the node's processor.
func (p Platform) Runs(code Platform) bool {
	p = p.Normal()
	switch {
	case p.OS != code.OS:
		return false
	case p.Architecture == "amd64" && code.Architecture == "386":
		return true
	case p.Architecture != code.Architecture:
		return false
	}
	return p.Architecture != "arm" || code.Variant <= p.Variant
}
