package gobuild

import (
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

const pie = "-buildmode=pie"

var (
	anyValue  = regexp.MustCompile(`^[^@]|^$`) // Go's tools read @NAME as a file of more flags
	plainWord = regexp.MustCompile(`^[\w.,-]*$`)
	// staticOnly is what Makefiles hand to a C linker by habit. Without cgo none is started.
	staticOnly     = regexp.MustCompile(`^['"]?(\s*(-static|-static-pie|-s|-fno-PIC|-l\w+))*\s*['"]?$`)
	packagePattern = regexp.MustCompile(`^[\w./-]+$`)
)

// toolFlags has the harmless flags of each tool, with the values that they take. Nil marks a switch.
var toolFlags = map[string]map[string]*regexp.Regexp{
	"-ldflags": {
		"s": nil, "w": nil, "d": nil, "v": nil, "a": nil, "bindnow": nil, "checklinkname": nil, "compressdwarf": nil,
		"X": anyValue, "buildid": anyValue, "B": plainWord, "R": plainWord, "funcalign": plainWord,
		"extldflags": staticOnly, "linkmode": regexp.MustCompile(`^(internal|auto)$`),
	},
	"-gcflags": {
		"N": nil, "l": nil, "B": nil, "C": nil, "m": nil, "dwarf": nil, "dwarflocationlists": nil,
		"trimpath": anyValue, "spectre": plainWord, "c": plainWord,
	},
	"-asmflags": {"trimpath": anyValue, "spectre": plainWord},
}

// platformVariables describe the platform that a program was built for.
var platformVariables = []string{
	"GOOS", "GOARCH", "GO386", "GOAMD64", "GOARM", "GOARM64", "GOMIPS", "GOMIPS64", "GOPPC64", "GORISCV64",
}

// recordedFlags gives the flags of `go build` that the program records, apart from -ldflags.
// It refuses any that it does not know.
func recordedFlags(p *Binary) (flags []string, err error) {
	for _, s := range p.Settings {
		switch flag := s.Key + "=" + s.Value; {
		case !strings.HasPrefix(s.Key, "-"), s.Key == "-ldflags", flag == "-compiler=gc", flag == "-buildmode=exe":
		case s.Key == "-pgo": // Go finds a default.pgo by itself, and a profile changes only the speed
		case flag == "-trimpath=true", flag == pie, s.Key == "-tags" && plainWord.MatchString(s.Value):
			flags = append(flags, flag)
		case toolFlags[s.Key] != nil:
			if err := checkToolFlags(s.Key, s.Value); err != nil {
				return nil, err
			}
			flags = append(flags, flag)
		default:
			return nil, fault.Refuse("it was built with %q, which fixarch does not repeat: use a `recipe`", flag)
		}
	}
	return flags, nil
}

// recordedVariables gives NAME=VALUE for those of the names that the program records.
func recordedVariables(p *Binary, names ...string) (variables []string, err error) {
	for _, name := range names {
		switch value := p.setting(name); {
		case !plainWord.MatchString(value):
			return nil, fault.Refuse("its build info has %s=%q, which is no value of that variable", name, value)
		case value != "":
			variables = append(variables, name+"="+value)
		}
	}
	return variables, nil
}

// checkToolFlags checks the value of -ldflags, -gcflags or -asmflags.
func checkToolFlags(tool, value string) error {
	refuse := func(what string) error {
		next := "use a `recipe`"
		if tool == "-ldflags" {
			next = "set `ldflags` in the patch to replace them"
		}
		return fault.Refuse("its %s have %q, which could run a program or read a file: %s", tool, what, next)
	}
	value = strings.TrimSpace(value)
	if value != "" && !strings.HasPrefix(value, "-") {
		pattern, rest, _ := strings.Cut(value, "=")
		if !packagePattern.MatchString(pattern) {
			return refuse(pattern)
		}
		value = rest
	}
	words, ok := splitQuoted(value)
	if !ok {
		return refuse(value)
	}
	for i := 0; i < len(words); i++ {
		word := words[i]
		name, argument, joined := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(word, "-"), "-"), "=")
		allowed, known := toolFlags[tool][name]
		switch {
		case !known || !strings.HasPrefix(word, "-"):
			return refuse(word)
		case allowed == nil:
			allowed = plainWord
		case !joined && i+1 < len(words):
			i++
			argument = words[i]
		case !joined: // it would swallow the next flag that Go adds
			return refuse(word)
		}
		if !allowed.MatchString(argument) {
			return refuse("-" + name + " " + argument)
		}
	}
	return nil
}

// flagWord is a word as the go command sees it: quotes count only around a whole one, and nothing is escaped.
var flagWord = regexp.MustCompile(`"([^"]*)"|'([^']*)'|([^ \t\r\n]+)`)

// splitQuoted splits a tool's flags. It is not ok if a quote is left open.
func splitQuoted(text string) (words []string, ok bool) {
	for _, match := range flagWord.FindAllStringSubmatch(text, -1) {
		if strings.IndexAny(match[3], `"'`) == 0 {
			return nil, false
		}
		words = append(words, strings.Join(match[1:], ""))
	}
	return words, true
}

// linkerFlags gives the value of -ldflags. own are the flags from images.yaml, which replace the recorded ones.
func linkerFlags(p *Binary, own string) (string, error) {
	if p.setting("-trimpath") != "true" && own == "" {
		recorded := p.setting("-ldflags")
		return recorded, checkToolFlags("-ldflags", recorded)
	}
	// What was stripped shows in the file, even where the flags are not recorded.
	var flags []string
	for _, guess := range []struct {
		flag  string
		shows bool
	}{{"-s", p.noSymbols}, {"-w", p.noDWARF}, {"-buildid=", p.noBuildID}} {
		if guess.shows && !strings.Contains(" "+own+" ", " "+guess.flag+" ") {
			flags = append(flags, guess.flag)
		}
	}
	return strings.TrimSpace(strings.Join(flags, " ") + " " + own), nil
}
