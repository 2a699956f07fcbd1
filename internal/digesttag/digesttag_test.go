package digesttag

import (
	_ "crypto/sha512"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

func TestEveryTagThatIsMadeIsRecognised(t *testing.T) {
	for _, algorithm := range []digest.Algorithm{digest.SHA256, digest.SHA384, digest.SHA512} {
		subject := algorithm.FromString("image")
		for _, kind := range []string{"", ".sig", ".att"} {
			tag := Of(subject, kind)
			stem, suffix, ok := Parse(tag)
			if !ok || !Is(tag) || stem != Of(subject, "") || suffix != kind || len(tag) > 128 {
				t.Errorf("%s is read as %q and %q", tag, stem, suffix)
			}
		}
	}
}

func TestATagThatOnlyBeginsAlikeIsAnImages(t *testing.T) {
	hex := strings.Repeat("a", 64)
	for _, tag := range []string{
		"sha256-build", "sha-" + hex, "sha256-" + hex[1:] + ".sig", "pinned-sha256-" + hex,
		"sha384-" + digest.SHA384.FromString("image").Encoded(), "sha384-" + hex + "-debug",
	} {
		if _, _, ok := Parse(tag); ok || Is(tag) {
			t.Errorf("%s was taken for a digest tag", tag)
		}
	}
}
