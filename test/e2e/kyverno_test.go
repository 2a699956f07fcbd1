package e2e

import (
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// emptyTUF stands in for Sigstore's TUF repository. It gives its address, and writes its root to tuf/root.json.
func (w *world) emptyTUF() string {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	roles := object{}
	for _, role := range []string{"root", "targets", "snapshot", "timestamp"} {
		roles[role] = object{"keyids": []string{"1"}, "threshold": 1}
	}
	write := func(role string, signed object) object {
		signed["_type"], signed["spec_version"], signed["version"] = role, "1.0", 1
		signed["expires"] = "2100-01-01T00:00:00Z"
		signature := object{"keyid": "1", "sig": hex.EncodeToString(ed25519.Sign(key, marshal(signed)))}
		content := marshal(object{"signed": signed, "signatures": []object{signature}})
		w.write("tuf/"+role+".json", string(content))
		sum := sha512.Sum512(content)
		hashes := object{"sha512": hex.EncodeToString(sum[:])}
		return object{"meta": object{role + ".json": object{"version": 1, "length": len(content), "hashes": hashes}}}
	}
	write("root", object{"roles": roles, "consistent_snapshot": false, "keys": object{"1": object{
		"keytype": "ed25519", "scheme": "ed25519", "keyval": object{"public": hex.EncodeToString(key[ed25519.SeedSize:])},
	}}})
	write("timestamp", write("snapshot", write("targets", object{"targets": object{}})))
	server := httptest.NewServer(http.FileServer(http.Dir(w.path("tuf"))))
	w.Cleanup(server.Close)
	return server.URL
}

func containers(kind, image string) string {
	return fmt.Sprintf("%s: [{name: a, image: %q}], ", kind, image)
}

// admit applies policy.yaml to a pod with some lists of containers.
func (w *world) admit(kyverno string, code int, lists string) result {
	w.Helper()
	w.write("pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {"+lists+"}\n")
	return w.exec(code, kyverno, "apply", "policy.yaml", "--resource", "pod.yaml", "--registry")
}

// Kyverno 1.19 cannot be had. 1.17 runs the same kind, but first wants Sigstore's keys, which the test adds.
func TestKyvernosImageValidatingPolicyAdmitsOnlyWhatTheMirrorSigned(t *testing.T) {
	w := newWorld(t)
	kyverno := w.kubernetesTool("kyverno")
	w.up.Push("team/app:1", healthy(""))
	w.signed("images: ${UP}/team/app:1")
	w.run(0, "publish")
	signed := w.mirror.Host + "/team/app:1@" + w.mirror.Digest("team/app:1").String()
	forged := w.mirror.Host + "/team/app:2@" + w.mirror.Push("team/app:2", healthy("forged")).Digest.String()

	tuf := w.emptyTUF()
	sigstore := fmt.Sprintf("tuf: {mirror: %q, root: {path: tuf/root.json}}\n        "+
		"ctlog: {url: %[1]q, rekorPubKey: %[2]q, ctLogPubKey: %[2]q, ", tuf, w.read("cosign.pub"))
	policy := w.run(0, "configure", "kyverno", "--runtime-version", "1.19").stdout
	w.has(policy, "kind: ImageValidatingPolicy")
	w.write("policy.yaml", strings.Replace(policy, "ctlog: {", sigstore, 1))

	good := containers("containers", signed)
	w.has(w.admit(kyverno, 0, good+containers("initContainers", w.up.Host+"/team/app:1")), "pass: 1, fail: 0", "error: 0")
	for _, pod := range []string{
		containers("containers", forged), good + containers("initContainers", forged),
		good + containers("ephemeralContainers", forged),
	} {
		w.has(w.admit(kyverno, 1, pod), "lacks the mirror's signature", "fail: 1")
	}
}

func TestKyvernoTakesEitherHashOfALargeKey(t *testing.T) {
	w := newWorld(t)
	kyverno := w.kubernetesTool("kyverno")
	w.importKey("large", "EC -pkeyopt ec_paramgen_curve:P-384")
	w.up.Push("app:1", healthy(""))
	w.config("signing: {key: large.key}", "images: ${UP}/app:1")
	w.run(0, "publish")
	// The cosign command signs with SHA-384, as a cloud's KMS would.
	w.mirror.Push("app:2", healthy("2"))
	w.exec(0, Must(rig.GoTool("cosign")), "sign", "--yes", "--tlog-upload=false", "--key", "large.key",
		w.mirror.Host+"/app:2")
	w.mirror.Push("app:3", healthy("3"))
	w.config("signing: {public-key: large.pub}", "images: ${UP}/app:1")
	w.write("policy.yaml", w.run(0, "configure", "kyverno").stdout)
	pinned := func(name string) string { return w.mirror.Host + "/" + name + "@" + w.mirror.Digest(name).String() }
	both := containers("containers", pinned("app:1")) + containers("initContainers", pinned("app:2"))
	w.has(w.admit(kyverno, 0, both), "fail: 0", "error: 0")
	w.has(w.admit(kyverno, 1, containers("containers", pinned("app:3"))), "no signatures found")
}
