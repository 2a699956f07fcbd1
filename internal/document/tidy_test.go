package document

import (
	"strings"
	"testing"
)

// spell writes a tree in flow style.
func spell(n *Node) string {
	var parts []string
	for _, item := range n.Items {
		parts = append(parts, spell(item))
	}
	for _, pair := range n.Pairs {
		parts = append(parts, spell(pair.Key)+"="+spell(pair.Value))
	}
	if n.Kind == Sequence || n.Kind == Mapping {
		return "(" + strings.Join(parts, " ") + ")"
	}
	return n.Value
}

func checkReadAs(t *testing.T, file *File, want string) {
	t.Helper()
	root, err := file.Single(100)
	if err != nil {
		t.Errorf("%q: %v", file.content, err)
	} else if got := spell(root); got != want {
		t.Errorf("%q is read as %q, want %q", file.content, got, want)
	}
}

const klog = "W0102 15:04:05.000000   12 version.go:104] could not pull image: r.io/a:1\n"

func TestDebrisIsForgivenEvenWhereItIsValidYAML(t *testing.T) {
	const clean = "a:\n  b:\n  - c\n"
	for _, content := range []string{
		"```yaml\n" + clean + "```\n",
		klog + clean,
		klog + "---\n" + clean,
		"[preflight] Running checks\n" + clean,
		clean + "    [WARNING Swap] is on\n",
		"Warning: old: use new\n" + clean,
		"Warning: \"v1\" is old\n{\"a\": {\"b\": [\"c\"]}}",
		"WARNING this is old\n{\"a\": {\"b\": [\"c\"]}}",
		strings.ReplaceAll(clean, " ", "\u00a0"),
		"a:\n\u00a0\u00a0b: [c]\n",
		"a:\n  b:\u00a0[c]\n",
		"a:\n  b:\n  - c\u00a0# why\n",
		"a: {b: [\"c\u200b\"]}",
		"{\"a\":\u00a0{\"b\": [\"c\"]\u00a0}}",
		"\ufeff\ufeff" + clean + "\x00\x00",
		"# one\u2028two\n" + clean,
		"a:\n\t# why\n  b: [c]\n",
	} {
		checkReadAs(t, New([]byte(content)), "(a=(b=(c)))")
	}
}

func TestContentIsNeverTakenForDebris(t *testing.T) {
	for content, want := range map[string]string{
		"warning: {image: a}":              "(warning=(image=a))",
		"Warning: [a, b]":                  "(Warning=(a b))",
		"warning: &x a\nb: *x":             "(warning=a b=a)",
		"warning: |\n  a":                  "(warning=a\n)",
		"warning: \"a: b\"":                "(warning=a: b)",
		"warning rules: {image: a}":        "(warning rules=(image=a))",
		"images:\n  [team/app] # only one": "(images=(team/app))",
		"[team/app] # only one":            "(team/app)",
	} {
		for _, around := range []string{"", "```\n", klog} {
			checkReadAs(t, New([]byte(around+content+"\n")), want)
		}
	}
	for content, want := range map[string]string{
		"warning: use r.io/a:1":         "(warning=use r.io/a:1)",
		"a: |\n  [build] run r.io/a:1":  "(a=[build] run r.io/a:1\n)",
		"a: one\u00a0two":               "(a=one\u00a0two)",
		"a: |\n  ```sh\n  ls\n  ```\n#": "(a=```sh\nls\n```\n)",
	} {
		for _, around := range []string{"", "```\n"} {
			checkReadAs(t, New([]byte(around+content+"\n")), want)
		}
	}
	checkReadAs(t, New([]byte("a: Note:\u00a0b")), "(a=Note:\u00a0b)")
}

func TestDebrisElsewhereCostsNoContent(t *testing.T) {
	for content, want := range map[string]string{
		"warning image: r.io/a:1":           "warning image=r.io/a:1",
		"warning rules:\n  image: a":        "warning rules=(image=a)",
		"warning: some long\n  text":        "warning=some long text",
		"[init]: {image: a}":                "(init)=(image=a)",
		"args: |\n  [setup] --image=r.io/a": "args=[setup] --image=r.io/a\n",
	} {
		for before, read := range map[string]string{
			"x: echo [info] starting\n":           "x=echo [info] starting",
			"x: echo [WARNING] old\n":             "x=echo [WARNING] old",
			"x: prose that is\n  [optional] so\n": "x=prose that is [optional] so",
			"x: \"a\u200bb\"\n":                   "x=ab",
			"x: a\n    [WARNING Swap] is on\n":    "x=a",
			klog + "x: a\n":                       "x=a",
		} {
			checkReadAs(t, New([]byte(before+content+"\n")), "("+read+" "+want+")")
		}
	}
	const kubectl = "Warning: old: use new\n"
	checkReadAs(t, New([]byte(kubectl+"a: |\n  [setup] r.io/a\n")), "(a=[setup] r.io/a\n)")
	checkReadAs(t, New([]byte(kubectl+"warning high-load: {image: a}\n")), "(warning high-load=(image=a))")
	checkReadAs(t, New([]byte("  [preflight] Running checks\n  a: b\n")), "(a=b)")
	checkReadAs(t, New([]byte("E0102 15:04:05: {image: a}\n")), "(E0102 15:04:05=(image=a))")
}

func TestKeepValuesTidiesOnlyTheSyntax(t *testing.T) {
	file := New([]byte("```\na:\n\u00a0\u00a0b: \"1,\u00a02\u200b\"\n```"))
	file.KeepValues = true
	checkReadAs(t, file, "(a=(b=1,\u00a02\u200b))")
}

func TestMergeKeys(t *testing.T) {
	for content, want := range map[string]string{
		"{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}": "(a=0 b=1 c=2)",
		"{<<: , a: 0}":       "(a=0)",
		"{<<: text}":         "(<<=text)",
		"{<<: {a: 1, a: 2}}": "(a=1 a=2)",
	} {
		checkReadAs(t, New([]byte(content)), want)
	}
}
