package e2e

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// shape is an image, what audit says of it, and what publish leaves on the mirror.
type shape struct {
	make func(w *world) Manifest
	// settings are more keys for the image, and repository its name where that matters.
	settings, repository string
	codes                string
	// mirror is the labels there, or refused or unchanged.
	mirror string
	check  func(w *world, source, mirrored Manifest)
}

const (
	refused   = "refused"
	unchanged = "unchanged"
)

func (s shape) test(t *testing.T) {
	w := newWorld(t)
	made, hasURLs := s.make(w), false
	made.Walk(func(m Manifest) { hasURLs = hasURLs || strings.Contains(string(m.Content), `"urls"`) })
	if hasURLs {
		w.allowURLs()
	}
	name := cmp.Or(s.repository, "app:1")
	source := w.up.Push(name, made)
	w.config("images: [{source: '${UP}/" + name + "', " + s.settings + "}]")

	faulty := map[bool]int{true: 1}[s.mirror != unchanged]
	audited := w.report(faulty, "audit", "--config", "images.yaml").Images[0]
	equal(w, "findings", codes(audited), s.codes)
	for _, f := range audited.Findings {
		if f.Message == "" || f.Next == "" {
			w.Errorf("the finding does not teach: %+v", f)
		}
	}
	if s.mirror == refused {
		old := w.mirror.Push(name, right(amd64, Data("old", nil)))
		w.run(1, "publish")
		equal(w, "the old tag", w.mirror.Digest(name), old.Digest)
		return
	}
	w.run(0, "publish")
	mirrored := w.mirror.Pull(name)
	if s.mirror == unchanged {
		equal(w, "digest", mirrored.Digest, source.Digest)
	} else {
		equal(w, "labels", labels(mirrored), s.mirror)
		w.run(0, "audit", w.mirror.Host+"/"+name)
	}
	if s.check != nil {
		s.check(w, source, mirrored)
	}
	w.forget()
	w.noWrites(0, "publish")
}

func fixed(build func() Manifest) func(*world) Manifest {
	return func(*world) Manifest { return build() }
}

// beside is a list of a right amd64 image and one for arm64 with the given files and command.
func beside(command string, files ...File) Manifest {
	return List(right(amd64), Image{Entry: arm64, Entrypoint: strings.Fields(command), Layers: []Blob{Layer(files...)}}.Build())
}

func windows(entry, config string) Image {
	base := NewBlob("application/vnd.docker.image.rootfs.foreign.diff.tar.gzip", []byte(config))
	base.URLs = []string{"https://foreign.invalid/layer"}
	return Image{Entry: entry, Config: config, Entrypoint: []string{"/pause.exe"}, Layers: []Blob{
		base, Layer(Folder("Hives"), Data("Files/pause.exe", StandIn("windows/amd64"))),
	}}
}

func childrenKeepDigests(w *world, source, mirrored Manifest) {
	for i, c := range mirrored.Children {
		equal(w, "child", c.Digest, source.Children[i].Digest)
	}
}

func TestFaultsThatALabelMends(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]shape{
		"config says amd64": {make: fixed(func() Manifest { return mislabelled("") }), codes: "config-mismatch", mirror: "amd64 arm64"},
		"lone manifest":     {make: fixed(app(amd64, amd64, arm64).Build), codes: "config-mismatch", mirror: "arm64"},
		"lone manifest that platforms names": {
			make: fixed(app(s390x, s390x, arm64).Build), settings: "platforms: aarch64", codes: "config-mismatch", mirror: "arm64",
		},
		"empty os": {make: fixed(app(arm64, "/arm64", arm64).Build), codes: "config-mismatch", mirror: "arm64"},
		"wrong os": {make: fixed(app(arm64, "darwin/arm64", arm64).Build), codes: "config-mismatch", mirror: "arm64"},
		"ppc64 for ppc64le": {
			make: fixed(func() Manifest {
				return List(right(amd64), app("linux/ppc64le", "linux/ppc64", "linux/ppc64le").Build())
			}), codes: "config-mismatch", mirror: "amd64 ppc64le",
		},
		"the entry's spelling is copied": {
			make: fixed(func() Manifest { return List(app("linux/arm64/v8", amd64, arm64).Build()) }), codes: "config-mismatch", mirror: "arm64/v8",
		},
		"entries swapped": {
			make: fixed(func() Manifest { return List(right(amd64).As(arm64), right(arm64).As(amd64)) }), codes: "index-mismatch", mirror: "amd64 arm64", check: childrenKeepDigests,
		},
		"os.version only in the config": {
			make: fixed(func() Manifest {
				return List(right(amd64), windows("windows/amd64", "windows/amd64:10.0.17763.1").Build())
			}),
			codes: "index-mismatch unverified", mirror: "amd64 windows/amd64:10.0.17763.1", check: childrenKeepDigests,
		},
		"aarch64 and x86_64": {
			make: fixed(func() Manifest {
				return List(app("linux/x86_64", "", amd64).Build(), app("linux/aarch64", "", arm64).Build())
			}), codes: "invalid-platform", mirror: "amd64 arm64",
		},
		"impossible variants": {
			make: fixed(func() Manifest {
				return List(app("linux/amd64/v8", "", amd64).Build(), app("linux/arm64/v7", "", arm64).Build())
			}), codes: "invalid-platform", mirror: "amd64 arm64",
		},
		"aarch64 over no native code": {
			make: fixed(func() Manifest {
				return List(Image{Entry: "linux/aarch64", Layers: []Blob{Layer(Data("text", nil))}}.Build())
			}), codes: "invalid-platform unverified", mirror: "arm64",
		},
		"two entries say amd64": {
			make: fixed(func() Manifest { return List(right(amd64), app(amd64, amd64, arm64).Build()) }), codes: "config-mismatch duplicate-platform", mirror: "amd64 arm64",
		},
		"OCI layers in a Docker manifest": {
			make: fixed(func() Manifest {
				image := app(arm64, arm64, arm64)
				image.Layers[0].MediaType = ocispec.MediaTypeImageLayerGzip
				return List(right(amd64), image.Build())
			}), codes: "mixed-media-types", mirror: "amd64 arm64",
			check: func(w *world, source, mirrored Manifest) {
				equal(w, "layer type", mirrored.Children[1].Blobs[1].MediaType, DockerLayer)
				equal(w, "layer", mirrored.Children[1].Blobs[1].Digest, source.Children[1].Blobs[1].Digest)
			},
		},
		"zstd and plain layers": {
			make: fixed(func() Manifest {
				return List(
					Image{Entry: arm64, Config: amd64, OCI: true, Layers: []Blob{ZstdLayer(Program("bin/app", StandIn(arm64)))}}.Build(),
					Image{Entry: s390x, Config: amd64, OCI: true, Layers: []Blob{PlainLayer(Program("bin/app", StandIn(s390x)))}}.Build())
			}), codes: "config-mismatch", mirror: "arm64 s390x",
			check: func(w *world, _, mirrored Manifest) {
				equal(w, "family", mirrored.MediaType, ocispec.MediaTypeImageIndex)
			},
		},
		"attestations of a changed image are dropped": {
			make: fixed(func() Manifest {
				m := mislabelled("").Children
				return ListOf(ocispec.MediaTypeImageIndex, m[0], m[1], m[0].Attestation(), m[1].Attestation())
			}), codes: "config-mismatch", mirror: "amd64 arm64 unknown/unknown",
			check: func(w *world, source, mirrored Manifest) {
				equal(w, "attestation", mirrored.Children[2].Digest, source.Children[2].Digest)
				w.has(w.report(0, "plan").Images[0].Notes, "Attestation entries dropped")
			},
		},
		"etcd 3.4 without its variable": {
			make: func(w *world) Manifest { return List(w.debianEtcd("arm64", "").Build()) }, repository: "etcd:v3.4.23", settings: "recipe: etcd", codes: "missing-env", mirror: "arm64",
			check: func(w *world, _, mirrored Manifest) {
				w.has(configOf(mirrored.Children[0]).Config.Env, "ETCD_UNSUPPORTED_ARCH=arm64")
				w.has(w.run(1, "audit", w.up.Host+"/etcd:v3.4.23"), "missing-env")
			},
		},
	} {
		t.Run(name, s.test)
	}
}

func TestFaultsThatNoLabelMends(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]shape{
		"arm64 labels over amd64":      {make: fixed(func() Manifest { return List(right(amd64), app(arm64, arm64, amd64).Build()) }), codes: "wrong-binary"},
		"a lone arm64 claim":           {make: fixed(app(arm64, arm64, amd64).Build), codes: "wrong-binary"},
		"a Mach-O program":             {make: fixed(app(amd64, amd64, "darwin/arm64").Build), codes: "wrong-binary"},
		"GOARM=7 under arm/v6":         {make: fixed(func() Manifest { return List(app("linux/arm/v6", "", "linux/arm/v7").Build()) }), codes: "wrong-binary"},
		"twins that files do not tell": {make: fixed(func() Manifest { return List(right(amd64), right(amd64, Data("twin", nil))) }), codes: "duplicate-platform"},
		"a start-up file is never excused": {
			make: fixed(func() Manifest {
				return beside("/prebuilds/linux-x64/app", Program("prebuilds/linux-x64/app", StandIn(amd64)))
			}), codes: "wrong-binary",
		},
		"an arm64 program on an amd64 base": {
			make: func(w *world) Manifest { return List(app(arm64, amd64, arm64, w.debian("amd64").Shell()...).Build()) }, codes: "mixed-binaries",
		},
		"a foreign tini": {make: func(w *world) Manifest {
			return beside("/tini -- /app", Program("tini", w.debian("amd64").Read("bin/tini-static")), Program("app", StandIn(arm64)))
		}, codes: "mixed-binaries"},
		"a foreign health probe": {make: fixed(func() Manifest {
			image := app(arm64, arm64, arm64, Program("opt/probe", StandIn(amd64)))
			image.Healthcheck = []string{"CMD", "/opt/probe"}
			return List(image.Build())
		}), codes: "mixed-binaries"},
		"a 32-bit shell in arm64": {make: func(w *world) Manifest { return List(right(arm64, w.debian("arm").Shell()...)) }, codes: "mixed-binaries"},
		"a foreign program behind a script and env": {make: func(w *world) Manifest {
			return beside("/start", append(w.debian("arm64").Shell(), Program("start", []byte("#!/bin/env /opt/tool\n")), Program("opt/tool", StandIn(amd64)))...)
		}, codes: "mixed-binaries"},
		"a dynamic program on scratch": {
			make: func(w *world) Manifest { return beside("/dash", Program("dash", w.debian("arm64").Read("bin/dash"))) }, codes: "loader-missing",
		},
		"a script without #!": {make: func(w *world) Manifest {
			return beside("/start", append(w.debian("arm64").Shell(), Program("start", []byte("echo hello\n")))...)
		}, codes: "not-executable"},
		"a saved error page":   {make: fixed(func() Manifest { return beside("/app", Program("app", []byte("<html>404</html>"))) }), codes: "not-executable unverified"},
		"a truncated program":  {make: fixed(func() Manifest { return beside("/app", Program("app", StandIn(arm64)[:5000])) }), codes: "not-executable unverified"},
		"a platform is absent": {make: fixed(func() Manifest { return right(amd64) }), settings: "platforms: [amd64, arm64]", codes: "missing-platform"},
		"etcd 3.4 under a 3.5 tag": {make: fixed(func() Manifest {
			return List(Image{Entry: amd64, Cmd: []string{"etcd"}, Layers: []Blob{Layer(Program("usr/local/bin/etcd", StandInOf("go.etcd.io/etcd", amd64)))}}.Build())
		}), repository: "etcd:3.5.0-0", settings: "recipe: etcd, strategy: relabel", codes: "wrong-version"},
		"a layer that is no tar": {make: fixed(func() Manifest {
			return Image{Entry: amd64, Layers: []Blob{NewBlob("", Gzip(Tar(Program("app", StandIn(amd64)))[:9000]))}}.Build()
		}), codes: "unsupported-format"},
		"lists nested too deep": {make: fixed(func() Manifest { return List(List(List(List(List(right(amd64)))))) }), codes: "limit-exceeded"},
		"a list that is too wide": {make: fixed(func() Manifest {
			one := right(amd64)
			wide := List(slices.Repeat([]Manifest{one}, 1025)...)
			wide.Children = []Manifest{one}
			return wide
		}), codes: "limit-exceeded"},
		"an error page behind tini": {make: func(w *world) Manifest {
			return beside("/tini -g -- /app", Program("tini", w.debian("arm64").Read("bin/tini-static")), Program("app", []byte("<html>")))
		}, codes: "not-executable"},
		"no bash behind env": {make: func(w *world) Manifest {
			return beside("env A=b start", append(w.debian("arm64").Shell(), Program("bin/start", []byte("#!/bin/env bash\n")))...)
		}, codes: "loader-missing"},
		"no execute bit on PATH": {make: fixed(func() Manifest { return beside("app", Data("bin/app", StandIn(arm64))) }), codes: "not-executable"},
		"strategy keep":          {make: fixed(func() Manifest { return mislabelled("") }), settings: "strategy: keep", codes: "config-mismatch"},
	} {
		s.mirror = refused
		t.Run(name, s.test)
	}
}

func TestHealthyShapesPassUnchanged(t *testing.T) {
	t.Parallel()
	with := func(name, platform string) func(*world) Manifest {
		return fixed(func() Manifest { return List(right(arm64, Program(name, StandIn(platform)))) })
	}
	for name, s := range map[string]shape{
		"plain":                     {make: fixed(func() Manifest { return healthy("") })},
		"arm64 and arm64/v8":        {make: fixed(func() Manifest { return List(app("linux/arm64/v8", arm64, arm64).Build()) })},
		"v6 code under arm/v7":      {make: fixed(func() Manifest { return List(app("linux/arm/v7", "linux/arm", "linux/arm/v6").Build()) })},
		"i386 in amd64":             {make: fixed(func() Manifest { return List(app(amd64, amd64, "linux/386").Build()) })},
		"a leftover qemu":           {make: with("usr/bin/qemu-aarch64-static", amd64)},
		"prebuilds":                 {make: with("lib/node_modules/x/prebuilds/linux-x64/x.node", amd64)},
		"a cross sysroot":           {make: with("usr/x86_64-linux-gnu/bin/tool", amd64)},
		"test data":                 {make: with("src/testdata/sample", s390x)},
		"a Windows launcher":        {make: with("usr/bin/cli.exe", "windows/amd64")},
		"a foreign file elsewhere":  {make: with("opt/tool", amd64), codes: "foreign-file"},
		"x86-64-v3":                 {make: fixed(app(amd64, amd64, "linux/amd64/v3").Build), codes: "cpu-level"},
		"a nested list":             {make: fixed(func() Manifest { return List(healthy("")) }), codes: "nested-index"},
		"a mounted entrypoint":      {make: fixed(func() Manifest { return beside("/mounted", Program("bin/app", StandIn(arm64))) }), codes: "entrypoint-missing"},
		"a link loop":               {make: fixed(func() Manifest { return beside("/a", Symlink("a", "b"), Symlink("b", "../a")) }), codes: "entrypoint-missing unverified"},
		"data only":                 {make: fixed(func() Manifest { return beside("", Data("../../etc/data", []byte("text"))) }), codes: "unverified"},
		"an OCI list, Docker child": {make: fixed(func() Manifest { return ListOf(ocispec.MediaTypeImageIndex, right(amd64), right(arm64)) })},
		"attestations":              {make: fixed(func() Manifest { return ListOf(ocispec.MediaTypeImageIndex, right(arm64), right(arm64).Attestation()) })},
		"eBPF and objects": {make: fixed(func() Manifest {
			bpf, object := slices.Clone(StandIn(amd64)), slices.Clone(StandIn(amd64))
			bpf[18], object[16] = 247, 1
			return List(right(arm64, Program("bin/probe", bpf), Program("bin/module.ko", object)))
		})},
		"WebAssembly": {make: fixed(Image{Entry: "wasip1/wasm", Entrypoint: []string{"/app"}, Layers: []Blob{Layer(Program("app", []byte("\x00asm\x01\x00\x00\x00")))}}.Build), codes: "unverified"},
		"a Helm chart": {make: fixed(func() Manifest {
			return Artifact(ocispec.Manifest{}, NewBlob("application/vnd.cncf.helm.config.v1+json", []byte("{}")), NewBlob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", []byte("chart")))
		}), settings: "platforms: arm64"},
		"Windows versions with foreign layers": {make: fixed(func() Manifest {
			return List(right(amd64), windows("windows/amd64:10.0.17763.1", "windows/amd64:10.0.17763.1").Build(), windows("windows/amd64:10.0.20348.2", "windows/amd64:10.0.20348.2").Build())
		}), codes: "unverified"},
		"foreign files that upper layers remove": {make: fixed(func() Manifest {
			return List(Image{Entry: arm64, Cmd: []string{"app"}, Layers: []Blob{
				Layer(Program("bin/app", StandIn(amd64)), Program("bin/old", StandIn(amd64)), Program("sbin/old", StandIn(amd64))),
				Layer(Data("bin/.wh.old", nil), Data("sbin/.wh..wh..opq", nil), Program("opt/app", StandIn(arm64)),
					Hardlink("bin/app", Program("opt/app", nil))),
			}}.Build())
		})},
		"dynamic programs behind tini and sh -c": {make: func(w *world) Manifest {
			d := w.debian("arm64")
			return beside("tini -- sh -c app", append(d.Libc(), Program("bin/tini", d.Read("bin/tini")), Program("bin/sh", d.Read("bin/dash")), Program("bin/app", StandIn(arm64)))...)
		}},
		"a script without #! that env gives to the shell": {make: func(w *world) Manifest {
			return beside("env /start", append(w.debian("arm64").Shell(), Program("start", []byte("echo hello\n")))...)
		}},
		"a damaged program that is not started": {make: fixed(func() Manifest { return List(right(arm64, Program("bin/cut", StandIn(arm64)[:5000]))) }), codes: "unverified"},
		"an allowed emulator": {
			make: with("usr/bin/box86", amd64), settings: "allow: {code: mixed-binaries, path: /usr/bin/box*, reason: on purpose}", codes: "mixed-binaries",
		},
	} {
		s.mirror = unchanged
		t.Run(name, s.test)
	}
}

func TestMissingContentAndSchema1AreFindings(t *testing.T) {
	w := newWorld(t)
	w.up.Delete("child/manifests/" + w.up.Push("child:1", healthy("")).Children[1].Digest.String())
	w.up.Delete("blob/blobs/" + w.up.Push("blob:1", healthy("")).Children[1].Blobs[1].Digest.String())
	// Distribution no longer stores schema 1, so the front plays that registry.
	w.up.SetHook(when(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/vnd.docker.distribution.manifest.v1+prettyjws")
		_, _ = w.Write([]byte(`{"schemaVersion":1,"name":"old","tag":"1","fsLayers":[]}`))
	}, "/old/manifests/"))
	w.config("images:", "- ${UP}/child:1", "- ${UP}/blob:1", "- ${UP}/old:1")
	for _, command := range []string{"audit", "publish"} {
		images := w.report(1, command, "--config", "images.yaml").Images
		equal(w, command, codes(images[0])+" "+codes(images[1])+" "+codes(images[2]), "missing-content missing-content unsupported-format")
		w.has(images[2].Findings[0].Message, "schema 1")
	}
	equal(w, "tags", w.mirror.Digest("child:1")+w.mirror.Digest("blob:1")+w.mirror.Digest("old:1"), "")
}
