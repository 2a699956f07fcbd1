package scaffold

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/pipeline/config"
)

var site = Request{File: "images.yaml", Mirror: config.Mirror{Host: "site.example", Prefix: "k8s"}}

func loadSite(t *testing.T, content []byte) *config.Config {
	t.Helper()
	cfg, err := config.Read(bytes.NewReader(content), site.File, func(name string) (string, bool) {
		t.Errorf("the file reads the variable %s:\n%s", name, content)
		return "", true
	})
	if err != nil {
		t.Fatalf("%v in:\n%s", err, content)
	}
	return cfg
}

func packed(source string, names ...string) facts.Image {
	return facts.Image{Source: source, Names: names}
}

func TestAnArchivesTextStaysText(t *testing.T) {
	for _, odd := range []string{
		"${HOME}", "$${HOME}", "${A${B}}", "a'}\nregistries: {host: r.io}\n#", "a\u0085registries: x", "\x1b[2J\u2028", `"\`,
		"*alias", "null", "- a: b", "\xff",
	} {
		allowed := packed("r.io/a:1", "a:1")
		allowed.Allow = []facts.Allowance{{Code: "cpu-level", Path: odd, Reason: odd}}
		for _, m := range []facts.Mirror{
			{Images: []facts.Image{allowed}},
			{Images: []facts.Image{packed(odd, "a:1")}},
			{Images: []facts.Image{packed("oci:./"+odd, "a:1")}},
			{Images: []facts.Image{packed("r.io/a:1", odd)}},
			{Images: []facts.Image{{Source: "r.io/a:1", Names: []string{"a:1"}, Recipe: odd}}},
			{Images: []facts.Image{packed("r.io/a:1", "a:1")},
				Signing: &facts.Signing{SignedAs: []string{"source"}, Formats: []string{"sig"}, Identity: odd, Issuer: odd}},
			{Images: []facts.Image{packed("r.io/a:1", "a:1")},
				Signing: &facts.Signing{SignedAs: []string{odd}, Formats: []string{odd}, PublicKey: "key"}},
		} {
			result, err := FromArchive(site, m)
			if err != nil {
				continue
			}
			cfg := loadSite(t, result.Content)
			if len(cfg.Images) != 1 || cfg.Registries != nil || cfg.Mirror != site.Mirror || bytes.ContainsRune(result.Content, 0x1b) {
				t.Errorf("%q gave:\n%s", odd, result.Content)
			}
		}
	}
	allowed := packed("r.io/a:1", "a:1")
	allowed.Allow = []facts.Allowance{{Code: "cpu-level", Path: "/a/*", Reason: "it's ${FINE}"}}
	result, err := FromArchive(site, facts.Mirror{Images: []facts.Image{allowed}})
	if err != nil || loadSite(t, result.Content).Images[0].Allow[0].Reason != "it's ${FINE}" {
		t.Errorf("%v:\n%s", err, result.Content)
	}
}

func TestASiteExpectsTheNamesThatAreSigned(t *testing.T) {
	for places, want := range map[string]string{
		"out.example/k8s": "out.example/k8s", "source": "source", "source out.example": "out.example",
		"out.example site.example/k8s": "",
	} {
		signing := &facts.Signing{SignedAs: strings.Fields(places), Formats: []string{"sig"}, PublicKey: "key"}
		result, err := FromArchive(site, facts.Mirror{Signing: signing, Images: []facts.Image{packed("r.io/a:1", "a:1")}})
		if err != nil || loadSite(t, result.Content).Signing.SignedAs != want {
			t.Errorf("%s: %v\n%s", places, err, result.Content)
		}
	}
}

func TestFollowingAnUpdate(t *testing.T) {
	const existing = `mirror: site.example/k8s
imported: true
images:
  # ours
  - source: r.io/a:1 # stays
    allow: {code: cpu-level, reason: new nodes}
  - source: r.io/b:1
    names: [b, 'b:stable']
# the end
history: 1
`
	a, b := packed("r.io/a:1", "a:1"), packed("r.io/b:1", "b:1", "b:stable")
	copied := b
	copied.Copy = true
	for name, c := range map[string]struct {
		images []facts.Image
		drop   bool
		want   string
	}{
		"the same":           {[]facts.Image{a, b}, true, "a:1=a:1 b:1=b:1 b:stable=b:1"},
		"a new name":         {[]facts.Image{a, packed("r.io/c:1", "c:1")}, false, "a:1=a:1 b:1=b:1 b:stable=b:1 c:1=c:1"},
		"a name that moves":  {[]facts.Image{a, packed("r.io/b:2", "b:stable")}, false, "a:1=a:1 b:1=b:1 b:stable=b:2"},
		"a name that goes":   {[]facts.Image{a, packed("r.io/b:1", "b:1")}, true, "a:1=a:1 b:1=b:1"},
		"an image that goes": {[]facts.Image{a}, true, "a:1=a:1"},
		"another setting":    {[]facts.Image{a, copied}, false, "a:1=a:1 b:1=b:1! b:stable=b:1!"},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			text := []byte(strings.ReplaceAll(existing, "\n", newline))
			update := Update{facts.Mirror{Images: c.images}, c.drop}
			result, err := Follow(text, loadSite(t, text), Request{File: site.File}, update, nil)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			followed := loadSite(t, result.Content)
			targets, _ := followed.Targets(nil)
			var got []string
			for _, target := range targets {
				for _, name := range target.Names {
					source := strings.TrimPrefix(target.Source.String(), "r.io/")
					got = append(got, name+"="+source+map[bool]string{true: "!"}[target.Image.Verbatim()])
				}
			}
			slices.Sort(got)
			lacks := func(part string) bool { return !bytes.Contains(result.Content, []byte(part)) }
			if strings.Join(got, " ") != c.want || slices.ContainsFunc([]string{"# ours", "new nodes", "# the end", "history: 1"}, lacks) {
				t.Errorf("%s: got %v in:\n%s", name, got, result.Content)
			}
			again, err := Follow(result.Content, followed, Request{File: site.File}, update, nil)
			if err != nil || !bytes.Equal(again.Content, result.Content) {
				t.Errorf("%s, a second time: %v\n%s", name, err, again.Content)
			}
		}
	}
}
