package gobuild

import (
	"runtime/debug"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/platforms"
)

var (
	arm64  = platforms.Platform{OS: "linux", Architecture: "arm64"}
	commit = strings.Repeat("ab", 20)
)

// described is a program with the given settings, as KEY=VALUE, before those of a plain build from a commit.
func described(settings ...string) *Binary {
	p := &Binary{BuildInfo: debug.BuildInfo{
		GoVersion: "go1.24.3", Path: "github.com/o/r/v2/cmd/app", Main: debug.Module{Path: "github.com/o/r/v2"},
	}}
	for _, s := range append(settings, "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64", "vcs.revision="+commit) {
		key, value, _ := strings.Cut(s, "=")
		p.Settings = append(p.Settings, debug.BuildSetting{Key: key, Value: value})
	}
	return p
}

func TestHarmlessFlagsAreRepeated(t *testing.T) {
	for _, flag := range []string{
		"-tags=netgo,osusergo", "-buildmode=pie", "-gcflags=all=-N -l", "-asmflags=all=-trimpath=/go/src",
		`-ldflags=-s -w -X 'main.date=1 May' -X=main.v=$(reboot) -buildid=`,
		`-ldflags=-extldflags "-static" -w`, `-ldflags=-extldflags='-static'`, "-ldflags=all=-s",
	} {
		plan, err := NewPlan(described(flag), config.PatchGo{}, nil, arm64)
		if err != nil || len(plan.flags) != 1 || plan.flags[0] != flag {
			t.Errorf("%s: got %+v, %v", flag, plan, err)
		}
	}
}

func TestWhatCannotBeRepeatedIsRefusedWithItsReason(t *testing.T) {
	with := func(change func(*Binary)) *Binary {
		p := described()
		change(p)
		return p
	}
	for reason, p := range map[string]*Binary{
		"-toolexec=/bin/sh":       described("-toolexec=/bin/sh"),
		"-race=true":              described("-race=true"),
		"-compiler=gccgo":         described("-compiler=gccgo"),
		"-buildmode=plugin":       described("-buildmode=plugin"),
		"-tags=a b":               described("-tags=a b"),
		`"-extld=/bin/sh"`:        described("-ldflags=-s -extld=/bin/sh"),
		`"--extld"`:               described("-ldflags=all=--extld sh"),
		`"-extar"`:                described("-ldflags=-s '-extar' sh"),
		"-extldflags -wrapper sh": described("-ldflags=-extldflags '-wrapper sh'"),
		"-linkmode external":      described("-ldflags=-linkmode external"),
		"-X @/flags":              described("-ldflags=-X @/flags"),
		`"@flags"`:                described("-ldflags=-s @flags"),
		`"-X"`:                    described("-ldflags=-s -X"),
		"-X 'open":                described("-ldflags=-X 'open"),
		"-embedcfg":               described("-gcflags=-embedcfg=/x"),
		"GOEXPERIMENT":            described("GOEXPERIMENT=a\nRUN sh"),
		"GOAMD64":                 described("GOAMD64=v1 PATH=/src"),
		"uses cgo":                described("CGO_ENABLED=1"),
		"modified tree":           described("vcs.modified=true"),
		"records a commit":        described("vcs.revision=--upload-pack=sh"),
		"from 1.18 on":            with(func(p *Binary) { p.Settings = nil }),
		"no release of Go":        with(func(p *Binary) { p.GoVersion = "go1.24@sha256:0" }),
		"no import path":          with(func(p *Binary) { p.Path = "-toolexec=sh" }),
		"not part of its module":  with(func(p *Binary) { p.Path = "cmd/go" }),
	} {
		_, err := NewPlan(p, config.PatchGo{}, nil, arm64)
		if !fault.IsRefusal(err) || !strings.Contains(err.Error(), reason) {
			t.Errorf("want a refusal with %q, got %v", reason, err)
		}
	}
}

func TestOwnLinkerFlagsReplaceTheRecordedOnes(t *testing.T) {
	p := described("-ldflags=-extld=clang")
	p.noDWARF = true
	plan := Must(NewPlan(p, config.PatchGo{LDFlags: "-X main.commit={commit}"}, nil, arm64))
	if got := strings.Join(plan.flags, "|"); got != "-ldflags=-w -X main.commit="+commit {
		t.Error(got)
	}
	trimmed := described("-trimpath=true")
	if !Must(NewPlan(trimmed, config.PatchGo{}, nil, arm64)).MayLoseVersion || plan.MayLoseVersion {
		t.Error("only a -trimpath build without ldflags may lose its version")
	}
}

func TestTheSourceIsTheUsersThenTheModuleThenTheImages(t *testing.T) {
	installed := described("vcs.revision=")
	installed.Main.Version, installed.Main.Sum = "v2.1.0", "h1:sum"
	elsewhere := func(module string) *Binary {
		p := described()
		p.Path, p.Main.Path = module, module
		return p
	}
	for _, c := range []struct {
		program                 *Binary
		configured, label, want string
	}{
		{described(), "https://u:secret@git.test/r", "https://label.test/r", "https://git.test/r " + commit},
		{described(), "https://git.test/r#v2", "", "https://git.test/r v2"},
		{installed, "https://git.test/r", "", "https://git.test/r v2.1.0"},
		{installed, "", "https://label.test/r", "github.com/o/r/v2@v2.1.0 "},
		{described(), "", "https://label.test/r", "https://github.com/o/r or https://label.test/r " + commit},
		{described("vcs.revision="), "", "", "https://github.com/o/r 1234567"},
		{elsewhere("sigs.k8s.io/kind/x"), "", "", "https://github.com/kubernetes-sigs/kind " + commit},
		{elsewhere("git.test/r/v3"), "", "https://l.test/r", "https://l.test/r or https://git.test/r " + commit},
		{elsewhere("app"), "", "file:///etc", "refused"},
		{elsewhere("app"), "", "http://label.test/r", "refused"},
		{elsewhere("app"), "", "ext::sh -c id", "refused"},
		{elsewhere("app"), "", "git@label.test:r", "refused"},
	} {
		source, err := chooseSource(c.program, c.configured, map[string]string{
			"org.opencontainers.image.source": c.label, "org.opencontainers.image.revision": "1234567",
		})
		got := source.String() + " " + source.revision
		if fault.IsRefusal(err) {
			got = "refused"
		}
		if got != c.want || source.Module == "" && source.chosenByImage != (c.configured == "") {
			t.Errorf("got %s (%+v), want %s", got, source, c.want)
		}
	}
}

func TestPlatformsBecomeGoVariables(t *testing.T) {
	for platform, want := range map[string]string{
		"arm64/v8": "GOARCH=arm64", "arm": "GOARCH=arm GOARM=7", "arm/v6": "GOARCH=arm GOARM=6",
		"amd64/v3": "GOARCH=amd64 GOAMD64=v3", "arm64/v9": "GOARCH=arm64 GOARM64=v9.0",
		"ppc64le/power9": "GOARCH=ppc64le GOPPC64=power9",
	} {
		if got := strings.Join(variablesFor(Must(platforms.Parse(platform)).Normal())[1:], " "); got != want {
			t.Errorf("%s: got %s, want %s", platform, got, want)
		}
	}
}

func TestTextFromBuildInfoStaysOneArgument(t *testing.T) {
	p := described("-ldflags=-X 'main.a=\"]\nRUN reboot <<EOF'")
	text := Must(NewPlan(p, config.PatchGo{}, nil, arm64)).dockerfile(location{moduleDir: "."}, nil)
	if runs := strings.Count(text, "\nRUN "); runs != 2 || strings.Count(text, ` ["go","build",`) != 2 {
		t.Errorf("want two RUN lines in exec form:\n%s", text)
	}
	if !strings.Contains(text, "GOTOOLCHAIN=local") || strings.Contains(text, "<<") {
		t.Error(text)
	}
}

func TestTheOriginalsFolderIsUsedOnlyWhereItIsHarmless(t *testing.T) {
	for dir, want := range map[string]string{
		"/workspace": "/workspace", "/go/src/github.com/o/r": "/go/src/github.com/o/r", "/usr/src/app": "/usr/src/app",
		"/usr/local/go": "/src", "/go": "/src", "/go/bin": "/src", "/a/../bin": "/src", "/a b": "/src",
		"/$HOME": "/src", "github.com/o/r": "/src",
	} {
		plan := Must(NewPlan(described(), config.PatchGo{}, nil, arm64))
		plan.Original.mainFile = dir + "/cmd/app/main.go"
		if root, _ := plan.folders(location{packageDir: "cmd/app"}); root != want {
			t.Errorf("%s: got %s, want %s", dir, root, want)
		}
	}
}

func TestTheToolchainIsTheProgramsOwnRelease(t *testing.T) {
	for _, c := range []struct{ version, template, want string }{
		{"go1.18", "", "docker.io/library/golang:1.18.0"},
		{"go1.19 X:boringcrypto", "r.test/go:{go}-alpine", "r.test/go:1.19.0-alpine"},
		{"go1.20", "r.test/go:{go}.0", "r.test/go:1.20.0"},
		{"go1.20.14", "", "docker.io/library/golang:1.20.14"},
		{"go1.20rc1", "", "docker.io/library/golang:1.20rc1"},
		{"go1.21.0", "", "docker.io/library/golang:1.21.0"},
	} {
		p := described()
		p.GoVersion = c.version
		if got := Must(NewPlan(p, config.PatchGo{Toolchain: c.template}, nil, arm64)).Toolchain; got != c.want {
			t.Errorf("%s: got %s, want %s", c.version, got, c.want)
		}
	}
}
