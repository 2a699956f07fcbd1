package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// importKey has openssl make NAME.pem, and cosign turn it into NAME.key and NAME.pub.
func (w *world) importKey(name, algorithm string) {
	w.Helper()
	w.judge("openssl", append([]string{"genpkey", "-out", name + ".pem", "-algorithm"}, strings.Fields(algorithm)...)...)
	w.exec(0, Must(rig.GoTool("cosign")), "import-key-pair", "--key", name+".pem", "--output-key-prefix", name)
}

// P-256 is the key of all other tests.
func TestEveryTypeOfKeySignsSourcesAndTheMirror(t *testing.T) {
	t.Parallel()
	for name, algorithm := range map[string]string{
		"P-384": "EC -pkeyopt ec_paramgen_curve:P-384", "P-521": "EC -pkeyopt ec_paramgen_curve:P-521",
		"RSA": "RSA", "Ed25519": "ED25519",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.importKey("upstream", algorithm)
			w.importKey("cosign", algorithm)
			w.up.Push("app:1", mislabelled(""))
			w.up.Push("bundled:1", mislabelled("bundled"))
			w.signUpstream("upstream", w.up.Host+"/app:1")
			w.exec(0, w.need(rig.Installed("conda", "bin", "cosign")), "sign", "--yes", "--use-signing-config=false",
				"--tlog-upload=false", "--key", "upstream.key", w.up.Host+"/bundled:1")
			trusting := func(key string) {
				w.config("signing: {key: cosign.key, formats: [sig, bundle]}", "images:",
					"- {source: '${UP}/app:1', verify: "+key+"}", "- {source: '${UP}/bundled:1', verify: "+key+"}")
			}
			trusting("upstream.pub")
			w.run(0, "publish")
			w.run(0, "verify")

			tag := w.mirror.Host + "/app:1"
			for _, format := range []string{"--new-bundle-format=false", "--new-bundle-format"} {
				w.cosign3(0, "verify", format, "--key", "cosign.pub", tag)
			}
			w.has(w.repairAttestation(w.cosign2, tag), "config-mismatch")
			if pulled := w.skopeoPull("cosign.pub", tag); pulled.code != 0 {
				w.Error(pulled)
			}

			trusting("cosign.pub")
			for _, image := range w.report(1, "audit", "--config", "images.yaml").Images {
				equal(w, "with another key", codes(image), "untrusted-source")
			}
		})
	}
}

func TestASourceThatIsSignedWithAnotherHash(t *testing.T) {
	w := newWorld(t)
	w.importKey("upstream", "RSA")
	cosign := Must(rig.GoTool("cosign"))
	for _, hash := range []string{"sha384", "sha512"} {
		// cosign signs so only through a KMS, for which openssl stands in.
		source := w.up.Host + "/app:" + hash
		w.up.Push("app:"+hash, healthy(hash))
		w.write("payload", w.exec(0, cosign, "generate", source).stdout)
		signed := w.judge("openssl", "dgst", "-"+hash, "-sign", "upstream.pem", "payload").stdout
		w.write("signature", base64.StdEncoding.EncodeToString([]byte(signed)))
		w.exec(0, cosign, "attach", "signature", "--payload", "payload", "--signature", "signature", source)
		w.cosign2(0, "verify", "--key", "upstream.pub", "--signature-digest-algorithm", hash, source)

		w.config("images: {source: '" + source + "', verify: {key: upstream.pub, hash: " + hash + "}}")
		w.run(0, "publish")
		// The lock has the source as verified, but under other settings.
		w.config("images: {source: '" + source + "', verify: upstream.pub}")
		w.has(w.noWrites(1, "publish"), "untrusted-source", "set `hash: "+hash+"`")
	}
}

func TestASourceWithOnlyProvenanceIsRefusedForThatReason(t *testing.T) {
	w := newWorld(t)
	WriteFiles(w.dir, sharedKey()...)
	w.run(0, "keygen", "--key", "other.key")
	const provenance = "https://slsa.dev/provenance/v1"
	w.write("predicate.json", `{"buildDefinition": {"buildType": "https://example.com"}, "runDetails": {}}`)
	for name, format := range map[string]string{"tagged": "--new-bundle-format=false", "bundled": "--new-bundle-format"} {
		source := w.up.Host + "/" + name + ":1"
		w.up.Push(name+":1", healthy(name))
		w.exec(0, Must(rig.GoTool("cosign")), "attest", "--yes", "--tlog-upload=false", "--key", "cosign.key", format,
			"--type", provenance, "--predicate", "predicate.json", source)
		refusal := func(key string) result {
			w.config("images: {source: '" + source + "', verify: " + key + "}")
			return w.noWrites(1, "publish")
		}
		for _, key := range []string{"cosign.pub", "other.pub"} {
			w.has(refusal(key), "untrusted-source", "only build provenance ("+provenance+")")
		}
		// Now the provenance is the reason only for the key that made it.
		w.signUpstream("third", source, format)
		w.has(refusal("cosign.pub"), "only build provenance")
		w.lacks(refusal("other.pub"), "provenance")
	}
}

// checkIdentities takes alone:1, which was signed by a workflow on the branch main, as a source under several tags.
func (w *world) checkIdentities(issuer string) {
	w.Helper()
	for _, tag := range []string{"main", "ma.n"} {
		w.mirror.Push("alone:"+tag, w.mirror.Pull("alone:1"))
	}
	publish := func(code int, tags, identity string) result {
		w.Helper()
		w.config("images: {source: '${MIRROR}/alone', tags: " + tags + ", names: by-tag, verify: {" + identity +
			", issuer: '" + issuer + "', trusted-root: trusted_root.json}}")
		return w.run(code, "publish")
	}
	for _, identity := range []string{
		"identity: '" + strings.TrimSuffix(workflow, "main") + "{tag}'",
		`identity-match: 'https://github\.com/example/.*/{tag}'`,
	} {
		publish(0, "[main]", identity)
		w.has(publish(1, "{match: 'ma.n'}", identity), "alone:ma.n has no valid signature")
		equal(w, "a tag that only looks like the identity's", w.mirror.Digest("by-tag:ma.n"), "")
	}
	for _, part := range []string{"https://github.com/example|x", "x|.*/heads", "example/.*"} {
		w.has(publish(1, "[main]", "identity-match: '"+part+"'"), "an identity that matches "+part)
	}
	w.config("images: {source: '${MIRROR}/bundled:1', names: by-match, verify: {identity-match: '.*/heads/(a|main)', " +
		"issuer: '" + issuer + "', trusted-root: trusted_root.json}}")
	w.run(0, "publish")
	w.write("images.yaml", strings.Replace(w.read("images.yaml"), "|main", "|mai", 1))
	w.has(w.noWrites(1, "publish"), "untrusted-source")
}
