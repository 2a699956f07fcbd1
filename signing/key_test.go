package signing

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/text"
)

func fileWith(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestATrustedRootMayHaveAByteOrderMark(t *testing.T) {
	const root = `{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`
	for _, mark := range []string{"", "\ufeff", "\xff\xfe"} {
		name := fileWith(t, text.EncodeLike([]byte(mark), []byte(root)))
		if _, err := NewVerifier(t.Context(), Trust{Identity: "a", Issuer: "b", TrustedRoot: name}); err != nil {
			t.Errorf("with %q: %v", mark, err)
		}
	}
}

func TestALargeFileIsNotReadWholeAsAKey(t *testing.T) {
	const size = 32 << 20
	name := fileWith(t, nil)
	if err := os.Truncate(name, size); err != nil {
		t.Fatal(err)
	}
	if content, err := readPEM(name); err != nil || len(content) >= size {
		t.Errorf("read %d bytes, with %v", len(content), err)
	}
	if _, err := PublicKey(t.Context(), name); err == nil || !strings.Contains(err.Error(), "name the .pub file") {
		t.Error(err)
	}
}

func TestAKMSThatCannotBeAskedIsNotTakenForAPairOfFiles(t *testing.T) {
	t.Setenv("VAULT_ADDR", "")
	t.Setenv("BAO_ADDR", "")
	_, err := PublicKey(t.Context(), "hashivault://mirror")
	if err == nil || !strings.Contains(err.Error(), "cosign public-key") {
		t.Error(err)
	}
}
