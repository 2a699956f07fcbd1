package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/platforms"
)

func word(alternatives string) *regexp.Regexp {
	return regexp.MustCompile(`(^|[^a-z0-9])(` + alternatives + `)($|[^a-z0-9])`)
}

// platformWords has the ways in which paths name each architecture and os.
var platformWords = map[string]*regexp.Regexp{
	"amd64":    word(`(linux|musl)?(amd64|x86[_-]64|x64)|linux64`),
	"386":      word(`i?[3-6]86|x86|ia32|lib32|linux32`),
	"arm64":    word(`(linux|musl)?(arm64|aarch64)(v8)?|armv8a?`),
	"arm":      word(`arm(32)?(v[5-7][a-z]*|hf|el|eabi(hf)?)?|aarch32`),
	"ppc64le":  word(`(ppc|powerpc)(64)?(le|el)?`),
	"ppc64":    word(`(ppc|powerpc)(64)?`),
	"s390x":    word(`s390x?`),
	"riscv64":  word(`riscv(64)?(gc)?`),
	"loong64":  word(`loong(arch)?(64)?`),
	"mips":     word(`mips(32)?`),
	"mipsle":   word(`mips(32)?(le|el)?`),
	"mips64":   word(`mips(64)?`),
	"mips64le": word(`mips(64)?(le|el)?`),
	"darwin":   word(`darwin|mac|macos|macosx|osx`),
	"freebsd":  word(`freebsd`),
	"netbsd":   word(`netbsd`),
	"openbsd":  word(`openbsd`),
	"solaris":  word(`solaris|sunos|illumos`),
}

var (
	emulator = regexp.MustCompile(`/(qemu-[^/]+-static|buildkit-qemu-[^/]+)$`)
	// bystander matches folders of code that is not meant for this machine's processor.
	bystander = regexp.MustCompile(`/(tests?|test[-_]?data|testsuite|_*fixtures_*|__tests__|` +
		`firmware|prebuilds|runtimes|sysroots?)/`)
)

// isExcused reports whether a file's name or place explains its being foreign.
func isExcused(name string, built platforms.Platform) bool {
	name = strings.ToLower(name)
	patterns := []*regexp.Regexp{emulator, bystander, platformWords[built.Architecture], platformWords[built.OS]}
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p != nil && p.MatchString(name) })
}
