package resolve

import (
	"strings"
	"testing"

	"github.com/fixarch/fixarch/pipeline/config"
)

func fingerprintOf(t *testing.T, mirror, settings string) string {
	cfg, err := config.Read(strings.NewReader("mirror: "+mirror+"\nimages: {source: r.example/app:1, "+settings+"}"),
		mirror+"/images.yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	target := config.Target{Image: &cfg.Images[0], Source: cfg.Images[0].Source}
	return Resolver{Config: cfg}.fingerprint(target).Encoded()
}

// Locks keep these. If they changed, `publish --locked` would refuse every user's lock.
func TestGoldenFingerprints(t *testing.T) {
	for settings, want := range map[string]string{
		"": "d073ce71340b60c421899ce0c532c0925c4b6e1ac16c6a1f2355af31459e4627",
		"platforms: [arm64, others], env: {A: b}, recipe: {context: ./app, args: {V: '{tag}'}}, " +
			"allow: {code: cpu-level, reason: new nodes}": "861e6e5333cf1a732180629ca2b6a5d7de6927c9d1258a947d174cd019771f74",
	} {
		for _, mirror := range []string{"outside.example", "inside.example/k8s"} {
			if got := fingerprintOf(t, mirror, settings); got != want {
				t.Errorf("got %s, want %s, for %s on %s", got, want, settings, mirror)
			}
		}
	}
}

func TestTheSplitIntoShardsIsStable(t *testing.T) {
	var got string
	for _, group := range []string{"coredns", "etcd", "kube-apiserver", "kube-proxy", "pause"} {
		for index := range 4 {
			if (Shard{index, 4}).holds(group) {
				got += string(rune('0' + index))
			}
		}
	}
	if want := "31023"; got != want {
		t.Errorf("got %s, want %s, as the shards", got, want)
	}
}

// The release f3dc01f gave these.
func TestGoldenFingerprintsOfAddresses(t *testing.T) {
	const sum = "sha256: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	for settings, want := range map[string]string{
		"recipe: {name: etcd, releases: 'https://u:p@h/a b?t=1', source: 'ssh://u:p@h/app?t=1#v1'}":                      "68a49eaf8d2cb109d62060642c0a73393b33e849aa5b832b3dcc4d4d383576da",
		"recipe: {context: 'HTTPS://u:p@ss@h/@scope/app.git?t=1#app@1:dir'}":                                             "8c135a2fed200c88806b2d60a28cf824637d550bebcf260d1d268d985f487a1e",
		"patch: {files: {/a: {url: 'https://u:p@h/{arch}/é?t=1', " + sum + "}}}":                                         "e991d2619179a9ff3fdec8d25d5efbbc5df1dbe2ddad6a48cba0e684e28c7246",
		"patch: {files: {/a: {go: {source: 'ssh://git@h/app#v1'}}, /b: {go: {source: 'https://u:p@{arch}.h/app?t=1'}}}}": "67440e7e148263d119e2c4145b28226d0d23f9488962bf1252b9344bed09338e",
	} {
		cfg, err := config.Read(strings.NewReader("mirror: m.example\nimages: {source: r.example/app:1, "+settings+"}"), "", nil)
		if err != nil {
			t.Fatal(err)
		}
		target := config.Target{Image: &cfg.Images[0], Source: cfg.Images[0].Source}
		if got := (Resolver{Config: cfg}).Entry(target, nil).Settings.Encoded(); got != want {
			t.Errorf("got %s, want %s, for %s", got, want, settings)
		}
	}
}

func TestEverySettingOfVerifyIsInTheFingerprint(t *testing.T) {
	of := func(verify string) string { return fingerprintOf(t, "m.example", "verify: {"+verify+"}") }
	// The release f3dc01f gave these.
	for verify, want := range map[string]string{
		"key: 'hashivault://a'":               "605e3f61d59d2447f603476a7d1df775676991817f88c8292585d78f4b2cc033",
		"key: 'hashivault://a', hash: sha256": "605e3f61d59d2447f603476a7d1df775676991817f88c8292585d78f4b2cc033",
		"identity: a, issuer: b":              "8ca99904b7a0a40b11188c838249dc17897007b3afe1a8400f5e82b734959644",
	} {
		if got := of(verify); got != want {
			t.Errorf("got %s, want %s, for %s", got, want, verify)
		}
	}
	seen := map[string]string{}
	for _, verify := range []string{
		"key: 'hashivault://a'", "key: 'hashivault://a', hash: sha384", "key: 'hashivault://a', hash: sha512",
		"identity: a, issuer: b", "identity-match: a, issuer: b", "identity-match: c, issuer: b",
	} {
		if other, found := seen[of(verify)]; found {
			t.Errorf("a lock would not tell %s from %s", verify, other)
		}
		seen[of(verify)] = verify
	}
}
