package diagnose_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// lame needs a library that no image has.
func lame(name string) File {
	return native(name, Dynamic{Interpreter: "/lib/ld.so", Needed: []string{"libgone.so"}})
}

func TestWhatMayStartAndCannotLoadIsAWarning(t *testing.T) {
	const warning = "~library-missing: /srv/bin/worker -> libgone.so: not found"
	for body, want := range map[string]string{
		`for n in A B; do export "$n"="$(ok)"; done; exec /srv/bin/worker`: warning[1:],
		`export "$(ok)"=1; exec /srv/bin/worker`:                           warning,
		"ok\neval \"$(ok)\"\nexec /srv/bin/worker":                         "~library-missing: unsure from line 3 of /entry",
		`. /mounted/env; exec /srv/bin/worker`:                             warning,
		`if [ "$MODE" = work ]; then /srv/bin/worker; fi; exec ok`:         warning,
		`never() { /srv/bin/worker; }; exec ok`:                            warning,
		`/srv/bin/worker & wait`:                                           warning,
		`exec "$(ok)/bin/worker"`:                                          warning,
		`exec /srv/bin/work"$(ok)"`:                                        warning,
		`cd "$(ok)"; exec ./worker`:                                        warning,
		`PATH=$(ok); exec worker`:                                          warning,
		`for f in /srv/*/*; do "$f"; done`:                                 warning,
		`exec ok --as nobody /srv/bin/worker`:                              warning,
		`exec env -u X /srv/bin/worker`:                                    warning,
		`exec $(ok) /srv/bin/worker`:                                       warning,
		`su app -c "cd /; /srv/bin/worker -v"; ok`:                         warning,
		`sh -c "/srv/bin/worker $(ok)"; ok`:                                warning,
		`exec sh -lc worker`:                                               warning,
		`sh "$(ok)/inner.sh"; ok`:                                          warning,
		`for f in /srv/*.sh; do . "$f"; done; ok`:                          warning,
		`ln -s /srv/bin/worker /bin/link; exec link`:                       warning,
		`cp -r "$(ok)" /srv; exec /srv/bin/worker`:                         warning,
		"sh <<END\n/srv/bin/worker\nEND":                                   warning[1:],
		"su app <<END\n/srv/bin/worker\nEND":                               warning,
		`exec ok --exec=/srv/bin/worker`:                                   warning,
		`ok && cp -r "$FROM" "$TO"; exec /srv/bin/worker`:                  warning[1:],
		`ok && exec /absent; exec /absent too`:                             "~entrypoint-missing",
		// A search path cannot bring what the image does not have anywhere.
		`export LD_LIBRARY_PATH="$(ok)"; exec /srv/bin/worker`: warning,
		`ldconfig; exec /srv/bin/worker`:                       warning,
		`dpkg --print-architecture; exec /srv/bin/worker`:      warning[1:],
		`ok install; npm install; exec /srv/bin/worker`:        warning,
		`ok >"$UNSET/"; exec /srv/bin/worker`:                  warning[1:],
		`ok && D=/run/; rm "/$D"; exec /srv/bin/worker`:        warning,
		// These really may bring it.
		`apt-get install -y "$EXTRA"; exec /srv/bin/worker`:              "",
		`cp /secrets/libgone.so /lib; exec /srv/bin/worker`:              "",
		`ls /srv/bin/worker; ok /srv/bin/worker; [ -x /srv/bin/worker ]`: "",
		`exec "$(ok)"`:                        "~unverified: what is started at line 2 of /entry cannot be known",
		`exec $COMMAND`:                       "~unverified",
		`$COMMAND`:                            "~unverified",
		`eval "$(ok)"`:                        "~unverified",
		`exec "/bin/$(ok)"`:                   "~unverified",
		`eval "$(ok)"; ok`:                    "",
		`ok && exec "$(ok)"; exec ok`:         "",
		`echo hello`:                          "",
		`/damaged || true; exec ok`:           "~not-executable: /damaged cannot be loaded",
		`/in-perl || true; exec ok`:           "~loader-missing: needs the interpreter /bin/perl",
		`/absent || true; /inner.sh; exec ok`: "",
	} {
		findings := judged(starts("/entry"), script("entry", body), lame("srv/bin/worker"), native("bin/su", Dynamic{}),
			Data("srv/inner.sh", []byte("/srv/bin/worker\n")), Program("in-perl", []byte("#!/bin/perl\n")),
			Program("damaged", TinyELF(arm64, "")[:30]))
		expect(t, body, findings, want)
	}
}

func TestAForeignProgramThatMayStart(t *testing.T) {
	const choice = `case $(ok) in x86_64) exec /srv/app-amd64;; aarch64) exec /srv/app-arm64;; esac`
	foreign, own := native("srv/app-amd64", Dynamic{Platform: amd64}), native("srv/app-arm64", Dynamic{})
	expect(t, "both builds", judged(starts("/entry"), script("entry", choice), foreign, own), "")
	expect(t, "one build", judged(starts("/entry"), script("entry", choice), foreign), "~foreign-file: /entry -> /srv/app-amd64")
	emulated := script("entry", `ok && exec /srv/foreign; exec qemu-x86_64 /srv/foreign`)
	expect(t, "an emulator", judged(starts("/entry"), emulated, native("bin/qemu-x86_64", Dynamic{})), "")
}

func TestWhatAScriptPutsInPlaceIsNotMissed(t *testing.T) {
	files := []File{
		native("bin/tini", Dynamic{}), Program("tool", []byte("#!/bin/env python\n")),
		Program("direct", []byte("#!/bin/python\n")),
	}
	for body, want := range map[string]string{
		`exec /tool`: "loader-missing",
		`ln -s /bin/python3 /bin/python; exec /tool`:                           "",
		`ln -s python3 /bin/python; exec /tool`:                                "",
		`ln -s /bin/python3 /bin/python; exec tini -- /direct`:                 "",
		`exec tini -- /run/launch`:                                             "~entrypoint-missing",
		`echo ok >/run/launch; chmod +x /run/launch; exec tini -- /run/launch`: "",
	} {
		expect(t, body, judged(starts("/entry"), append(files, script("entry", body))...), want)
	}
}

func TestServicesOfASupervisorMayStart(t *testing.T) {
	const include = "[supervisord]\n[include]\nfiles = conf.d/*.conf\n"
	text := func(name, content string) File { return Program(name, []byte(content)) }
	for _, c := range []struct {
		command string
		files   []File
	}{
		{"s6-svscan /my/services", []File{script("my/services/web/run", "exec /srv/worker")}},
		{"s6-svscan", []File{text("etc/services.d/web/run", "#!/bin/execlineb -P\ns6-setuidgid app\n/srv/worker -v\n")}},
		{"runsvdir -P /etc/service", []File{script("etc/sv/web/run", "exec /srv/worker"), Symlink("etc/service/web", "../sv/web")}},
		{"/init", []File{
			script("init", "exec s6-overlay-suexec stage0"),
			text("etc/s6-overlay/s6-rc.d/web/run", "#!/bin/with-contenv sh\ncd /srv\nexec ./worker\n"),
		}},
		{"/init", []File{text("init", "#!/bin/execlineb\nok\n"), Data("etc/s6-overlay/s6-rc.d/web/up", []byte("/srv/worker\n"))}},
		{"supervisord -n", []File{
			Data("etc/supervisor/supervisord.conf", []byte(include)),
			Data("etc/supervisor/conf.d/web.conf", []byte("[program:web]\ncommand=/srv/worker -p %(process_num)d ; why\n")),
		}},
		{"supervisord -c /my.ini", []File{Data("my.ini", []byte("[program:web]\r\ncommand = sh -c '%(ENV_ROOT)s/worker'\r\n"))}},
		{"run-parts /hooks", []File{script("hooks/10-work", "/srv/worker")}},
	} {
		files := append(slices.Clip(c.files), lame("srv/worker"), text("bin/supervisord", "#!/bin/python3\n"),
			text("bin/with-contenv", "#!/bin/execlineb\n"))
		for program := range strings.FieldsSeq("s6-svscan s6-overlay-suexec execlineb runsvdir run-parts") {
			files = append(files, native("bin/"+program, Dynamic{}))
		}
		process := image.Process{Entrypoint: strings.Fields(c.command), Env: []string{"ROOT=/srv"}}
		expect(t, c.command, judged(process, files...), "~library-missing: /srv/worker -> libgone.so")
		expect(t, c.command+", not started", judged(starts("ok"), files...), "")
	}
}

func TestWindowsLineEndings(t *testing.T) {
	for body, want := range map[string]string{
		"exec ok\r":                    `not-executable: /entry has Windows line endings, so the command "ok\r" at line 2`,
		"ok\r":                         "not-executable",
		"exec \"$@\"\r":                "not-executable",
		"if ok; then\r\nok\r\nfi\r":    "not-executable: its shell cannot parse it",
		"set -e\n\r\nexec ok":          "not-executable",
		"# a comment\r\nok\r\nexec ok": "",
		"exec ok --flag\r":             "",
		"tr -d '\r' </a >/b; exec ok":  "",
	} {
		expect(t, fmt.Sprintf("%q", body), judged(starts("/entry", "ok"), script("entry", body)), want)
	}
}

func TestASourcedFileIsBlamedForItsOwnSyntax(t *testing.T) {
	findings := judged(starts("/entry"), script("entry", ". /lib.sh; exec ok"), Data("lib.sh", []byte("if then\n")))
	expect(t, "sourced", findings, "~unverified: what /lib.sh starts was not checked")
}

func TestAWorkingDirThatIsAFile(t *testing.T) {
	for dir, want := range map[string]string{
		"/app": "not-executable: /app is not a folder", "/app/data": "not-executable: /app is not a folder",
		"/srv": "", "/not/there": "",
	} {
		expect(t, dir, judged(image.Process{Cmd: []string{"ok"}, WorkingDir: dir}), want)
	}
}

func TestFileCapabilities(t *testing.T) {
	const bindService, ipcLock = 1 << 10, 1 << 14
	for _, c := range []struct {
		body string
		set  uint64
		want string
	}{
		{"exec /server", bindService, "~file-capability: CAP_NET_BIND_SERVICE, so it cannot be executed in a container that drops"},
		{"ok && exec /server", bindService | ipcLock, "~file-capability: not granted CAP_IPC_LOCK, as by default"},
		{"setcap -r /server; exec /server", ipcLock, ""},
		{"/server || true; exec ok", ipcLock, ""},
		{"exec /server", 0, ""},
	} {
		server := native("server", Dynamic{}).WithCapabilities(c.set)
		expect(t, c.body, judged(starts("/entry"), script("entry", c.body), server), c.want)
	}
}

func TestModulesForAnotherCLibraryOrRuntime(t *testing.T) {
	module := func(name, platform, libc string) File {
		return native(name, Dynamic{Platform: platform, Needed: []string{libc}})
	}
	const grpc, sqlite = "srv/node_modules/grpc/", "/native/libe_sqlite3.so"
	const glibc, musl = "libc.so.6", "libc.musl-aarch64.so.1"
	alpine := Program("lib/ld.so", MuslLoader(arm64))
	for _, c := range []struct {
		command, want string
		files         []File
	}{
		{"node", "foreign-module: for musl, and has no counterpart for the image's glibc", []File{module(grpc+"a.node", arm64, musl)}},
		{"node", "foreign-module: for glibc", []File{alpine, module(grpc+"a.node", arm64, glibc)}},
		{"node", "", []File{alpine, module(grpc+"a.node", arm64, glibc), native("lib/ld-linux-aarch64.so.1", Dynamic{})}},
		{"node", "", []File{module(grpc+"musl/a.node", arm64, musl), module(grpc+"glibc/a.node", arm64, glibc)}},
		{"ok", "~foreign-module", []File{module(grpc+"a.node", arm64, musl)}},
		{"dotnet /web/Web.dll", "foreign-module: starts .NET", []File{module("web/runtimes/linux-x64"+sqlite, amd64, glibc)}},
		{"/web/Web", "foreign-module: starts .NET", []File{module("web/libe_sqlite3.so", amd64, glibc)}},
		{"/web/Web", "foreign-module: for musl", []File{module("web/runtimes/linux-musl-arm64"+sqlite, arm64, musl)}},
		{"/web/Web", "foreign-module", []File{
			module("web/runtimes/linux-x64"+sqlite, amd64, glibc), module("web/runtimes/android-arm64"+sqlite, arm64, "libm.so"),
		}},
		{"/web/Web", "", []File{
			module("web/runtimes/linux-x64"+sqlite, amd64, glibc), module("web/runtimes/linux-arm64"+sqlite, arm64, glibc),
		}},
		{"dotnet --info", "", []File{module("web/runtimes/linux-x64"+sqlite, amd64, glibc)}},
	} {
		files := append(slices.Clip(c.files), native("bin/dotnet", Dynamic{}), native("web/Web", Dynamic{}), Data("web/Web.dll", nil),
			Data("web/Web.runtimeconfig.json", nil))
		expect(t, c.command+" "+c.files[0].Name, judged(starts(strings.Fields(c.command)...), files...), c.want)
	}
}
