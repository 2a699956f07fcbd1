package store

import (
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/limits"
)

// Docker's media types; ocispec has the OCI ones.
const (
	DockerList         = "application/vnd.docker.distribution.manifest.list.v2+json"
	DockerManifest     = "application/vnd.docker.distribution.manifest.v2+json"
	DockerSchema1      = "application/vnd.docker.distribution.manifest.v1+prettyjws"
	DockerConfig       = "application/vnd.docker.container.image.v1+json"
	DockerLayer        = "application/vnd.docker.image.rootfs.diff.tar.gzip"
	DockerForeignLayer = "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"
	DockerAttestation  = "application/vnd.docker.attestation.manifest.v1+json"
)

// IsAttestationEntry reports whether an index's entry is one that runtimes skip.
func IsAttestationEntry(entry ocispec.Descriptor) bool {
	p := entry.Platform
	return p != nil && p.OS == "unknown" && p.Architecture == "unknown" ||
		entry.Annotations["vnd.docker.reference.type"] != ""
}

// Manifest is an image manifest or an index, byte for byte.
type Manifest struct {
	MediaType string
	Digest    digest.Digest
	Raw       []byte
}

// NewManifest works out the digest and media type of raw. The type that a
// server or an index entry stated counts only where the content does not tell.
func NewManifest(raw []byte, statedType string) Manifest {
	var body struct {
		SchemaVersion int
		MediaType     string
		Manifests     json.RawMessage
		Config        json.RawMessage
	}
	_ = json.Unmarshal(raw, &body) // whoever parses it reports bad JSON
	m := Manifest{MediaType: body.MediaType, Digest: digest.FromBytes(raw), Raw: raw}
	statedType, _, _ = mime.ParseMediaType(statedType)
	switch {
	case body.SchemaVersion == 1:
		m.MediaType = DockerSchema1
	case m.MediaType != "":
	case strings.HasPrefix(statedType, "application/vnd."):
		m.MediaType = statedType
	case body.Manifests != nil:
		m.MediaType = ocispec.MediaTypeImageIndex
	case body.Config != nil:
		m.MediaType = ocispec.MediaTypeImageManifest
	}
	return m
}

// Descriptor describes the manifest, without a platform.
func (m Manifest) Descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: m.MediaType, Digest: m.Digest, Size: int64(len(m.Raw))}
}

// CheckedManifest is NewManifest for content that was asked for by ref.
func CheckedManifest(raw []byte, statedType, ref string) (Manifest, error) {
	m := NewManifest(raw, statedType)
	// A schema 1 digest leaves out the signature inside the manifest.
	if want, err := digest.Parse(ref); err == nil && m.MediaType != DockerSchema1 {
		if got := want.Algorithm().FromBytes(raw); got != want {
			return Manifest{}, fmt.Errorf("the manifest %s is %w: its content has the digest %s",
				want, ErrCorrupt, got)
		}
		m.Digest = want
	}
	return m, nil
}

// ReadManifest reads no more than a manifest may hold.
func ReadManifest(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, limits.ManifestBytes+1))
	if err != nil {
		return nil, err
	}
	return raw, limits.Check("a manifest's size in bytes", len(raw), limits.ManifestBytes)
}
