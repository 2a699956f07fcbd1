package registry

import (
	"net/http"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func TestTheAdviceForARefusedManifestFitsItsKind(t *testing.T) {
	image := fixture.TinyImage("linux/amd64", "1").Build()
	index := fixture.List(image, image.Attestation())
	referrer := fixture.Artifact(ocispec.Manifest{Subject: &image.Descriptor}, fixture.NewBlob("", []byte("{}")))
	for _, c := range []struct {
		m                   fixture.Manifest
		status              int
		code, message, want string
	}{
		{image.Attestation(), http.StatusForbidden, "DENIED", "no", "`attestations: false`"},
		{image.Attestation(), http.StatusUnsupportedMediaType, "MANIFEST_INVALID", "no", "`attestations: false`"},
		{image.Attestation(), http.StatusUnauthorized, "UNAUTHORIZED", "no", "docker login"},
		{image.Attestation(), http.StatusForbidden, "DENIED", "over the quota", "docker login"},
		{index, http.StatusBadRequest, "MANIFEST_INVALID", "no", "`attestations: false`"},
		{index, http.StatusBadRequest, "TAG_INVALID", "it is immutable", "`overwrite: false`"},
		{index, http.StatusForbidden, "DENIED", "no", "docker login"},
		{image, http.StatusForbidden, "DENIED", "no", "docker login"},
		{referrer, http.StatusForbidden, "DENIED", "unknown manifest class", "`attachments: false`"},
	} {
		s := newSite(t, Options{})
		s.SetHook(fake.On("^PUT", refusing(c.status, c.code, c.message)))
		s.fails(s.writer().PutManifest(t.Context(), "2", store.NewManifest(c.m.Content, "")), c.want)
	}
}
