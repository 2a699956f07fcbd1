package diagnose_test

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

const module = "srv/node_modules/sqlite/build/sqlite.node"

// build is what one Dockerfile gives for a platform. Its script may start /srv/worker, and never starts /srv/extra.
func build(platform string) map[string]File {
	libs := "lib/" + map[string]string{amd64: "x86_64", arm64: "aarch64"}[platform] + "-linux-gnu"
	needing := func(library string) Dynamic {
		return Dynamic{
			Platform: platform, Interpreter: "/lib/ld.so", RunPath: "/" + libs, Needed: []string{library},
			Requires: []string{library + " V2"},
		}
	}
	library, plain := Dynamic{Platform: platform, Defines: []string{"V1", "V2"}}, Dynamic{Platform: platform}
	return map[string]File{
		"loader": Program("lib/ld.so", GlibcLoader(platform)), "sh": native("bin/sh", plain), "node": native("bin/node", plain),
		"entry":  script("entry", `[ -n "$WORK" ] && exec /srv/worker; exec node`),
		"worker": native("srv/worker", needing("libwork.so")), "libwork": native(libs+"/libwork.so", library),
		"extra": native("srv/extra", needing("libextra.so")), "libextra": native(libs+"/libextra.so", library),
		"plugin":  native(libs+"/plugin.so", Dynamic{Platform: platform, Needed: []string{"libplug.so"}}),
		"libplug": native("opt/libplug.so", library), "module": native(module, plain),
	}
}

// changes replaces a build's files. An empty one removes its namesake.
type changes map[string]File

func childOf(platform string, changed changes) diagnose.Child {
	files := build(platform)
	maps.Copy(files, changed)
	maps.DeleteFunc(files, func(_ string, f File) bool { return f.Name == "" })
	layer := readLayer(bytes.NewReader(Tar(slices.Collect(maps.Values(files))...)))
	child := diagnose.Child{Digest: digest.FromString(platform), Entry: new(Must(platforms.Parse(platform)))}
	child.Config.Platform = *child.Entry
	child.Evidence = diagnose.Gather(scan.Merge([]*scan.Layer{layer}), starts("/entry"), "linux", "", false)
	return child
}

func decide(policy diagnose.Policy, children ...diagnose.Child) diagnose.Decision {
	return diagnose.Decide(diagnose.Source{Children: children, IsIndex: true}, policy)
}

func TestASiblingIsTheSpecification(t *testing.T) {
	old := native("lib/aarch64-linux-gnu/libwork.so", Dynamic{Defines: []string{"V1"}})
	foreign := func(name string) File { return native(name, Dynamic{Platform: amd64}) }
	installing := script("entry", `apk add $EXTRA; exec /srv/worker`)
	for _, c := range []struct {
		story          string
		here, there    changes
		alone, besides string
	}{
		{story: "healthy"},
		{
			"a library of what may start", changes{"libwork": {}}, nil, "~library-missing",
			"library-missing: on its sibling linux/amd64, /srv/worker loads with /lib/x86_64-linux-gnu/libwork.so",
		},
		{"an old library", changes{"libwork": old}, nil, "~library-too-old", "library-too-old: its sibling linux/amd64"},
		{"the loader", changes{"loader": {}}, nil, "~loader-missing", "loader-missing"},
		{"a foreign program", changes{"worker": foreign("srv/worker")}, nil, "~foreign-file: may be started", "wrong-binary: its sibling"},
		{"an absent program", changes{"worker": {}}, nil, "", "entrypoint-missing: its sibling linux/amd64 has /srv/worker"},
		{"a link that leads nowhere", changes{"worker": Symlink("srv/worker", "gone")}, nil, "", "entrypoint-missing"},
		{"a saved error page", changes{"worker": Data("srv/worker", []byte("<html>"))}, nil, "", "not-executable"},
		{"an error page that may be run", changes{"worker": Program("srv/worker", []byte("Not Found"))}, nil, "", "not-executable: neither a program"},
		{"no execute bit", changes{"worker": owned(build(arm64)["worker"], 0o644, 0, 0)}, nil, "", "not-executable: no execute permission"},
		{"the entrypoint", changes{"entry": {}}, nil, "~entrypoint-missing", "entrypoint-missing: its sibling"},
		{
			"a library that a script may install", changes{"libwork": {}, "entry": installing}, changes{"entry": installing},
			"", "library-missing",
		},
		{"a library of what nothing starts", changes{"libextra": {}}, nil, "", "~library-missing: /srv/extra -> libextra.so"},
		{"a plugin's library", changes{"libplug": {}}, nil, "", "~library-missing: on its sibling linux/amd64, /lib/x86_64-linux-gnu/plugin.so"},
		{"a foreign file", changes{"extra": foreign("srv/extra")}, nil, "~foreign-file", "~foreign-file: its sibling"},
		{"an absent file", changes{"extra": {}}, nil, "", ""},
		{"an absent module", changes{"module": {}}, nil, "", "~module-missing: its sibling linux/amd64 has /" + module},
		{"a foreign module", changes{"module": foreign(module)}, nil, "foreign-module", "foreign-module: its sibling"},
		{"what fails on both", changes{"libextra": {}}, changes{"libextra": {}}, "", ""},
		{"what may start and fails on both", changes{"libwork": {}}, changes{"libwork": {}}, "~library-missing", "~library-missing"},
		{"what is absent on both", changes{"worker": {}}, changes{"worker": {}}, "", ""},
		{
			"a download for one platform", changes{"tool": foreign("opt/tool-linux-amd64")},
			changes{"tool": foreign("opt/tool-linux-amd64")}, "", "~foreign-file: /opt/tool-linux-amd64",
		},
		{
			"a build for each platform", changes{"x": foreign("opt/x64/tool"), "a": native("opt/arm64/tool", Dynamic{})},
			changes{"x": foreign("opt/x64/tool"), "a": native("opt/arm64/tool", Dynamic{})}, "", "",
		},
		{"test data", changes{"t": foreign("src/testdata/a")}, changes{"t": foreign("src/testdata/a")}, "", ""},
		{"another C library", changes{"libextra": {}}, changes{"loader": Program("lib/ld.so", MuslLoader(amd64))}, "", ""},
	} {
		own, sibling := childOf(arm64, c.here), childOf(amd64, c.there)
		expect(t, c.story+", alone", decide(diagnose.Policy{}, own).Findings(), c.alone)
		both := decide(diagnose.Policy{}, sibling, own)
		expect(t, c.story+", beside a sibling", both.Verdicts[1].Findings, c.besides)
		if c.there == nil {
			expect(t, c.story+", on the sibling", both.Verdicts[0].Findings, "")
		}
	}
}

func TestPlatformsWhoseFilesHardlyPairUpAreNoSiblings(t *testing.T) {
	here, there := changes{"libextra": {}}, changes{}
	for _, letter := range strings.Split("abcdefghijklmnop", "") {
		here[letter] = native("opt/ours/"+letter, Dynamic{})
		there[letter] = native("opt/theirs/"+letter, Dynamic{Platform: amd64})
	}
	expect(t, "other bases", decide(diagnose.Policy{}, childOf(amd64, there), childOf(arm64, here)).Findings(), "")
}

func TestAPlatformThatIsLeftOutIsNoSibling(t *testing.T) {
	policy := diagnose.Policy{Platforms: config.Platforms{Required: []platforms.Platform{Must(platforms.Parse(arm64))}}}
	findings := decide(policy, childOf(amd64, nil), childOf(arm64, changes{"libwork": {}})).Findings()
	expect(t, "left out", findings, "~library-missing")
}

func TestASiblingsErrorCanBePatchedOrAllowed(t *testing.T) {
	for want, changed := range map[string]changes{
		"/usr/lib/libwork.so: {image":                        {"libwork": {}},
		"/srv/worker: {image: IMAGE, path: PATH, add: true}": {"worker": {}},
		"/srv/worker: {image: IMAGE, path: PATH}":            {"worker": native("srv/worker", Dynamic{Platform: amd64})},
	} {
		children := []diagnose.Child{childOf(amd64, nil), childOf(arm64, changed)}
		refused := decide(diagnose.Policy{}, children...)
		f := refused.Findings()[0]
		if !refused.Refused() || !strings.Contains(f.Patch, want) {
			t.Errorf("%s: got %+v", want, refused)
		}
		allowed := decide(diagnose.Policy{Allow: []config.Allowance{{Code: f.Code, Path: f.Path}}}, children...)
		if allowed.Refused() || slices.ContainsFunc(allowed.Findings(), finding.Finding.Counts) {
			t.Errorf("%s, allowed: got %+v", want, allowed)
		}
		patched := decide(diagnose.Policy{Patch: &config.Patch{}, Strategy: config.Auto}, children...).Verdicts[1]
		again := diagnose.Decide(diagnose.Source{Children: children[1:], Siblings: patched.Siblings}, diagnose.Policy{})
		if patched.Action != diagnose.Patch || !again.Refused() {
			t.Errorf("%s: a patch that changes nothing passes", want)
		}
	}
}

func TestAnotherReleaseOfAGoProgram(t *testing.T) {
	release := func(platform, file, version string) diagnose.Sibling {
		program := &platforms.Executable{Platform: Must(platforms.Parse(platform))}
		if strings.HasPrefix(version, "v") || version == "(devel)" {
			program.Modules = map[string]string{"example.com/app": version}
		} else {
			program.Go = &platforms.GoSource{Commit: version}
		}
		loadable := diagnose.Loadable{File: diagnose.File{Path: file, RealPath: file, Executable: program}, Loads: true}
		loadable.MayStart = file == "/app"
		return diagnose.Sibling{Platform: program.Platform, Summary: diagnose.Summary{Files: []diagnose.Loadable{loadable}}}
	}
	for _, c := range []struct{ file, own, amd64, others, want string }{
		{own: "v1.2.0", amd64: "v1.2.0"},
		{own: "v1.1.0", amd64: "v1.2.0", want: "~version-skew: example.com/app v1.1.0; its sibling linux/amd64 has example.com/app v1.2.0"},
		{own: "abc", amd64: "def", want: "~version-skew: commit abc"},
		{own: "v1.2.0+dirty", amd64: "v1.2.0"},
		{own: "(devel)", amd64: "v1.2.0"},
		{own: "v1.1.0", amd64: "v1.2.0", others: "v1.1.0"},
		{own: "v1.1.0", amd64: "v1.2.0", file: "/unused"},
	} {
		file := cmp.Or(c.file, "/app")
		own := release(arm64, file, c.own)
		child := diagnose.Child{Evidence: diagnose.Evidence{Summary: own.Summary, Elsewhere: []diagnose.File{own.Files[0].File}}}
		child.Config.Platform = own.Platform
		siblings := []diagnose.Sibling{release(amd64, file, c.amd64)}
		if c.others != "" {
			siblings = append(siblings, release("linux/s390x", file, c.others))
		}
		decision := diagnose.Decide(diagnose.Source{Children: []diagnose.Child{child}, Siblings: siblings}, diagnose.Policy{})
		expect(t, c.own+" beside "+c.amd64, decision.Findings(), c.want)
	}
}

func TestAScriptMayDoWithoutWhatItAsksFor(t *testing.T) {
	for body, want := range map[string]string{
		`[ -n "$A" ] && /srv/worker; exec node`:                                               "entrypoint-missing",
		`if command -v worker; then /srv/worker; fi; exec node`:                               "~entrypoint-missing",
		`[ -x /srv/worker ] && exec /srv/worker; exec node`:                                   "~entrypoint-missing",
		`[[ -d /srv && -n $A ]] && /srv/worker; node`:                                         "~entrypoint-missing",
		`if /srv/worker --try; then set -- /srv/worker; fi; exec node`:                        "~entrypoint-missing",
		`PATH=/srv:/bin; [ -x /srv/worker ] && worker; exec node`:                             "~entrypoint-missing",
		`if /srv/worker -v; then :; fi; [ -n "$A" ] && exec /srv/worker; :`:                   "entrypoint-missing",
		`PATH=/srv:/bin; exec node --mode worker`:                                             "~entrypoint-missing",
		`[ "$(uname -m)" = x86_64 ] && /srv/worker; exec node`:                                "",
		`A=$(arch); B=no; case $A in x*) B=yes;; esac; [ $B = no ] || /srv/worker; exec node`: "",
		`A=$(arch); [ -n "$B" ] && /srv/worker; exec node`:                                    "entrypoint-missing",
		// Nothing else takes over, whatever a helper script does.
		`/helper; [ -x /srv/worker ] && exec /srv/worker`:   "entrypoint-missing",
		`[ "$(uname -m)" != s390x ] && exec /srv/worker; :`: "entrypoint-missing",
	} {
		scripts := changes{"entry": script("entry", body), "helper": script("helper", "exec node")}
		sibling := childOf(amd64, scripts)
		scripts["worker"] = File{}
		expect(t, body, decide(diagnose.Policy{}, sibling, childOf(arm64, scripts)).Findings(), want)
	}
}

func TestAScriptMayChooseAmongBuilds(t *testing.T) {
	for body, want := range map[string]string{
		`case $(uname -m) in x86_64) exec /opt/intel;; *) exec /opt/graviton;; esac`: "",
		`[ $(arch) = x86_64 ] && P=intel || P=graviton; exec /opt/$P`:                "",
		`[ $(arch) = x86_64 ] && /opt/intel; exec node`:                              "~foreign-file",
		`[ -n "$A" ] && exec /opt/intel; exec /opt/graviton`:                         "wrong-binary",
		`[ -n "$A" ] && exec /opt/app-amd64; exec node`:                              "wrong-binary",
	} {
		both := changes{
			"entry": script("entry", body), "a": native("opt/intel", Dynamic{Platform: amd64}), "b": native("opt/graviton", Dynamic{}),
		}
		if strings.Contains(body, "app-") {
			both["a"], both["b"] = native("opt/app-amd64", Dynamic{Platform: amd64}), native("opt/app-arm64", Dynamic{})
		}
		expect(t, body, decide(diagnose.Policy{}, childOf(amd64, both), childOf(arm64, both)).Verdicts[1].Findings, want)
	}
}

func TestJavaLoadsItsVirtualMachine(t *testing.T) {
	java := func(platform string, needed ...string) changes {
		return changes{
			"entry": script("entry", "exec /jdk/bin/java"), "java": native("jdk/bin/java", Dynamic{Platform: platform}),
			"jvm": native("jdk/lib/server/libjvm.so", Dynamic{Platform: platform, Needed: needed}),
		}
	}
	sibling, lame, without := childOf(amd64, java(amd64)), childOf(arm64, java(arm64, "libgone.so")), java(arm64)
	without["jvm"] = File{}
	expect(t, "alone", decide(diagnose.Policy{}, lame).Findings(), "~library-missing: libjvm.so -> libgone.so")
	expect(t, "beside a sibling", decide(diagnose.Policy{}, sibling, lame).Findings(), "library-missing")
	expect(t, "absent", decide(diagnose.Policy{}, sibling, childOf(arm64, without)).Findings(), "entrypoint-missing")
}
