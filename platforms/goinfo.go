package platforms

import (
	"bytes"
	"debug/elf"
	"runtime/debug"
	"slices"
	"strings"
)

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
