package shell

import (
	"strings"
	"testing"
)

// recorder notes each command that a script depends on. A "?" marks what is unknown, and "~" a Likely command.
type recorder struct {
	commands []string
	all      []Command
	unparsed []SyntaxError
}

const entry = "/opt/bin/entry"

var sourced = map[string]string{
	"/etc/vars.sh":  "APP=/from/vars\nstart() { exec \"$APP\"; }\n[ -n \"$DONE\" ] && return\n",
	"/etc/self.sh":  ". /etc/self.sh\n",
	"/etc/bad.sh":   "if then\n",
	"/etc/leave.sh": ":\nb || exit 0\n",
}

func (r *recorder) Run(c Command) {
	r.all = append(r.all, c)
	if c.Certainty == Possible {
		return
	}
	var words []string
	if path, set := c.Env["LD_LIBRARY_PATH"]; set {
		words = append(words, "LD="+shown(path))
	}
	if !c.Dir.is("/") {
		words = append(words, "in "+shown(c.Dir))
	}
	for _, arg := range c.Args {
		words = append(words, shown(arg))
	}
	r.commands = append(r.commands, map[Certainty]string{Likely: "~"}[c.Certainty]+strings.Join(words, " "))
}

func shown(w Word) string {
	if !w.Known {
		return "?"
	}
	return w.Text
}

func (*recorder) Write(Word) {}

func (*recorder) Match(reading string) []string {
	if reading == "/etc/v"+Star+".sh" || reading == Hole+"/vars.sh" {
		return []string{"/etc/vars.sh"}
	}
	return nil
}

func (r *recorder) Unparsed(e SyntaxError) { r.unparsed = append(r.unparsed, e) }

func (*recorder) Read(path string) (string, FileState) {
	if text, found := sourced[path]; found {
		return text, Readable
	}
	if path == "/volume/env" {
		return "", Unreadable
	}
	return "", Absent
}

func (*recorder) RealPath(path string) (string, bool) { return "/real" + path, true }

func record(text string, bash bool) (host recorder, _ error) {
	err := Follow(Script{File: entry, Text: Literal(text), Bash: bash, Command: Command{
		Args: Literals(entry, "server", "-v"), Env: map[string]Word{"SET": Literal("/set")},
		Dir: Literal("/"), Certainty: Certain,
	}}, &host, &Budget{})
	return host, err
}

func follow(text string, bash bool) (string, error) {
	host, err := record(text, bash)
	return strings.Join(host.commands, "; "), err
}

var scripts = [][2]string{
	// What must succeed.
	{`a; exec b 1; c`, "b 1"},
	{`a; b`, "b"},
	{`set -eu; a; set +e; b; c`, "a; c"},
	{`a || exit 1; b || { echo no >&2; exit 2; }; c || true; d || exit 0; e`, "a; b; ~e"},
	{`die() { echo "$1"; exit 1; }; a || die no; :`, "a"},
	{`a; exit $?`, "a"},
	{`cd /srv && a && exec ./b`, "in /srv a; in /srv ./b"},
	{`set -e; a && b; ! c; d & wait; e | f; (g); :`, "f; g"},
	{`set -eo pipefail; a | b; :`, "a; b"},
	{`set -e; x=$(a); export y=$(b); echo "$(c)"`, "a"},
	{`set -e; f() { a; b; }; if f; then :; fi; f; :`, "a; b"},
	{`set -e; trap recover ERR; a; exec b`, "~a; b"},
	{`(exec a); command b`, "b"},
	// What is only mentioned, tested for or chosen.
	{"# a\necho a; cat <<EOF >/dev/null\nexec a\nEOF\nf() { exec a; }; command -v a; :", ""},
	{`if [ -x /a ]; then exec /a; else exec /b; fi`, ""},
	{`case "$(uname -m)" in x86_64) A=/x;; *) A=/y;; esac; exec $A`, "?"},
	{`[ -x /a ] && exec /a`, ""},
	{`if [ -n "$MODE" ]; then exec a; fi; exec b`, "~b"},
	{`if [ "$1" = server ]; then exec a; fi; exec b`, "~a"},
	{`case $1 in worker) exec a;; esac; exec b`, "b"},
	{`if [ -z "$PASSWORD" ]; then exit 1; fi; exec a`, "a"},
	{`[ $# -eq 5 ] || exit 1; exec a`, "a"},
	{`set -e; for i in 1 2; do a; done; until b; do sleep 1; done; exec c`, "c"},
	{`while true; do a; done; exec b`, ""},
	{`while :; do a && break; done; exec b`, "b"},
	{`set -e; f() { a || return 0; b; }; f; exec c`, "~b; c"},
	{`$(which a); exec b`, "~b"},
	// Values.
	{`exec "$@"`, "server -v"},
	{`shift; exec a "$@" $UNSET "$*"`, "a -v -v"},
	{`if [ "${1#-}" != "$1" ]; then set -- a "$@"; fi; exec "$@"`, "server -v"},
	{`if [ "$1" = server -a "$(id -u)" = 0 ]; then exec gosu u "$0" "$@"; fi; exec "$@"`, "server -v"},
	{`A=/a; B="$A/b"; exec "${C:-$B}" ${SET}/x '$A' \$A ${0##*/} ${0%/*}`, "/a/b /set/x $A $A entry /opt/bin"},
	{`A="x  y"; exec a $A "$A"`, "a x y x  y"},
	{
		`exec "$(dirname "$0")/a" "$(cd "$(dirname "$0")/.." && pwd)" "$(readlink -f "$0")"`,
		"/opt/bin/a /opt /real/opt/bin/entry",
	},
	{`exec a /x/* ~/y "$HOME" $((1+1)) "$(b)"`, "a ? ? ? ? ?"},
	{`A=1; read A; B=1; while a; do B=$C; C=2; done; exec a "$A" "$B"`, "a ? ?"},
	{`A=1; f() { local A=2; B=$A; }; f; (A=3); exec a $A $B`, "a 1 2"},
	{`export LD_LIBRARY_PATH=/l${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; exec a`, "LD=/l a"},
	{`set -e; LD_LIBRARY_PATH=/l a; LD_LIBRARY_PATH=/m; exec b`, "LD=/l a; b"},
	{`if a; then export LD_LIBRARY_PATH=/l; fi; exec b`, "LD=? b"},
	{`cd "$(a)"; exec ./b`, "in ? ./b"},
	// Other code.
	{`. /etc/vars.sh; start`, "/from/vars"},
	{`[ -f /etc/none ] && . /etc/none; exec a`, "a"},
	{`. /etc/none; exec a`, "~a"},
	{`. /volume/env; exec a`, "~a"},
	{`eval "$(a)"; exec b`, "~b"},
	{`A=/a; export "$(b)"=1; exec $A`, "~/a"},
	{`A=/a; for n in B C; do export "$n"=1; done; exec $A "$B"`, "/a ?"},
	{`n=LD_LIBRARY_PATH; export "$n=/l"; exec a`, "LD=/l a"},
	{`A=1; declare -n R=A; R=2; exec a "$A"`, "a ?"},
	{`eval exec a`, "a"},
	{"exec a\n\x00(( archive", "a"},
}

func TestWhichCommandsAScriptDependsOn(t *testing.T) {
	for _, c := range scripts {
		if got, err := follow(c[0], false); got != c[1] || err != nil {
			t.Errorf("%s\n got %q, %v\nwant %q", c[0], got, err, c[1])
		}
	}
}

func TestBashAndPOSIXShellsDiffer(t *testing.T) {
	const script = `set -e; a &>/dev/null; [[ $1 == work* ]] && exec b; exec c`
	for bash, want := range map[bool]string{true: "a; c", false: "~c"} {
		if got, _ := follow(script, bash); got != want {
			t.Errorf("bash %t: got %q, want %q", bash, got, want)
		}
	}
}

const tooManySteps = `a() { :;:;:;:;:;:;:;:;:; }; b() { a;a;a;a;a;a;a;a;a; }; c() { b;b;b;b;b;b;b;b;b; }
	d() { c;c;c;c;c;c;c;c;c; }; e() { d;d;d;d;d;d;d;d;d; }; e;e;e;e;e;e;e;e;e`

func TestLimitsAreErrors(t *testing.T) {
	for script, want := range map[string]string{`X='eval "$X"'; eval "$X"`: "nested past the limit", tooManySteps: "steps"} {
		if got, err := follow(script, true); got != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v", script, got, err)
		}
	}
}

func FuzzFollow(f *testing.F) {
	for i, c := range scripts {
		f.Add(c[0], i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, script string, bash bool) {
		first, _ := follow(script, bash)
		if again, _ := follow(script, bash); again != first {
			t.Fatalf("first %q, and then %q", first, again)
		}
	})
}
