package plan

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/platforms"
)

var (
	mirror   = config.Mirror{Host: "mirror.example"}
	upstream = config.Reference{Host: "up.example", Repository: "team/app", Tag: "1"}
	// nicknames make plans readable.
	nicknames = map[digest.Digest]string{}

	child, other = node("child"), node("other")
	index        = node("index", child)
)

func node(nickname string, children ...*image.Node) *image.Node {
	n := &image.Node{Kind: image.Image, Children: children}
	if len(children) > 0 {
		n.Kind = image.Index
	}
	n.Digest = digest.FromString(nickname)
	nicknames[n.Digest] = nickname
	return n
}

var hexDigits = regexp.MustCompile(`(sha256-)?[0-9a-f]{12,64}`)

// spell writes a plan out in its order, with nicknames for digests.
func spell(p Plan) string {
	var words []string
	for _, step := range p.Steps() {
		word := fmt.Sprint(step.Action, " ", nicknames[step.Digest])
		switch {
		case step.Action == SetTag:
			word += " as " + step.Tag
		case step.Action == Untag:
			word = "untag " + step.Tag + map[bool]string{true: " alone"}[step.Shared]
		case step.Action == Unsign:
			word += " for " + strings.Join(step.Identities, " ")
		case step.RootByTag:
			word += " but its root"
		}
		for _, a := range step.Attach {
			word += fmt.Sprintf(" [%s: %s%s%s]", nicknames[a.Subject.Digest], strings.Join(a.Identities, " "),
				strings.Repeat(" +repair", len(a.Repairs)), strings.Repeat(" +carried", len(a.Carry)))
		}
		words = append(words, strings.ReplaceAll(word, "mirror.example/", ""))
	}
	for _, release := range p.Released {
		if len(p.Drop) == 0 && !release.Gone {
			words = append(words, fmt.Sprintf("release %s (%s)", nicknames[release.Digest], release.Reason))
		}
	}
	for _, h := range p.Unavailable {
		words = append(words, "lack "+nicknames[h.Digest])
	}
	users := map[User]string{
		KeepList: "keep list", Config: "config", AnotherName: "another name", Owner: "owner",
		LastCopy: "last copy", LastTag: "last tag",
	}
	for _, left := range p.Left {
		words = append(words, fmt.Sprintf("leave %s (%s)", left.Tag, users[left.For]))
	}
	return hexDigits.ReplaceAllStringFunc(strings.Join(words, ", "), func(hex string) string {
		for d, nickname := range nicknames {
			if strings.HasPrefix(d.Encoded(), strings.TrimPrefix(hex, "sha256-")) {
				return strings.ToUpper(nickname)
			}
		}
		return hex
	})
}

// tag holds a node now, or nothing.
func tag(name string, current *image.Node) resolve.Tag {
	t := resolve.Tag{Name: name, Mirror: mirror, Ref: mirror.At(name), Overwrite: true}
	if current != nil {
		t.Current = current.Digest
	}
	return t
}

func fixed(t resolve.Tag) resolve.Tag {
	t.Overwrite = false
	return t
}

func locked(t resolve.Tag, n *image.Node, history ...*image.Node) resolve.Tag {
	t.Locked = lock.Entry{Digest: n.Digest}
	for _, earlier := range history {
		t.Locked.History = append(t.Locked.History, lock.Entry{Digest: earlier.Digest})
	}
	return t
}

func withTags(tags ...resolve.Tag) resolve.Image {
	return resolve.Image{Target: config.Target{Image: &config.Image{}, Source: upstream}, Tags: tags}
}

func TestIdentities(t *testing.T) {
	inFolder := tag("alias:1", nil)
	inFolder.Mirror = config.Mirror{Layout: "/mirror"}
	for want, got := range map[string][]string{
		"":                     Identities(nil, upstream, []resolve.Tag{tag("app:1", nil)}),
		"mirror.example/app:1": Identities(&config.Signing{}, upstream, []resolve.Tag{tag("app:1", nil)}),
		"cdn.example/k8s/app:1 mirror.example/app:1 up.example/team/app:1": Identities(
			&config.Signing{Identities: []string{"source", "cdn.example/k8s"}}, upstream, []resolve.Tag{tag("app:1", nil)}),
		"localhost/alias:1 up.example/team/app:1": Identities(&config.Signing{}, upstream, []resolve.Tag{inFolder}),
	} {
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMatchesLock(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*resolve.Image)
		same   bool
		note   string
	}{
		"all as locked":     {func(*resolve.Image) {}, true, ""},
		"no entry":          {func(i *resolve.Image) { i.Tags[0].Locked = lock.Entry{} }, false, ""},
		"newer rules":       {func(i *resolve.Image) { i.Entry.Rules++ }, false, ""},
		"the tag is gone":   {func(i *resolve.Image) { i.Tags[0].Current = "" }, false, ""},
		"the source moved":  {func(i *resolve.Image) { i.Entry.SourceDigest = other.Digest }, false, "source has moved"},
		"other settings":    {func(i *resolve.Image) { i.Entry.Settings = other.Digest }, false, "settings have changed"},
		"the tag was moved": {func(i *resolve.Image) { i.Tags[0].Current = other.Digest }, false, "the lock says"},
	} {
		resolved := withTags(locked(tag("app:1", index), index))
		test.change(&resolved)
		same, notes := MatchesLock(resolved)
		if same != test.same || (len(notes) == 0) != (test.note == "") ||
			!strings.Contains(fmt.Sprint(notes), test.note) {
			t.Errorf("%s: got %v and %q", name, same, notes)
		}
	}
}

func TestEarlyUploadsHoldBackWhatARightMirrorMayLack(t *testing.T) {
	arm64 := platforms.Platform{OS: "linux", Architecture: "arm64"}
	only := config.Platforms{Required: []platforms.Platform{{OS: "linux", Architecture: "amd64"}}}
	for name, test := range map[string]struct {
		policy          diagnose.Policy
		tag             resolve.Tag
		layers, configs int
	}{
		"a new tag":              {diagnose.Policy{}, tag("app:1", nil), 1, 1},
		"may be relabelled":      {diagnose.Policy{}, tag("app:1", other), 1, 0},
		"may be rebuilt":         {diagnose.Policy{CanRebuild: true, Strategy: config.Auto}, tag("app:1", other), 0, 0},
		"may be left out":        {diagnose.Policy{Platforms: config.Platforms{Others: true}}, tag("app:1", other), 0, 0},
		"is not wanted":          {diagnose.Policy{Platforms: only}, tag("app:1", nil), 0, 0},
		"is rebuilt in any case": {diagnose.Policy{Strategy: config.Rebuild}, tag("app:1", nil), 0, 0},
		"the tag may not move":   {diagnose.Policy{}, fixed(tag("app:1", other)), 0, 0},
	} {
		layers, configs := EarlyUploads(child.WithPlatform(arm64), test.policy, []resolve.Tag{test.tag})
		if len(layers) != test.layers || len(configs) != test.configs {
			t.Errorf("%s: layers go to %v, and configs to %v", name, layers, configs)
		}
	}
}

func TestCarryDropsTheAttachmentsOfDigestsThatChanged(t *testing.T) {
	carried, notes := Carry(attach.BySubject{child.Digest: {{}}, other.Digest: {{}}}, []*image.Node{child, index})
	if len(carried) != 1 || carried[child.Digest] == nil || len(notes) != 0 {
		t.Errorf("got %v and %q", carried, notes)
	}
}
