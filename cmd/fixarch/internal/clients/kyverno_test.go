package clients

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
)

func TestPoliciesSuitTheVersionAndTheKey(t *testing.T) {
	der := fixture.Must(x509.MarshalPKIXPublicKey(fixture.Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)).Public()))
	const file, kms = "key: a.key", "key: 'awskms:///a'"
	for _, c := range []struct{ client, version, signing, want, unwanted string }{
		{"kyverno", "", file, "deprecated ClusterPolicy", "sha384"},
		{"kyverno", "1.18.2", file, "kind: ClusterPolicy", "deprecated"},
		{"kyverno", "v1.19.0", file, "kind: ImageValidatingPolicy", "sha384"},
		{"kyverno", "1.20", "keyless: true, identity: me, issuer: you", `- subject: "me" issuer: "you"`, "insecure"},
		{"kyverno", "3.7.1", file, "not its chart's", "kind:"},
		{"kyverno", "1.17", kms, "signatureAlgorithm: sha384 count: 1", "deprecated"},
		{"kyverno", "1.19", kms, "[attestors.mirror, attestors.sha384]", "deprecated"},
		{"cri-o", "", kms, "CRI-O checks only signatures of sha256", "no signature policy"},
		{"cri-o", "", "key: 'hashivault://a'", "sigstoreSigned", "sha384"},
	} {
		text := "mirror: m.example\nimages: r.io/a:1\nsigning: {" + c.signing + "}"
		settings, err := Configure(c.client, Request{
			Config: fixture.Must(config.Read(strings.NewReader(text), "images.yaml", nil)), RuntimeVersion: c.version,
			PublicKey: func(string) ([]byte, error) {
				return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), nil
			},
		})
		got := strings.Join(strings.Fields(fmt.Sprint(settings, err)), " ")
		if !strings.Contains(got, c.want) || strings.Contains(got, c.unwanted) {
			t.Errorf("%+v:\n%s", c, got)
		}
	}
}
