package plan

import (
	"encoding/json"
	"fmt"
	"slices"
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

func locked(t resolve.Tag, n *image.Node) resolve.Tag {
	t.Locked = lock.Entry{Digest: n.Digest}
	return t
}

func withTags(tags ...resolve.Tag) resolve.Image {
	return resolve.Image{Target: config.Target{Image: &config.Image{}, Source: upstream}, Tags: tags}
}

func inPlace(t resolve.Tag, source *image.Node) resolve.Image {
	resolved := withTags(t)
	resolved.Parts = []resolve.Part{{Digest: source.Digest, InPlace: t.Name}}
	return resolved
}

// steps spells a plan out in the order in which it is applied.
func steps(p Plan) (lines []string) {
	for _, repository := range p.Copy {
		lines = append(lines, "copy to "+repository.Repository)
	}
	for _, a := range p.Attach {
		line := fmt.Sprintf("sign %s as %s", nicknames[a.Subject.Digest], strings.Join(a.Identities, " "))
		line += strings.Repeat(" +repair", len(a.Repairs)) + strings.Repeat(" +carried", len(a.Carry))
		lines = append(lines, strings.ReplaceAll(line, "mirror.example/", ""))
	}
	for _, keep := range p.Keep {
		lines = append(lines, fmt.Sprintf("keep %s as %s", nicknames[keep.Digest], keep.As.Tag))
	}
	for _, t := range p.Tags {
		lines = append(lines, fmt.Sprintf("%s %s", t.Name, t.State))
	}
	return lines
}

func TestPublish(t *testing.T) {
	signing := &config.Signing{Key: "cosign.key"}
	for name, test := range map[string]struct {
		request  Request
		byDigest bool
		want     []string
	}{
		"a new tag": {
			Request{Image: withTags(tag("app:1", nil)), Root: index}, false,
			[]string{"copy to app", "app:1 created"},
		},
		"a tag that is right gets a copy, which restores what is gone": {
			Request{Image: withTags(tag("app:1", index)), Root: index}, true,
			[]string{"copy to app", "app:1 unchanged"},
		},
		"each repository gets one copy": {
			Request{Image: withTags(tag("a:1", other), tag("a:2", nil), tag("b:1", index)), Root: index}, true,
			[]string{"copy to a", "copy to b", "a:1 moved", "a:2 created", "b:1 unchanged"},
		},
		"a build is pending": {
			Request{Image: withTags(tag("app:1", other)), Signing: signing}, false,
			[]string{"copy to app", "app:1 moved"},
		},
		"children are signed first, for all names in the repository": {
			Request{
				Image: withTags(tag("app:2", nil), tag("app:1", index)), Root: index, Signing: signing,
				Repair: json.RawMessage("{}"),
			}, true,
			[]string{
				"copy to app", "sign child as app:1 app:2", "sign index as app:1 app:2 +repair",
				"app:2 created", "app:1 unchanged",
			},
		},
		"an unsigned mirror still carries attachments": {
			Request{Image: withTags(tag("app:1", nil)), Root: index, Carried: attach.BySubject{child.Digest: {{}}}}, true,
			[]string{"copy to app", "sign child as  +carried", "app:1 created"},
		},
		"a stranger's tag that may not move is not signed": {
			Request{Image: withTags(fixed(tag("app:1", other))), Root: index, Signing: signing}, false,
			[]string{"app:1 held"},
		},
		"our own stays signed": {
			Request{
				Image: withTags(fixed(tag("app:1", other))), Root: index, Signing: signing,
				Pinned: map[string]*image.Node{"app:1": other},
			}, true,
			[]string{"sign other as app:1", "app:1 held"},
		},
		"a repair in place keeps its original": {
			Request{Image: inPlace(tag("app:1", other), other), Root: index}, false,
			[]string{"copy to app", "keep other as 1-original", "app:1 moved"},
		},
		"and sets a stranger's digest aside": {
			Request{Image: inPlace(tag("app:1", other), child), Root: index}, false,
			[]string{"copy to app", "keep other as 1-original-" + other.Digest.Encoded()[:12], "app:1 moved"},
		},
		"but not its own earlier repair": {
			Request{Image: inPlace(locked(tag("app:1", other), other), child), Root: index}, false,
			[]string{"copy to app", "app:1 moved"},
		},
	} {
		p := Publish(test.request)
		if got := steps(p); !slices.Equal(got, test.want) || p.RootByDigest != test.byDigest {
			t.Errorf("%s: got %q and %v, want %q and %v", name, got, p.RootByDigest, test.want, test.byDigest)
		}
	}
}

func TestKeepSignedTakesOnlyHeldTagsThatTheLockKnows(t *testing.T) {
	tags := []resolve.Tag{
		fixed(
			tag("stranger:1", other),
		),
		locked(fixed(tag("ours:1", other)), other),
		locked(tag("moves:1", other), other),
	}
	if got := KeepSigned(tags, index.Digest); len(got) != 1 || got[0].Name != "ours:1" {
		t.Errorf("got %v", got)
	}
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
	if len(carried) != 1 || carried[child.Digest] == nil || len(notes) != 1 || !strings.HasSuffix(notes[0], ": 1.") {
		t.Errorf("got %v and %q", carried, notes)
	}
}
