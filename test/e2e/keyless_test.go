package e2e

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-openapi/runtime"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/rekor/pkg/generated/models"
	"github.com/sigstore/rekor/pkg/types"
	_ "github.com/sigstore/rekor/pkg/types/dsse/v0.0.1" // the kinds of entry that cosign sends
	_ "github.com/sigstore/rekor/pkg/types/hashedrekord/v0.0.1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

const workflow = "https://github.com/example/mirror/.github/workflows/publish.yml@refs/heads/main"

// oidcIssuer stands in for GitHub Actions' token service.
func (w *world) oidcIssuer() string {
	signer, mux := w.certify("oidc", nil), http.NewServeMux()
	server := httptest.NewServer(mux)
	w.Cleanup(server.Close)
	point := Must(signer.key.PublicKey.Bytes())
	for path, answer := range map[string]object{
		"/.well-known/openid-configuration": {"issuer": server.URL, "jwks_uri": server.URL + "/keys", "id_token_signing_alg_values_supported": []string{"ES256"}},
		"/keys":                             {"keys": []object{{"kty": "EC", "crv": "P-256", "kid": "1", "x": base64URL(point[1:33]), "y": base64URL(point[33:])}}},
	} {
		mux.HandleFunc(path, func(response http.ResponseWriter, _ *http.Request) { _, _ = response.Write(marshal(answer)) })
	}
	mux.HandleFunc("/token", func(response http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "bearer runner" {
			response.WriteHeader(http.StatusUnauthorized)
			return
		}
		claims := object{"iss": server.URL, "aud": r.URL.Query().Get("audience"), "sub": "repo:example/mirror", "job_workflow_ref": workflow[len("https://github.com/"):]}
		for _, claim := range []string{
			"sha", "event_name", "repository", "workflow", "ref", "job_workflow_sha", "runner_environment", "repository_id", "repository_owner",
			"repository_owner_id", "repository_visibility", "workflow_ref", "workflow_sha", "run_id", "run_attempt",
		} {
			claims[claim] = "1"
		}
		_, _ = response.Write(marshal(object{"value": signer.token(object{"kid": "1"}, claims)}))
	})
	w.setenv("ACTIONS_ID_TOKEN_REQUEST_URL="+server.URL+"/token?api-version=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=runner")
	return server.URL
}

// fulcio is the real one, with a root and an intermediate in files, and no certificate log.
func (w *world) fulcio(issuer string) (url string, chain []object) {
	root := w.certify("fulcio-root", nil)
	chain = []object{{"rawBytes": w.intermediate("fulcio", root).certificate.Raw}, {"rawBytes": root.certificate.Raw}}
	w.write("fulcio.crt", w.read("fulcio.crt")+w.read("fulcio-root.crt"))
	w.judge("openssl", "ec", "-in", "fulcio.key", "-aes128", "-passout", "pass:test", "-out", "fulcio.pem")
	w.write("fulcio.yaml", fmt.Sprintf("oidc-issuers: {%q: {issuer-url: %[1]q, client-id: sigstore, type: github-workflow}}", issuer))
	port := func() string {
		_, number, err := net.SplitHostPort(Must(rig.FreeAddress()))
		return Must(number, err)
	}
	own := port()
	server := w.command(Must(rig.GoTool("fulcio")), "serve", "--config-path", "fulcio.yaml", "--ct-log-url=", "--host", "127.0.0.1", "--port", own,
		"--grpc-host", "127.0.0.1", "--grpc-port", port(), "--metrics-port", port(), "--legacy-unix-domain-socket", w.path("fulcio.sock"),
		"--ca", "fileca", "--fileca-cert", "fulcio.crt", "--fileca-key", "fulcio.pem", "--fileca-key-passwd", "test", "--fileca-watch=false")
	w.Cleanup(Must(rig.Start(server, w.path("fulcio.log"), "tcp", "127.0.0.1:"+own)))
	return "http://127.0.0.1:" + own, chain
}

// rekor is a stand-in, since the real one needs Trillian and MySQL. Rekor's own
// code checks each entry, and each is proved as the only leaf of a tree.
type rekor struct {
	key     *ecdsa.PrivateKey
	entries atomic.Int64
}

func (l *rekor) publicKey() []byte { return Must(x509.MarshalPKIXPublicKey(l.key.Public())) }

func (l *rekor) id() []byte {
	sum := sha256.Sum256(l.publicKey())
	return sum[:]
}

func (l *rekor) sign(data []byte) []byte {
	sum := sha256.Sum256(data)
	return Must(ecdsa.SignASN1(rand.Reader, l.key, sum[:]))
}

func (l *rekor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodGet {
		_, _ = w.Write([]byte("{}"))
		return
	}
	body := Must(types.CanonicalizeEntry(r.Context(), Must(types.CreateVersionedEntry(Must(models.UnmarshalProposedEntry(r.Body, runtime.JSONConsumer()))))))
	leaf, encode := sha256.Sum256(append([]byte{0}, body...)), base64.StdEncoding.EncodeToString
	note := "127.0.0.1 - 1\n1\n" + encode(leaf[:]) + "\n"
	entry := object{"body": body, "integratedTime": time.Now().Unix(), "logID": hex.EncodeToString(l.id()), "logIndex": l.entries.Add(1)}
	entry["verification"] = object{"signedEntryTimestamp": l.sign(marshal(entry)), "inclusionProof": object{
		"logIndex": 0, "treeSize": 1, "hashes": []string{}, "rootHash": hex.EncodeToString(leaf[:]),
		"checkpoint": note + "\n— 127.0.0.1 " + encode(append(l.id()[:4], l.sign([]byte(note))...)) + "\n",
	}}
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(marshal(object{hex.EncodeToString(leaf[:]): entry}))
}

func TestKeylessSigning(t *testing.T) {
	w := newWorld(t)
	issuer, log := w.oidcIssuer(), &rekor{key: newKey()}
	fulcio, chain := w.fulcio(issuer)
	logServer := httptest.NewServer(log)
	defer logServer.Close()
	since := object{"start": "2020-01-01T00:00:00Z"}
	w.write("trusted_root.json", string(marshal(object{
		"mediaType":              "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
		"certificateAuthorities": []object{{"uri": fulcio, "validFor": since, "certChain": object{"certificates": chain}}},
		"tlogs": []object{{
			"baseUrl": logServer.URL, "hashAlgorithm": "SHA2_256", "logId": object{"keyId": log.id()},
			"publicKey": object{"rawBytes": log.publicKey(), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since},
		}},
	})))
	trust := fmt.Sprintf("identity: %q, issuer: %q, trusted-root: trusted_root.json", workflow, issuer)
	keyless := fmt.Sprintf("keyless: true, fulcio: %q, rekor: %q, %s", fulcio, logServer.URL, trust)
	w.up.Push("app:1", mislabelled(""))
	w.run(0, "keygen")

	for name, settings := range map[string]string{"alone": "formats: sig", "bundled": "formats: bundle", "beside": "key: cosign.key"} {
		w.config("signing: {"+keyless+", "+settings+"}", "images: {source: '${UP}/app:1', names: "+name+"}")
		w.run(0, "publish")
		for _, cosign := range []func(int, ...string) result{w.cosign2, w.cosign3} {
			cosign(0, "verify", "--certificate-identity", workflow, "--certificate-oidc-issuer", issuer, "--insecure-ignore-sct", w.mirror.Host+"/"+name+":1")
		}
		w.forget()
		logged := log.entries.Load()
		w.noWrites(0, "publish")
		equal(w, "log entries of an unchanged run", log.entries.Load(), logged)
		w.run(0, "verify")

		// A site needs only the archive, which brings the trusted root or the key.
		w.run(0, "export", "--to", name+".tar")
		w.run(0, "init", "--from-archive", name+".tar", "--mirror", w.mirror.Host+"/site", "--config", name+"/images.yaml")
		w.run(0, "import", name+".tar", "--config", name+"/images.yaml")
		w.run(0, "verify", "--config", name+"/images.yaml")
	}
	w.checkChain(issuer, log, func() {
		w.config("signing: {"+keyless+", formats: sig}", "images: {source: '${UP}/app:1', names: alone}")
		w.run(0, "publish")
	})
	equal(w, "skopeo takes the key beside the certificate", w.skopeoPull("cosign.pub", w.mirror.Host+"/beside:1").code, 0)

	w.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN=expired")
	w.has(w.noWrites(3, "publish"), "401")

	w.config("images: {source: '${MIRROR}/alone:1', names: again, verify: {" + trust + "}}")
	w.run(0, "publish")
	w.write("images.yaml", strings.Replace(w.read("images.yaml"), "heads/main", "heads/other", 1))
	w.has(w.noWrites(1, "publish"), "untrusted-source")
	w.checkIdentities(issuer)
}

// checkChain verifies alone:1 as Kyverno would, with Fulcio's root and no intermediate. It then takes the chain off
// the signatures, as the first release wrote them, and expects a publish to bring it back.
func (w *world) checkChain(issuer string, log *rekor, publish func()) {
	w.Helper()
	w.write("rekor.pub", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: log.publicKey()})))
	accepted := func() bool {
		// With each of these set, cosign asks nobody for a trusted root.
		return w.try("env", "SIGSTORE_ROOT_FILE=fulcio-root.crt", "SIGSTORE_REKOR_PUBLIC_KEY=rekor.pub",
			"SIGSTORE_CT_LOG_PUBLIC_KEY_FILE=rekor.pub", Must(rig.GoTool("cosign")), "verify", "--offline",
			"--certificate-identity", workflow, "--certificate-oidc-issuer", issuer, "--insecure-ignore-sct",
			w.mirror.Host+"/alone:1").code == 0
	}
	equal(w, "accepted with only the root", accepted(), true)

	tag := signatureTag(w.mirror.Digest("alone:1"))
	var signatures ocispec.Manifest
	Check(json.Unmarshal(w.mirror.Pull("alone:"+tag).Content, &signatures))
	for _, layer := range signatures.Layers {
		delete(layer.Annotations, "dev.sigstore.cosign/chain")
	}
	w.mirror.Call(http.MethodPut, "alone/manifests/"+tag, signatures.MediaType, Must(json.Marshal(signatures)))
	equal(w, "accepted without the chain", accepted(), false)
	publish()
	equal(w, "accepted after a publish", accepted(), true)
}
