package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	ggcr "github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// cosign keeps the command away from the public Sigstore by giving it a trusted root on disk.
func (w *world) cosign(program string, code int, args ...string) result {
	w.Helper()
	if !w.exists("trusted_root.json") {
		w.write("trusted_root.json", `{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`)
	}
	if slices.Contains(args, "--key") && strings.HasPrefix(args[0], "verify") {
		args = append(args, "--insecure-ignore-tlog")
	}
	return w.exec(code, program, append(args, "--trusted-root", "trusted_root.json")...)
}

func (w *world) cosign3(code int, args ...string) result {
	w.Helper()
	return w.cosign(w.need(rig.Installed("conda", "bin", "cosign")), code, args...)
}

func (w *world) cosign2(code int, args ...string) result {
	w.Helper()
	return w.cosign(Must(rig.GoTool("cosign")), code, args...)
}

// signUpstream signs as a publisher would, with the cosign command.
func (w *world) signUpstream(key, image string, more ...string) {
	w.Helper()
	if !w.exists(key + ".key") {
		w.run(0, "keygen", "--key", key+".key")
	}
	w.exec(0, Must(rig.GoTool("cosign")), append([]string{"sign", "--yes", "--tlog-upload=false", "--key", key + ".key", image}, more...)...)
}

func (w *world) repairAttestation(cosign func(int, ...string) result, image string) string {
	w.Helper()
	var envelope struct{ Payload []byte }
	Check(json.Unmarshal([]byte(cosign(0, "verify-attestation", "--key", "cosign.pub", "--type", "https://github.com/fixarch/fixarch/repair/v1", image).stdout), &envelope))
	return string(envelope.Payload)
}

func signatureTag(d digest.Digest) string { return "sha256-" + d.Encoded() + ".sig" }

// signedNames lists the identities in a digest's .sig.
func signedNames(r registry, repository string, d digest.Digest) string {
	var names []string
	for _, layer := range r.Pull(repository + ":" + signatureTag(d)).Blobs[1:] {
		var payload struct {
			Critical struct{ Identity map[string]string }
		}
		Check(json.Unmarshal(layer.Content, &payload))
		names = append(names, strings.ReplaceAll(payload.Critical.Identity["docker-reference"], r.Host, "MIRROR"))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// skopeoPull copies arm64 under a policy that wants the key, with the default rule for names.
func (w *world) skopeoPull(key, image string) result {
	w.write("policy.json", fmt.Sprintf(`{"default":[{"type":"sigstoreSigned","keyPath":%q}]}`, w.path(key)))
	w.write("registries.d/all.yaml", "default-docker: {use-sigstore-attachments: true}")
	return w.try(w.need(rig.Program("skopeo")), "--policy", "policy.json", "--registries.d", "registries.d", "--override-arch", "arm64",
		"copy", "--src-tls-verify=false", "docker://"+image, "dir:"+w.path("pulled"))
}

func TestEveryNameIsSignedAsPodmanWantsIt(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:v1.0", mislabelled(""))
	w.signed("images: {source: '${UP}/app:v1.0', names: [a/app, app, 'app:{version}']}")
	w.run(0, "keygen", "--key", "other.key")
	w.run(0, "publish")
	equal(w, "writes of a .sig, for three digests in two repositories", count(w.mirror.Writes(), "PUT", ".sig"), 6)
	for _, name := range []string{"a/app:v1.0", "app:v1.0", "app:1.0"} {
		if r := w.skopeoPull("cosign.pub", w.mirror.Host+"/"+name); r.code != 0 {
			w.Errorf("%s: %s", name, r)
		}
	}
	w.has(w.skopeoPull("other.pub", w.mirror.Host+"/app:1.0"), "Source image rejected")
	w.mirror.Push("app:unsigned-name", w.mirror.Pull("app:1.0"))
	w.has(w.skopeoPull("cosign.pub", w.mirror.Host+"/app:unsigned-name"), "Source image rejected")
}

func TestBothCosignsVerifyBothFormats(t *testing.T) {
	t.Parallel()
	for _, formats := range []string{"sig", "bundle", "sig, bundle"} {
		t.Run(formats, func(t *testing.T) {
			w := newWorld(t)
			source := w.up.Push("app:1", mislabelled(""))
			w.run(0, "keygen")
			w.run(0, "keygen", "--key", "other.key")
			w.config("signing: {key: cosign.key, formats: ["+formats+"]}", "images: ${UP}/app:1")
			w.run(0, "publish")
			tag := w.mirror.Host + "/app:1"
			for _, cosign := range []func(int, ...string) result{w.cosign2, w.cosign3} {
				cosign(0, "verify", "--key", "cosign.pub", tag)
				cosign(0, "verify", "--key", "cosign.pub", tag+"@"+child(w.mirror.Pull("app:1"), arm64).Digest.String())
				w.has(w.repairAttestation(cosign, tag), source.Digest.String(), w.up.Host+"/app:1", "config-mismatch", `"action":"relabel"`)
			}
			w.forget()
			w.noWrites(0, "publish")
			w.run(0, "verify")
			w.config("signing: {public-key: other.pub, formats: ["+formats+"]}", "images: ${UP}/app:1")
			equal(w, "findings", codes(w.report(1, "verify").Images[0]), "missing-signature")
		})
	}
}

func TestANewKeyOrNameAddsOnlyWhatIsMissing(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", healthy(""))
	w.signed("images: ${UP}/app:1")
	w.run(0, "publish")
	first := w.mirror.Pull("app:" + signatureTag(source.Digest)).Blobs[1]

	w.config("signing: {key: cosign.key, identities: [registry.k8s.io]}", "images: {source: '${UP}/app:1', names: [app, 'app:2']}")
	w.run(0, "publish")
	equal(w, "names", signedNames(w.mirror, "app", source.Children[1].Digest), "MIRROR/app:1 MIRROR/app:2 registry.k8s.io/app:1 registry.k8s.io/app:2")

	w.run(0, "keygen", "--key", "next.key")
	w.setenv("NEXT=" + w.read("next.key"))
	w.config("signing: {key: 'env://NEXT', public-key: next.pub}", "images: ${UP}/app:1")
	w.run(1, "verify")
	w.run(0, "publish")
	w.run(0, "verify")
	layers := w.mirror.Pull("app:" + signatureTag(source.Digest)).Blobs[1:]
	equal(w, "signatures", len(layers), 5)
	equal(w, "the first signature", fmt.Sprint(layers[0].Annotations), fmt.Sprint(first.Annotations))
}

func TestAKeyProblemIsFoundBeforeAnyPush(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", healthy(""))
	w.run(0, "keygen")
	w.setenv("COSIGN_PASSWORD=wrong")
	for signing, want := range map[string]string{
		"key: cosign.key": "COSIGN_PASSWORD", "key: absent.key": "fixarch keygen", "key: cosign.pub": "not a private key",
		"key: 'env://ABSENT'": "empty or not set", "key: 'nokms://a'": "hashivault://", "keyless: true": "id-token: write",
	} {
		w.config("signing: {"+signing+"}", "images: ${UP}/app:1")
		w.has(w.noWrites(3, "publish").stderr, want)
	}
}

func TestAnUntrustedSourceIsRefusedUnread(t *testing.T) {
	w := newWorld(t)
	signed := w.up.Push("signed:1", mislabelled("signed"))
	w.up.Push("bundled:1", mislabelled("bundled"))
	w.up.Push("unsigned:1", mislabelled("unsigned"))
	w.up.Push("foreign:1", mislabelled("foreign"))
	swapped := w.up.Push("swapped:1", mislabelled("swapped"))
	w.signUpstream("upstream", w.up.Host+"/signed:1")
	w.signUpstream("upstream", w.up.Host+"/bundled:1", "--new-bundle-format")
	w.signUpstream("stranger", w.up.Host+"/foreign:1")
	w.up.Push("swapped:"+signatureTag(swapped.Digest), w.up.Pull("signed:"+signatureTag(signed.Digest)))
	for _, name := range []string{"unsigned", "foreign", "swapped"} {
		w.config("images: {source: '${UP}/" + name + ":1', verify: upstream.pub}")
		w.has(w.noWrites(1, "publish"), "untrusted-source")
	}
	equal(w, "reads of the layers", count(w.up.Requests(), swapped.Children[0].Blobs[1].Digest.String()), 0)
	w.config("images:", "- {source: '${UP}/signed:1', verify: {key: upstream.pub}}", "- {source: '${UP}/bundled:1', verify: upstream.pub}")
	w.has(w.run(0, "publish"), "2 mended", "are not carried")
}

// withReferrersAPI is go-containerregistry's registry, since Distribution lacks that API.
func (w *world) withReferrersAPI(r registry) registry {
	handler := ggcr.New(ggcr.WithReferrersSupport(true), ggcr.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(handler)
	w.Cleanup(server.Close)
	r.SetHook(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { handler.ServeHTTP(w, r) })
	r.Store = Store{Client: server.Client(), Host: server.Listener.Addr().String()}
	return r
}

func TestAttachmentsTravelWithUnchangedDigests(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"nowhere", "upstream", "mirror"} {
		t.Run("referrers API: "+api, func(t *testing.T) {
			w := newWorld(t)
			switch api {
			case "upstream":
				w.up = w.withReferrersAPI(w.up)
			case "mirror":
				w.mirror = w.withReferrersAPI(w.mirror)
			}
			source := w.up.Push("app:1", mislabelled(""))
			kept := "/app@" + source.Children[0].Digest.String()
			w.signUpstream("upstream", w.up.Host+"/app:1", "--recursive")
			w.signUpstream("upstream", w.up.Host+kept, "--new-bundle-format")
			sbomTag := "app:sha256-" + source.Children[0].Digest.Encoded() + ".sbom"
			sbom := w.up.Push(sbomTag, Artifact(ocispec.Manifest{}, NewBlob(ocispec.MediaTypeEmptyJSON, []byte("{}")), NewBlob("text/spdx", []byte("SPDX"))))
			w.signed("images: ${UP}/app:1")
			w.up.Requests()
			w.has(w.run(0, "publish"), "not carried for digests that changed or were left out: 2")
			requests := w.up.Requests()
			equal(w, "tag listings", count(requests, "/tags/list"), 0)
			if api != "upstream" {
				equal(w, "referrers probes", count(requests, "/referrers/"), 1)
			}
			equal(w, "the SBOM", w.mirror.Digest(sbomTag), sbom.Digest)
			equal(w, "a changed digest's signature", w.mirror.Digest("app:"+signatureTag(source.Digest)), "")
			// Upstream's bundle would hide the mirror's .sig, so the mirror's key signs a bundle too.
			for _, key := range []string{"upstream.pub", "cosign.pub"} {
				w.cosign3(0, "verify", "--key", key, w.mirror.Host+kept)
				w.cosign3(0, "verify", "--new-bundle-format=false", "--key", key, w.mirror.Host+kept)
			}
			w.forget()
			w.noWrites(0, "publish")

			w.config("attachments: false", "images: {source: '${UP}/app:1', names: bare}")
			w.run(0, "publish")
			equal(w, "writes of digest tags", count(w.mirror.Writes(), "/manifests/sha256-"), 0)
		})
	}
}

func TestVerifyFindsWhatRecheckRestores(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled(""))
	w.signed("images: ${UP}/app:1")
	w.run(0, "publish")
	published := w.mirror.Pull("app:1")
	arm := published.Children[1]
	signature := func() Manifest { return w.mirror.Pull("app:" + signatureTag(arm.Digest)) }
	for _, c := range []struct {
		code   string
		damage func()
	}{
		{"missing-signature", func() { w.mirror.Delete("app/manifests/" + signature().Digest.String()) }},
		{"missing-signature", func() { w.mirror.Delete("app/blobs/" + signature().Blobs[1].Digest.String()) }},
		{"missing-content", func() { w.mirror.Delete("app/manifests/" + arm.Digest.String()) }},
		{"missing-content", func() { w.mirror.Delete("app/blobs/" + arm.Blobs[1].Digest.String()) }},
		{"missing-content", func() { w.mirror.Delete("app/blobs/" + arm.Blobs[0].Digest.String()) }},
		{"missing-tag", func() { w.mirror.Delete("app/manifests/1") }},
		{"moved-tag", func() { w.mirror.Push("app:1", published.Children[0]) }},
	} {
		c.damage()
		w.has(w.noWrites(1, "verify"), c.code)
		w.run(0, "publish", "--recheck")
		w.run(0, "verify")
		equal(w, "the tag", w.mirror.Pull("app:1").Digest, published.Digest)
	}
	w.noWrites(0, "publish", "--recheck")

	w.up.Close()
	Check(os.Remove(w.path("cosign.key")))
	w.run(0, "verify")
}

func TestALayoutIsSignedCheckedAndRestored(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", healthy(""))
	w.signUpstream("upstream", w.up.Host+"/app:1", "--new-bundle-format")
	w.setenv("MIRROR=oci:out")
	w.signed("images: ${UP}/app:1")
	w.run(0, "publish")
	w.has(w.read("out/index.json"), "app:"+signatureTag(source.Digest), `"app:sha256-`+source.Digest.Encoded()+`"`)
	layer := "out/blobs/sha256/" + source.Children[1].Blobs[1].Digest.Encoded()
	w.write(layer, strings.Repeat("x", len(w.read(layer))))
	w.has(w.run(1, "verify"), "missing-content")
	w.run(0, "publish", "--recheck")
	w.run(0, "verify")

	w.config("images: {source: 'oci:out:app:1', names: app, verify: upstream.pub}")
	w.setenv("MIRROR=" + w.mirror.Host)
	w.run(0, "publish")
	w.has(signedNames(w.mirror, "app", source.Digest), w.up.Host+"/app:1")
	w.cosign3(0, "verify", "--key", "cosign.pub", w.mirror.Host+"/app:1")
}

func TestVaultSigns(t *testing.T) {
	w := newWorld(t)
	address := Must(rig.FreeAddress())
	w.setenv("VAULT_ADDR=http://"+address, "VAULT_TOKEN=root")
	vault := w.command(w.need(rig.Installed("conda", "bin", "vault")), "server", "-dev", "-dev-root-token-id=root", "-dev-listen-address="+address)
	w.Cleanup(Must(rig.Start(vault, w.path("vault.log"), "tcp", address)))
	w.eventually("Vault unseals", func() bool { return w.try(vault.Path, "secrets", "enable", "transit").code == 0 })
	w.judge("vault", "write", "transit/keys/mirror", "type=ecdsa-p256")
	w.up.Push("app:1", mislabelled(""))
	w.config("signing: {key: 'hashivault://absent'}", "images: ${UP}/app:1")
	w.noWrites(3, "publish")
	w.config("signing: {key: 'hashivault://mirror', formats: [sig, bundle]}", "images: ${UP}/app:1")
	w.run(0, "publish")
	w.run(0, "verify")
	w.cosign3(0, "verify", "--key", "hashivault://mirror", w.mirror.Host+"/app:1")
	w.forget()
	w.noWrites(0, "publish")

	for _, kind := range []string{"ecdsa-p384", "rsa-2048", "ed25519"} {
		w.judge("vault", "write", "transit/keys/"+kind, "type="+kind)
		w.config("signing: {key: 'hashivault://"+kind+"'}", "images: {source: '${UP}/app:1', names: "+kind+"}")
		w.run(0, "publish")
		w.write("vault.pub", w.exec(0, Must(rig.GoTool("cosign")), "public-key", "--key", "hashivault://"+kind).stdout)
		w.cosign2(0, "verify", "--key", "vault.pub", w.mirror.Host+"/"+kind+":1")
	}
}

// eventually waits for a server to get ready. The limit only ends a hang.
func (w *world) eventually(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}
