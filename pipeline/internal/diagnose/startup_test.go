package diagnose_test

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/platforms"
)

const arm64, amd64 = "linux/arm64", "linux/amd64"

func native(name string, d Dynamic) File {
	d.Platform = cmp.Or(d.Platform, arm64)
	return Program(name, d.Bytes())
}

func script(name, body string) File { return Program(name, []byte("#!/bin/sh\n"+body+"\n")) }

func owned(file File, mode int64, uid, gid int) File {
	file.Mode, file.Uid, file.Gid = mode, uid, gid
	return file
}

// base is an arm64 system. Its /app needs a library that only /opt/lib has, and its /srv/foreign is for amd64.
var base = readLayer(bytes.NewReader(Tar(
	Program("lib/ld.so", GlibcLoader(arm64)), native("bin/sh", Dynamic{}), native("bin/env", Dynamic{}),
	native("bin/gosu", Dynamic{}), native("bin/python3", Dynamic{}), native("bin/node", Dynamic{}),
	native("bin/ruby", Dynamic{}), native("bin/ok", Dynamic{}), native("srv/foreign", Dynamic{Platform: amd64}),
	native("app", Dynamic{Interpreter: "/lib/ld.so", Needed: []string{"liba.so"}}),
	native("lib/liba.so", Dynamic{Needed: []string{"libb.so"}}), native("opt/lib/libb.so", Dynamic{}),
	Data("etc/passwd", []byte("root:x:0:0::/:/\napp:x:10:20::/:/\n")), Data("etc/group", []byte("staff:x:30:app\n")),
)))

func judged(process image.Process, files ...File) []finding.Finding {
	fs := scan.Merge([]*scan.Layer{base, readLayer(bytes.NewReader(Tar(files...)))})
	child := diagnose.Child{Evidence: diagnose.Gather(fs, process, "linux", "", false)}
	child.Config.Platform = Must(platforms.Parse(arm64))
	findings := diagnose.Decide(diagnose.Source{Children: []diagnose.Child{child}}, diagnose.Policy{}).Findings()
	// The base's foreign file is of no interest unless it may be started.
	return slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return f.Code == finding.ForeignFile && !strings.Contains(f.Message, " -> ")
	})
}

// expect compares the findings' codes, in which a warning starts with "~", and looks for a text in the first message.
func expect(t *testing.T, story string, findings []finding.Finding, want string) {
	t.Helper()
	var codes []string
	for _, f := range findings {
		codes = append(codes, map[finding.Severity]string{finding.Warning: "~"}[f.Severity]+string(f.Code))
	}
	wantCodes, text, _ := strings.Cut(want, ": ")
	if strings.Join(codes, " ") != wantCodes || text != "" && !strings.Contains(findings[0].Message, text) {
		t.Errorf("%s:\n got %+v\nwant %s", story, findings, want)
	}
}

func starts(command ...string) image.Process { return image.Process{Entrypoint: command} }

var entryScripts = map[string]string{
	`exec /app`: "library-missing: /entry -> /app -> liba.so -> libb.so: not found; searched /lib, /usr/lib",
	`export LD_LIBRARY_PATH=/opt/lib; exec /app`:    "",
	`exec env LD_LIBRARY_PATH=/opt/lib /app`:        "",
	`export LD_LIBRARY_PATH="$(ok)"; exec /app`:     "",
	`ldconfig /opt/lib; exec /app`:                  "",
	`ln -s /opt/lib/libb.so /lib/; exec /app`:       "",
	`mkdir /data; chown "$(ok)" /data; exec /app`:   "library-missing",
	`tar -xf /bundle.tar; exec /app`:                "~library-missing",
	`[ -n "$DEBUG" ] && exec sh; exec /app`:         "~library-missing",
	`/app || true; /srv/foreign; exec ok`:           "~library-missing ~foreign-file",
	`exec /srv/foreign`:                             "wrong-binary: /entry -> /srv/foreign is built for linux/amd64",
	`set -e; PATH=/srv:$PATH; foreign; exec ok`:     "mixed-binaries: /entry -> /srv/foreign",
	`cd /srv; exec gosu app sh -c 'exec ./foreign'`: "wrong-binary",
	`cp /bin/ok /srv/foreign; exec /srv/foreign`:    "",
	`exec /inner`:                  "wrong-binary: /entry -> /inner -> /srv/foreign",
	`exec /bare`:                   "wrong-binary: /entry -> /bare -> /srv/foreign",
	`/inner; exec ok`:              "~foreign-file: /entry -> /inner -> /srv/foreign",
	`. /lib.sh; run`:               "wrong-binary",
	`exec /absent`:                 "~entrypoint-missing: /entry -> /absent",
	`exec /lib.sh`:                 "not-executable",
	`chmod +x /plain; exec /plain`: "",
	`chmod +x /srv/foreign; chown -R app /srv; exec /srv/foreign`: "wrong-binary",
	`cp /srv/foreign /lib.sh /lib; exec /app`:                     "library-missing",
	`cp -r /opt/lib/. /lib; exec /app`:                            "",
	`exec /entry`:                                                 "",
	`if then`:                                                     "~unverified: cannot be parsed",
	strings.Repeat("#", scan.MaxScriptBytes):                      "~unverified: past the limits",
}

func TestWhatAnEntryScriptStarts(t *testing.T) {
	for body, want := range entryScripts {
		findings := judged(starts("/entry"), script("entry", body), script("inner", "/srv/foreign"),
			Data("plain", TinyELF(arm64, "")),
			Program("bare", []byte("/srv/foreign\n")), Data("lib.sh", []byte("run() { /srv/foreign; }\n")))
		expect(t, body[:min(len(body), 60)], findings, want)
	}
}

func TestTheConfigsCommand(t *testing.T) {
	inVolume := image.Process{Cmd: []string{"/app"}, Volumes: map[string]struct{}{"/usr/lib/": {}}}
	probed := starts("ok")
	probed.Healthcheck.Test = []string{"CMD-SHELL", "/app || exit 1"}
	chain := []File{Symlink("0", "bin/ok")}
	for i := range 40 {
		chain = append(chain, Symlink(fmt.Sprint(i+1), fmt.Sprint(i)))
	}
	for _, c := range []struct {
		process image.Process
		want    string
		files   []File
	}{
		{starts("/app"), "library-missing", nil},
		{starts("ok"), "", nil},
		{starts("ok", "/app"), "~library-missing", nil},
		{starts("/entry", "/app"), "", []File{script("entry", `. "$(ok)"; exec "$@"`)}},
		{image.Process{Cmd: []string{"/app"}, Env: []string{"LD_LIBRARY_PATH=/opt/lib"}}, "", nil},
		{starts("/entry", "/app"), "", []File{script("entry", `ldconfig /opt/lib; exec "$@"`)}},
		{starts("/entry"), "mixed-binaries", []File{Program("entry", []byte("#!/bin/env /srv/foreign\n"))}},
		{inVolume, "", nil},
		{probed, "library-missing", nil},
		{starts("sh", "-c", "echo /srv/foreign; exec ok"), "", nil},
		{starts("sh", "-ec", "/srv/foreign; exec ok"), "mixed-binaries", nil},
		{starts("ok", "sh", "-c", "/srv/foreign"), "wrong-binary", nil},
		{
			starts("/app"), "library-missing: /lib/libb.so is built for linux/amd64",
			[]File{native("lib/libb.so", Dynamic{Platform: amd64})},
		},
		{starts("/app"), "~unverified: neither glibc's nor musl's", []File{native("lib/ld.so", Dynamic{})}},
		{
			starts("/app"), "~page-size: /app -> liba.so is aligned for pages of 4 kB",
			[]File{native("lib/liba.so", Dynamic{Align: 4096})},
		},
		{starts("/39"), "", chain},
		{starts("/40"), "limit-exceeded: symbolic links in one path is over the limit of 40", chain},
	} {
		expect(t, fmt.Sprint(c.process), judged(c.process, c.files...), c.want)
	}
}

func TestUsersAndPermissions(t *testing.T) {
	entry, program := script("home/entry", "exec ok"), native("home/entry", Dynamic{})
	withACL := owned(entry, 0o700, 0, 0)
	withACL.PAXRecords = map[string]string{"SCHILY.xattr.system.posix_acl_access": "x"}
	closed := File{Header: tar.Header{Name: "home", Typeflag: tar.TypeDir, Mode: 0o700}}
	for _, c := range []struct {
		user, want string
		files      []File
	}{
		{"app:staff", "", []File{entry}},
		{"4711:4711", "", []File{entry}},
		{"nobody", `user-unknown: /etc/passwd has no user "nobody"`, []File{entry}},
		{"10:wheel", `user-unknown: /etc/group has no group "wheel"`, []File{entry}},
		{"app", "user-unknown: the image has no /etc/passwd", []File{entry, Data("etc/.wh.passwd", nil)}},
		{"app", "~unverified", []File{entry, Data("etc/passwd", make([]byte, scan.MaxSystemFileBytes+1))}},
		{"", "", []File{owned(entry, 0o100, 5, 5)}},
		{"app", "", []File{owned(entry, 0o700, 10, 0)}},
		{"app", "", []File{owned(entry, 0o750, 0, 30)}},
		{"10", "", []File{owned(entry, 0o750, 0, 20)}},
		{"app", "", []File{withACL}},
		{"app", "not-executable: may not be read by the user app", []File{owned(entry, 0o711, 0, 0)}},
		{"app", "~needs-capabilities", []File{owned(entry, 0o744, 0, 0)}},
		{"app", "~needs-capabilities not-executable: /home has mode 0700", []File{closed, entry}},
		{"app", "~needs-capabilities", []File{owned(program, 0o700, 0, 0)}},
		{"app", "not-executable: may not be executed", []File{entry, owned(native("bin/ok", Dynamic{}), 0o700, 0, 0)}},
	} {
		process := image.Process{Entrypoint: []string{"/home/entry"}, User: c.user}
		expect(t, c.user+" "+c.want, judged(process, c.files...), c.want)
	}
}

func TestNativeModules(t *testing.T) {
	const site, modules = "venv/lib/python3.12/site-packages/", "srv/node_modules/"
	const wheel = site + "np/_core.cpython-312-x86_64-linux-gnu.so"
	for _, c := range []struct{ starts, foreign, own, want string }{
		{"python3", wheel, "", "foreign-module: the image starts Python"},
		{"/tool", wheel, "", "foreign-module"},
		{"node", wheel, "", "~foreign-module"},
		{"/reinstall", wheel, "", "~foreign-module"},
		{"python3", wheel, site + "np/_core.cpython-312-aarch64-linux-gnu.so", ""},
		{"python3", wheel, site + "np/_other.cpython-312-aarch64-linux-gnu.so", "foreign-module"},
		{"python3", site + "crypto/_rust.abi3.so", "", "foreign-module"},
		{"python3", site + "debug/attach_linux_amd64.so", "", ""},
		{"python3", site + "np/tests/sample.abi3.so", "", ""},
		{"node", modules + "sqlite/build/Release/sqlite.node", "", "foreign-module"},
		{"node", modules + "@img/sharp-linux-x64/lib/a.node", "", "foreign-module"},
		{"node", modules + "@img/sharp-linux-x64/lib/a.node", modules + "@img/sharp-linuxmusl-arm64/lib/a.node", ""},
		{"node", modules + "onnx/bin/linux/x64/a.node", modules + "onnx/bin/linux/arm64/a.node", ""},
		{"node", modules + "fast/prebuilds/linux-x64/a.node", "", ""},
		{"ruby", "bundle/gems/pg-1.5.0/lib/pg_ext.so", "", "foreign-module"},
		{"ruby", "bundle/gems/ffi-1.0-x86_64-linux/lib/ffi.so", "bundle/gems/ffi-1.0-aarch64-linux/lib/ffi.so", ""},
	} {
		files := []File{
			Program("tool", []byte("#!/bin/env python3\n")), script("reinstall", "pip install np; exec python3"),
			native(c.foreign, Dynamic{Platform: amd64}), native(cmp.Or(c.own, "unused"), Dynamic{}),
		}
		expect(t, fmt.Sprint(c), judged(starts(c.starts), files...), c.want)
	}
}

func FuzzGather(f *testing.F) {
	for body := range entryScripts {
		f.Add(body[:min(len(body), 100)], "app:staff", "app:x:10:20::/:/\n")
	}
	f.Fuzz(func(t *testing.T, body, user, database string) {
		process := image.Process{Entrypoint: []string{"/entry", "sh", "-c", user}, User: user}
		files := []File{
			script("entry", body),
			Data("etc/passwd", []byte(database)),
			Data("etc/group", []byte(database)),
		}
		if first, again := judged(process, files...), judged(process, files...); !slices.Equal(first, again) {
			t.Fatalf("first %+v, and then %+v", first, again)
		}
	})
}

func readLayer(layer io.Reader) *scan.Layer {
	open := func() (scan.Download, error) { return scan.Download{Reader: layer}, nil }
	return Must(scan.Scanner{Memory: sched.ProcessBudget()}.Scan(context.Background(), open))
}
