package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// start is an image for amd64, and the codes that audit must give it.
type start struct {
	codes string
	image Image
}

// starting has an upper layer of files, which may be empty.
func starting(command string, base Blob, files ...File) Image {
	layers := []Blob{base, Layer(files...)}
	return Image{Entry: amd64, OCI: true, Entrypoint: strings.Fields(command), Layers: layers}
}

func with(image Image, change func(*Image)) Image {
	change(&image)
	return image
}

func (w *world) compile(name, source string, flags ...string) []byte {
	w.Helper()
	w.write("source.c", source)
	w.judge("gcc", append([]string{"source.c", "-o", name, "-L.", "-Wl,-rpath-link,."}, flags...)...)
	return []byte(w.read(name))
}

func (w *world) installed(path ...string) []byte {
	return Must(os.ReadFile(w.need(rig.Installed(path...))))
}

// libraryStarts has programs that need libgreet.so, which needs libdeep.so.
func (w *world) libraryStarts(base Blob) map[string]start {
	const main = "int greet(void); int main(void) { return greet(); }"
	deep := w.compile("libdeep.so", "int deep(void) { return 0; }", "-shared", "-fPIC", "-nostdlib")
	greet := func(version string) File {
		w.write("versions", version+" { global: greet; };")
		return Data("lib/libgreet.so", w.compile("libgreet.so", "int deep(void); int greet(void) { return deep(); }",
			"-shared", "-fPIC", "-nostdlib", "-ldeep", "-Wl,--version-script=versions"))
	}
	old, current := greet("GREET_1"), greet("GREET_2")
	program := func(flags ...string) File { return Program("app", w.compile("app", main, append(flags, "-lgreet")...)) }
	app, inLib, inOpt := program(), Data("lib/libdeep.so", deep), Data("opt/libdeep.so", deep)
	foreign := Data("lib/libdeep.so", w.debian("arm64").Read("lib/*/libc.so.6"))
	entry := func(body string) File { return Program("entry", []byte("#!/bin/sh\n"+body)) }

	musl := w.need(rig.Installed("musl", "usr/lib/x86_64-linux-musl"))
	muslLoader := Program("lib/ld-musl-x86_64.so.1", w.installed("musl", "lib/x86_64-linux-musl/libc.so"))
	muslApp := program(
		"-nostdlib",
		musl+"/Scrt1.o",
		"-L"+w.need(rig.Installed("musl", "lib/x86_64-linux-musl")),
		"-l:libc.so",
		"-Wl,--dynamic-linker=/"+muslLoader.Name,
	)
	onMusl := func(files ...File) Image { return starting("/app", Layer(muslLoader, muslApp), files...) }

	const sysroot = "x86_64-conda-linux-gnu/sysroot/lib64/"
	oldGlibc := Layer(
		Program("lib64/ld-linux-x86-64.so.2", w.installed("old-glibc", sysroot, "ld-linux-x86-64.so.2")),
		Data("lib64/libc.so.6", w.installed("old-glibc", sysroot, "libc.so.6")))
	withRPath := program("-Wl,-rpath,$ORIGIN/../opt,--disable-new-dtags")
	withRPath.Name = "srv/app"
	return map[string]start{
		"all libraries":        {"", starting("/app", base, app, current, inLib)},
		"no library":           {"library-missing", starting("/app", base, app)},
		"no library's library": {"library-missing", starting("/app", base, app, current, inOpt)},
		"a foreign library":    {"foreign-file library-missing", starting("/app", base, app, current, foreign)},
		"a foreign library first": {
			"foreign-file", starting("/app", base, app, current, foreign, Data("usr/lib/libdeep.so", deep)),
		},
		"an old library": {"library-too-old", starting("/app", base, app, old, inLib)},
		"an old glibc": {
			"library-too-old", starting("/dash", oldGlibc, Program("dash", w.debian("amd64").Read("bin/dash"))),
		},
		"RPATH behind a link": {
			"", starting("/a/b/link", base, withRPath, Symlink("a/b/link", "/srv/app"), current, inOpt),
		},
		"RUNPATH is not inherited": {
			"library-missing", starting("/app", base, program("-Wl,-rpath,/opt,--enable-new-dtags"), current, inOpt),
		},
		"a path in the config": {"", with(starting("/app", base, app, current, inOpt), func(i *Image) {
			i.Env = []string{"LD_LIBRARY_PATH=/opt"}
		})},
		"a path in a script": {
			"", starting("/entry", base, app, current, inOpt, entry("LD_LIBRARY_PATH=/opt exec /app")),
		},
		"a computed path": {
			"", starting("/entry", base, app, current, inOpt, entry("export LD_LIBRARY_PATH=$(ls -d /opt); exec /app")),
		},
		"a library that a script copies": {
			"", starting("/entry", base, app, current, inOpt, entry("cp /opt/libdeep.so /lib; exec /app")),
		},
		"a library behind a script": {
			"library-missing", starting("/entry /app", base, app, current, entry(`exec "$@"`)),
		},
		"a library behind a computed name": {
			"library-missing", starting("/entry", base, app, entry(`for n in A B; do export "$n"=1; done; exec /app`)),
		},
		"a library of what may start":   {"library-missing", starting("/entry", base, app, entry(`/app || true`))},
		"a program that nothing starts": {"", starting("true", base, Program("bin/unused", app.Data))},
		"musl":                          {"", onMusl(current, inLib)},
		"musl ignores versions":         {"", onMusl(old, inLib)},
		"musl lacks a library":          {"library-missing", onMusl(current, inOpt)},
		"musl's path file": {
			"", onMusl(current, inOpt, Data("etc/ld-musl-x86_64.path", []byte("/lib\n/opt\n"))),
		},
	}
}

func (w *world) scriptStarts(base Blob) map[string]start {
	// It is dynamic, so that it fails even on a machine that emulates arm64.
	foreign := Program("srv/worker", w.debian("arm64").Read("bin/dash"))
	starts := map[string]start{}
	for body, codes := range map[string]string{
		`exec /srv/worker`: "mixed-binaries",
		`set -e; cd "$(dirname "$0")"; srv/worker; true`:          "mixed-binaries",
		`. /etc/app.env; PATH=$DIR:$PATH; worker || exit 1; true`: "mixed-binaries",
		`/srv/worker; true`:                               "foreign-file",
		`set -e; /srv/worker || true; echo /srv/worker`:   "foreign-file",
		`if /srv/worker; then exec /srv/worker; fi`:       "foreign-file",
		`case $(uname -m) in aarch64) /srv/worker;; esac`: "foreign-file",
		`[ -d /tmp ] && exit 0; exec /srv/worker`:         "foreign-file",
	} {
		// The script lies in another layer than the files that it uses.
		image := starting("/entry", base, foreign, Data("etc/app.env", []byte("DIR=/srv\n")))
		image.Layers = append(image.Layers, Layer(Program("entry", []byte("#!/bin/sh\n"+body))))
		starts[body] = start{codes, image}
	}
	return starts
}

// preparedStarts has scripts that put in place what they start, and faults of a script's text or of the config.
func (w *world) preparedStarts(base Blob) map[string]start {
	tini := Program("tini", w.debian("amd64").Read("usr/bin/tini-static"))
	tool := Program("tool", []byte("#!/bin/env othersh\ntrue\n"))
	dash := Program("dash", w.debian("amd64").Read("bin/dash"))
	tools := []File{tini, tool, dash, Symlink("bin/ln", "busybox"), Symlink("bin/chmod", "busybox")}
	starts := map[string]start{
		"a working folder that is a file": {
			"not-executable", with(starting("true", base, tool), func(i *Image) { i.WorkingDir = "/tool" }),
		},
	}
	for body, codes := range map[string]string{
		`ln -s /dash /bin/othersh; exec /tool`: "",
		`exec /tool`:                           "loader-missing",
		`echo '#!/bin/sh' >/go; chmod +x /go; exec /tini -s -- /go`: "",
		"exec true\r\n":                    "not-executable",
		"if true; then\r\ntrue\r\nfi\r\n":  "not-executable",
		"# a comment\r\nexec true now\r\n": "",
	} {
		starts[body] = start{codes, starting("/entry", base, append(tools, Program("entry", []byte("#!/bin/sh\n"+body)))...)}
	}
	return starts
}

func (w *world) moduleStarts(base Blob) map[string]start {
	services := w.need(rig.Installed("services-amd64"))
	python := Tree(filepath.Join(services, "usr/lib/python3.11/encodings"), "usr/lib/python3.11/encodings")
	for _, name := range strings.Fields("bin/python3.11 lib/python3.11/os.py lib/x86_64-linux-gnu/libm.so.6 " +
		"lib/x86_64-linux-gnu/libz.so.1 lib/x86_64-linux-gnu/libexpat.so.1") {
		python = append(python, Program("usr/"+name, w.installed("services-amd64", "usr", name)))
	}
	module := func(arch, machine string) File {
		name := "_json.cpython-311-" + machine + "-linux-gnu.so"
		return Data("site/"+name, w.installed("services-"+arch, "usr/lib/python3.11/lib-dynload", name))
	}
	own, foreign, interpreter := module("amd64", "x86_64"), module("arm64", "aarch64"), Layer(python...)
	image := func(command string, modules ...File) Image {
		image := starting(command, base, append(modules, Data("site/main.py", []byte("import _json\n")))...)
		image.Layers = append(image.Layers, interpreter)
		return image
	}
	return map[string]start{
		"a foreign wheel":        {"foreign-module", image("python3.11 -S /site/main.py", foreign)},
		"wheels for both":        {"", image("python3.11 -S /site/main.py", foreign, own)},
		"a wheel without Python": {"foreign-module", image("true", foreign)},
	}
}

func userStarts(base Blob) map[string]start {
	as := func(user string, mode int64, program []byte) Image {
		entry := Program("entry", program)
		entry.Mode = mode
		passwd, group := Data("etc/passwd", []byte("app:x:10:10::/:/\n")), Data("etc/group", []byte("app:x:10:\n"))
		return with(starting("/entry", base, entry, passwd, group), func(i *Image) { i.User = user })
	}
	script := []byte("#!/bin/sh\ntrue\n")
	return map[string]start{
		"a known user":                {"", as("app:app", 0o755, script)},
		"a number":                    {"", as("4711:4711", 0o755, script)},
		"an unknown user":             {"user-unknown", as("nobody", 0o755, script)},
		"an unknown group":            {"user-unknown", as("app:staff", 0o755, script)},
		"an unreadable script":        {"not-executable", as("app", 0o711, script)},
		"a program of root's":         {"needs-capabilities", as("app", 0o700, StandIn(amd64))},
		"a readable script of root's": {"needs-capabilities", as("app", 0o744, script)},
	}
}

func layerStarts() map[string]start {
	program := Program("app", StandIn(amd64))
	image := func(layer Blob, mediaType string, diffID digest.Digest) Image {
		layer.MediaType, layer.DiffID = cmp.Or(mediaType, layer.MediaType), cmp.Or(diffID, layer.DiffID)
		return Image{Entry: amd64, OCI: true, Entrypoint: []string{"/app"}, Layers: []Blob{layer}}
	}
	return map[string]start{
		"zstd":            {"", image(ZstdLayer(program), "", "")},
		"a wrong diff ID": {"diff-id-mismatch", image(Layer(program), "", digest.FromString("other"))},
		// Each has a file of its own, since containerd unpacks no layer whose diff ID it has seen.
		"gzip called tar": {
			"wrong-compression", image(Layer(program, Data("a", nil)), ocispec.MediaTypeImageLayer, ""),
		},
		"tar called gzip": {
			"wrong-compression", image(PlainLayer(program, Data("b", nil)), ocispec.MediaTypeImageLayerGzip, ""),
		},
	}
}

// TestVerdictsAgreeWithContainerd starts each image, and an image must fail exactly if audit gives it an error.
func TestVerdictsAgreeWithContainerd(t *testing.T) {
	w := newWorld(t)
	w.containerd()
	debian := w.debian("amd64")
	base := Layer(append(debian.Libc(), debian.Shell()...)...)
	starts := layerStarts()
	for _, more := range []map[string]start{
		w.libraryStarts(base), w.scriptStarts(base), w.preparedStarts(base), w.moduleStarts(base), userStarts(base),
	} {
		maps.Copy(starts, more)
	}
	ctr := w.need(rig.Program("ctr"))
	run := func(reference string) result {
		flags := []string{"--address", w.path("containerd.sock"), "--namespace", filepath.Base(w.dir)}
		r := w.try(ctr, append(flags, "images", "pull", "--plain-http", reference)...)
		if r.code != 0 {
			return r
		}
		id := digest.FromString(reference).Encoded()[:12]
		return w.try(ctr, append(flags, "run", "--rm", "--fifo-dir", w.path("run"), "--cgroup", "", reference, id)...)
	}

	names, lines := slices.Sorted(maps.Keys(starts)), []string{"images:"}
	for i, name := range names {
		w.up.Push(fmt.Sprint("app:", i), starts[name].image.Build())
		lines = append(lines, fmt.Sprint("- ${UP}/app:", i))
	}
	w.config(lines...)
	var failing int
	for i, image := range w.report(1, "audit", "--config", "images.yaml").Images {
		equal(w, names[i], codes(image), starts[names[i]].codes)
		ran := run(fmt.Sprint(w.up.Host, "/app:", i))
		if faulty := slices.ContainsFunc(image.Findings, finding.Finding.Counts); faulty != (ran.code != 0) {
			w.Errorf("%s: audit found %+v, and containerd gave %d:\n%s", names[i], image.Findings, ran.code, ran.stderr)
		}
		if ran.code != 0 {
			failing++
			w.Logf("%s: %s", names[i], strings.TrimSpace(ran.stderr))
		}
	}
	w.Logf("%d images, of which %d fail", len(names), failing)

	relabelled := fmt.Sprint("app:", slices.Index(names, "gzip called tar"))
	w.config("images: '${UP}/" + relabelled + "'")
	w.run(0, "publish")
	equal(w, "the relabelled image's exit code", run(w.mirror.Host+"/"+relabelled).code, 0)
}
