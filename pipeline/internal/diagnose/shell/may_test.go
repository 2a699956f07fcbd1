package shell

import (
	"slices"
	"strings"
	"testing"
)

// mayStart lists each program that a script may start, by each of its readings. "?" and "*" show the marks.
func mayStart(script string) (programs []string) {
	host, _ := record(script, true)
	for _, command := range host.all {
		for _, args := range Alternatives(command.Args) {
			programs = append(programs, strings.NewReplacer(Hole, "?", Star, "*").Replace(args[0].Readings()[0]))
		}
	}
	return programs
}

func TestAProgramIsNamedHoweverItsNameIsPutTogether(t *testing.T) {
	for script, want := range map[string]string{
		`if a; then P=/x; else P=/y; fi; exec "$P"`:                        "/x /y",
		`case $(uname -m) in x86_64) A=x64;; *) A=arm;; esac; /opt/$A/app`: "/opt/x64/app /opt/arm/app",
		`exec "$(find-java)/bin/java"`:                                     "?/bin/java",
		`exec "/opt/app-$(uname -m)"`:                                      "/opt/app-?",
		`J=$(command -v java); exec $J -jar x`:                             "java",
		`J=$(readlink -f "$(which java)"); exec "$J"`:                      "java",
		`read J; exec "${J:-java}"`:                                        "java",
		`cmd=(app -v); cmd+=("$(a)"); exec "${cmd[@]}"`:                    "app",
		`a && set -- app "$@"; exec "$@"`:                                  "app server",
		`while [ $# -gt 0 ]; do a && break; shift; done; exec "$@"`:        "server",
		`a && AS="gosu u"; exec $AS app`:                                   "gosu app",
		`a && RUN="exec app"; $RUN`:                                        "app",
		`for p in one two; do "$p"; done`:                                  "one two",
		`for f in /etc/hooks/*.sh; do "$f"; done`:                          "/etc/hooks/*.sh",
		`O=$(a); eval exec "'app'" $O`:                                     "app",
		`O=$(a); eval "app \"$O` + strings.Repeat("x", 300) + `\""`:        "app",
		`pick() { a && echo one || echo two; }; exec "$(pick)"`:            "one two",
		`if a; then f() { one; }; else f() { two; }; fi; f`:                "one two",
		`[ "$1" = worker ] && exec work; exec "$@"`:                        "work server",
		`unused() { helper "$@"; }; exec app`:                              "helper app",
		`exec app; after`:                                                  "after",
		`trap 'cleanup --now' TERM; wait`:                                  "cleanup",
		"cat <<EOF\n$(inner)\nEOF":                                         "inner",
		`f() { "$TOOL" x; }; TOOL=/opt/tool`:                               "/opt/tool",
		`for f in /etc/v*.sh; do . "$f"; done`:                             "/from/vars",
		`. "$(a)/vars.sh"; start`:                                          "/from/vars",
		`[ "$1" = never ] && . /etc/vars.sh`:                               "/from/vars",
		`declare -A m=([a.b]=1 [c-d.e]=2); m[x.y]=3; app "${m[a.b]}"`:      "app",
		`f() { f; }; f; app`:                                               "app",
		`. /etc/self.sh; app`:                                              "app",
		tooManySteps + "; exec app":                                        "app",
	} {
		got := mayStart(script)
		for program := range strings.FieldsSeq(want) {
			if !slices.Contains(got, program) {
				t.Errorf("%s\n does not name %s among %q", script, program, got)
			}
		}
	}
}

func TestWhatIsOnlyMentionedIsNotNamed(t *testing.T) {
	const script = "# one\necho two; command -v three; [ -x four ]; X=five; cat <<'EOF'\n$(six)\nEOF"
	if got := mayStart(script); !slices.Equal(got, []string{"cat"}) {
		t.Errorf("got %q", got)
	}
}

func TestACommandSaysWhereItStoppedBeingCertain(t *testing.T) {
	for script, want := range map[string]Place{
		"a\nexec app":                              {},
		"a\nif b; then\nc\nexec app\nfi":           {entry, 2},
		"a\nb\neval \"$(c)\"\nd\nexec app":         {entry, 3},
		"a\nexport \"$(b)\"=1\nexec app":           {entry, 2},
		"a\nb\napp || true":                        {entry, 3},
		"a\n. /etc/leave.sh\nexec app":             {"/etc/leave.sh", 2},
		"a\nb\neval 'c\nd\ne || exit 0'\nexec app": {entry, 3},
	} {
		host, _ := record(script, true)
		at := slices.IndexFunc(host.all, func(c Command) bool { return c.Args[0].is("app") })
		if got := host.all[at].Unsure; got != want {
			t.Errorf("%q: got %v, want %v", script, got, want)
		}
	}
}

func TestOnlyAVariableOfUnknownNameOpensTheEnvironment(t *testing.T) {
	for script, want := range map[string]bool{
		`for n in A B; do export "$n"="$(a)"; done`: false,
		`f() { export "$1"=x; unset "$2"; }; f A B`: false,
		`(. /volume/env)`:    false,
		`export "$(a)"=x`:    true,
		`export $(cat .env)`: true,
		`. /volume/env`:      true,
		`eval "$(a)"`:        true,
	} {
		host, _ := record(script+"; exec app", true)
		if got := host.all[len(host.all)-1]; got.OpenEnv != want || !got.Args[0].is("app") {
			t.Errorf("%s: got %+v", script, got)
		}
	}
}

func TestASyntaxErrorIsToldOfItsOwnFile(t *testing.T) {
	for script, want := range map[string]SyntaxError{
		"a\nif then (":                        {File: entry, Certainty: Certain},
		"x=$((" + strings.Repeat("(", 20_000): {File: entry, Certainty: Certain},
		". /etc/bad.sh":                       {File: "/etc/bad.sh", Certainty: Certain},
		"a && . /etc/bad.sh; :":               {File: "/etc/bad.sh", Certainty: Possible},
		"if a; then\r\nb\r\nfi\r\n":           {File: entry, Certainty: Certain, LineEndings: true},
	} {
		host, err := record(script, true)
		if err != nil || len(host.unparsed) != 1 || host.unparsed[0].Cause == nil {
			t.Fatalf("%.40q: got %+v, %v", script, host.unparsed, err)
		}
		if want.Cause = host.unparsed[0].Cause; host.unparsed[0] != want {
			t.Errorf("%.40q: got %+v", script, host.unparsed[0])
		}
	}
}

func TestReadingsAreBounded(t *testing.T) {
	word := Either(Literals("a", "b", "c", strings.Repeat("d", 1000))...)
	for range 10 {
		word = concatenate(word, word)
	}
	readings := word.Readings()
	isLong := func(reading string) bool { return len(reading) > maxReadingBytes }
	if len(readings) > maxReadings || slices.ContainsFunc(readings, isLong) || !slices.Contains(readings, Hole) {
		t.Errorf("got %q", readings)
	}
}
