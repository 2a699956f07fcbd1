package assemble

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parsed(raw string) *image.Node {
	n := &image.Node{}
	return must(n, n.Parse(store.NewManifest([]byte(raw), "")))
}

func imageWith(config string) *image.Node {
	n := parsed(fmt.Sprintf(`{
   "schemaVersion": 2, "mediaType": %q, "x-unknown": [1.50, "<&>"],
   "config": {"mediaType": %q, "size": %d, "digest": %q},
   "layers": [{"mediaType": %q, "size": 1, "digest": %q}]
}`, store.DockerManifest, store.DockerConfig, len(config), digest.FromString(config),
		store.DockerLayer, digest.FromString("layer")))
	return must(n, n.SetConfig([]byte(config)))
}

// These digests are on users' mirrors and in their locks. They must never change.
func TestGoldenDigests(t *testing.T) {
	source := imageWith(`{"architecture":"amd64", "config":{"Env":["A=1"],"X":null},` +
		`"n":12345678901234567890,"os":"linux","é":"\u00e9"}`)
	list := parsed(fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"x":1,"manifests":[`+
		`{"mediaType":%q,"size":%d,"digest":%q,`+
		`"platform":{"architecture":"arm64","os":"linux"},"y":2}]}`,
		store.DockerList, store.DockerManifest, len(source.Raw), source.Digest))
	source.Entry, list.Children[0] = list.Children[0].Entry, source
	arm64 := platforms.Platform{OS: "linux", Architecture: "arm64"}

	relabelled := must(Config(source, Change{Platform: &arm64,
		Env: map[string]string{"ETCD_UNSUPPORTED_ARCH": "arm64"}}))
	mended, _, err := Tree(list, Edits{Replace: map[*image.Node]*image.Node{source: relabelled}})
	if want := `{"architecture":"arm64","config":{"Env":["A=1","ETCD_UNSUPPORTED_ARCH=arm64"],"X":null},` +
		`"n":12345678901234567890,"os":"linux","é":"\u00e9"}`; string(relabelled.RawConfig) != want || err != nil {
		t.Errorf("the config is %s (%v), want %s", relabelled.RawConfig, err, want)
	}
	for want, n := range map[string]*image.Node{
		"410f79fe91cb7935f93c3d05d79ed09eb7eae9dc274a2734cfddf2ed3a3636ad": relabelled,
		"e7b60429c7b475a6908c400d7c209ec0488282b2e2f056bfa8e2d94de53f142c": mended,
		"cd910a4ecaee4f04dd6e51b8f805e293b4b5f4382e179c08b260135627ed287b": must(Format(relabelled, false)),
		"a11a07350a106e1173b3588e7a88c4bedd6eb5b1c959dbc3122830b845703273": must(NewIndex([]*image.Node{relabelled})),
	} {
		if n.Digest.Encoded() != want {
			t.Errorf("got %s, want %s, for %s", n.Digest.Encoded(), want, n.Raw)
		}
	}
}

func TestRelabellingTwiceChangesNothing(t *testing.T) {
	keys := []string{
		`"architecture":"amd64"`, `"os" : ""`, `"variant":"v8"`, `"os.version":"10"`, `"Architecture":"386"`,
		`"x":[1e3,{"os":"kept"}]`,
		`"config":null`, `"config":{"Env":null}`, `"config":{"Env":["K=old","K=older","L=1"]}`,
	}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var chosen []string
		for _, i := range random.Perm(len(keys))[:random.IntN(len(keys))] {
			chosen = append(chosen, keys[i])
		}
		source := imageWith("{" + strings.Join(chosen, ",\n ") + "}")
		platform := must(platforms.Parse([]string{"arm64", "arm/v7", "s390x"}[random.IntN(3)]))
		change := Change{Platform: &platform, Env: map[string]string{"K": "new"}}
		once := must(Config(source, change))
		value, _ := once.Config.Process.Getenv("K")
		if twice := must(Config(once, change)); twice.Digest != once.Digest ||
			once.Config.Platform != platform || value != "new" ||
			once.Layers[0].Digest != source.Layers[0].Digest ||
			strings.Contains(
				string(source.RawConfig),
				"kept",
			) != strings.Contains(
				string(once.RawConfig),
				`[1e3,{"os":"kept"}]`,
			) {
			t.Fatalf("seed %d:\n%s\n%s\n%s", seed, source.RawConfig, once.RawConfig, twice.RawConfig)
		}
	}
}
