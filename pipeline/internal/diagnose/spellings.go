package diagnose

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/fixarch/fixarch/platforms"
)

// spellings has the ways in which paths name each architecture and os.
var spellings = map[string]string{
	"amd64":    `(linux|musl)?(amd64|x86[_-]64|x64)|linux64`,
	"386":      `i?[3-6]86|x86|ia32|lib32|linux32`,
	"arm64":    `(linux|musl)?(arm64|aarch64)(v8)?|armv8a?`,
	"arm":      `arm(32)?(v[5-7][a-z]*|hf|el|eabi(hf)?)?|aarch32`,
	"ppc64le":  `(ppc|powerpc)(64)?(le|el)?`,
	"ppc64":    `(ppc|powerpc)(64)?`,
	"s390x":    `s390x?`,
	"riscv64":  `riscv(64)?(gc)?`,
	"loong64":  `loong(arch)?(64)?`,
	"mips":     `mips(32)?`,
	"mipsle":   `mips(32)?(le|el)?`,
	"mips64":   `mips(64)?`,
	"mips64le": `mips(64)?(le|el)?`,
	"darwin":   `darwin|mac|macos|macosx|osx`,
	"freebsd":  `freebsd`,
	"netbsd":   `netbsd`,
	"openbsd":  `openbsd`,
	"solaris":  `solaris|sunos|illumos`,
}

// systemSpellings are what, beside a platform's, tells the builds of one file apart.
const systemSpellings = `linux|linuxmusl|win32|windows|android|glibc|(gnu|musl)(eabi(hf)?|abi64)?|msvc|universal`

var (
	// platformWords finds each platform's spellings in a path.
	platformWords = func() map[string]*regexp.Regexp {
		words := map[string]*regexp.Regexp{}
		for platform, spelling := range spellings {
			words[platform] = regexp.MustCompile(`(^|[^a-z0-9])(` + spelling + `)($|[^a-z0-9])`)
		}
		return words
	}()
	// anySpelling matches one whole word.
	anySpelling = regexp.MustCompile(
		`^(` + strings.Join(slices.Sorted(maps.Values(spellings)), "|") + "|" + systemSpellings + `)$`)
	x8664 = strings.NewReplacer("x86_64", "x64", "x86-64", "x64")

	emulator = regexp.MustCompile(`/(qemu-[^/]+-static|buildkit-qemu-[^/]+)$`)
	// bystander matches folders of code that is not meant for this machine's processor.
	bystander = regexp.MustCompile(`/(tests?|test[-_]?data|testsuite|_*fixtures_*|__tests__|` +
		`firmware|prebuilds|runtimes|sysroots?)/`)
)

// speller gives the one name that paths such as sharp-linux-x64 and sharp-linux-arm64 share.
// It remembers which words are spellings, since the paths of an image have few words between them.
type speller map[string]bool

func (s speller) withoutPlatform(name string) string {
	words := strings.FieldsFunc(x8664.Replace(strings.ToLower(name)), func(r rune) bool {
		return r != '+' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	return strings.Join(slices.DeleteFunc(words, s.isSpelling), "-")
}

func (s speller) isSpelling(word string) bool {
	is, known := s[word]
	if !known {
		is = anySpelling.MatchString(word)
		s[word] = is
	}
	return is
}

func withoutPlatform(name string) string { return speller{}.withoutPlatform(name) }

// namesPlatform reports whether a path spells a platform's architecture or os.
func namesPlatform(name string, platform platforms.Platform) bool {
	name = strings.ToLower(name)
	patterns := []*regexp.Regexp{platformWords[platform.Architecture], platformWords[platform.OS]}
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p != nil && p.MatchString(name) })
}

// isBystander reports whether a file is test data, an emulator, or one of many builds that a package can do without.
func isBystander(name string) bool {
	name = strings.ToLower(name)
	return emulator.MatchString(name) || bystander.MatchString(name)
}

// isExcused reports whether a file's name or place explains its being foreign.
func isExcused(name string, built platforms.Platform) bool {
	return isBystander(name) || namesPlatform(name, built)
}
