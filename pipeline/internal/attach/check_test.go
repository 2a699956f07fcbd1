package attach_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

const ownKey, otherKey = fake.Signer("own"), fake.Signer("other")

var (
	signedImage = TinyImage("linux/amd64", "1").Build()
	emptyConfig = NewBlob(ocispec.MediaTypeEmptyJSON, []byte("{}"))
)

func signedBlob(key fake.Signer, mediaType string, payload []byte) Blob {
	layer := Must(key.Sign(context.Background(), mediaType, payload))
	blob := NewBlob(mediaType, layer.Data)
	blob.Annotations = layer.Annotations
	return blob
}

func nameSignature(key fake.Signer, identity string, subject digest.Digest) Blob {
	return signedBlob(key, attach.SimpleSigningType, attach.SignedName(identity, subject))
}

func bundleOf(key fake.Signer, subject digest.Digest) Manifest {
	layer := signedBlob(key, attach.BundleType, attach.Encode(attach.SignStatement(subject)))
	return Artifact(ocispec.Manifest{ArtifactType: attach.BundleType, Subject: &signedImage.Descriptor}, emptyConfig,
		layer)
}

// attachedTo puts signatures and referrers on signedImage, in both the ways that a client may list referrers.
func attachedTo(t *testing.T, r *fake.Registry, signatures []Blob, referrers []Manifest) store.Reader {
	r.Push("app:1", signedImage)
	if signatures != nil {
		tag := digesttag.Of(signedImage.Digest, attach.Signatures)
		r.Push("app:"+tag, Artifact(ocispec.Manifest{}, emptyConfig, signatures...))
	}
	if referrers != nil {
		r.Push("app:"+digesttag.Of(signedImage.Digest, ""), List(referrers...))
	}
	pool := Must(pool.New(t.Context(), registry.Options{}, layout.Options{}))
	t.Cleanup(pool.Close)
	return pool.Reader(config.Reference{Host: r.Host, Repository: "app"})
}

func TestOnlyTheRightKeyNameAndDigestCount(t *testing.T) {
	subject, elsewhere := signedImage.Digest, digest.FromString("another image")
	right := nameSignature(ownKey, "app:1", subject)
	for name, c := range map[string]struct {
		signatures []Blob
		bundles    []Manifest
		// gap is what verify finds, and vouched whether an import takes the image as app:1.
		gap     string
		vouched bool
	}{
		"right":          {[]Blob{nameSignature(otherKey, "app:1", subject), right}, nil, "", true},
		"none":           {nil, nil, "no signature", false},
		"another key":    {[]Blob{nameSignature(otherKey, "app:1", subject)}, nil, "no valid signature", false},
		"another name":   {[]Blob{nameSignature(ownKey, "app:2", subject)}, nil, "no valid signature", false},
		"another digest": {[]Blob{nameSignature(ownKey, "app:1", elsewhere)}, nil, "no valid signature", false},
		"only a bundle":  {nil, []Manifest{bundleOf(ownKey, subject)}, "no signature", true},
		"a moved bundle": {nil, []Manifest{bundleOf(ownKey, elsewhere)}, "no signature", false},
		"hidden":         {[]Blob{right}, []Manifest{bundleOf(otherKey, subject)}, "hides its signature", true},
		"a bundle beside another name": {
			[]Blob{nameSignature(ownKey, "app:2", subject)}, []Manifest{bundleOf(ownKey, subject)},
			"no valid signature", false,
		},
	} {
		for _, registry := range []*fake.Registry{fake.NewRegistry(t), fake.NewRegistryWithReferrers(t)} {
			from, finder := attachedTo(t, registry, c.signatures, c.bundles), &attach.Finder{}
			gaps := strings.Join(Must(finder.Lacks(t.Context(), from, subject, attach.Requirement{
				Formats: attach.Formats{Sig: true}, Thorough: true,
				Verifiers: []attach.Verifier{ownKey}, Identities: []string{"app:1"},
			})), "; ")
			vouched := Must(
				finder.Signed(t.Context(), from, subject, ownKey, func(n string) bool { return n == "app:1" }),
			)
			if (gaps == "") != (c.gap == "") || !strings.Contains(gaps, c.gap) || vouched != c.vouched {
				t.Errorf("%s: the gaps are %q, and vouched is %t", name, gaps, vouched)
			}
		}
	}
}

func TestAFailedRequestIsNoMissingSignature(t *testing.T) {
	registry, signature := fake.NewRegistry(t), nameSignature(ownKey, "app:1", signedImage.Digest)
	from := attachedTo(t, registry, []Blob{signature}, nil)
	for _, request := range []string{`\.sig$`, signature.Digest.String()} {
		registry.SetHook(fake.On(request, fake.Status(400)))
		wanted := attach.Requirement{Formats: attach.Formats{Sig: true}, Thorough: true}
		if gaps, err := new(attach.Finder).Lacks(t.Context(), from, signedImage.Digest, wanted); err == nil {
			t.Errorf("%s: got the gaps %v and no error", request, gaps)
		}
	}
}

func TestFindGivesAttachmentsOfAttachmentsAndPassesOverDeletedOnes(t *testing.T) {
	sbom := Artifact(ocispec.Manifest{ArtifactType: "application/spdx+json", Subject: &signedImage.Descriptor},
		emptyConfig, NewBlob("application/spdx+json", []byte("parts")))
	deleted := bundleOf(otherKey, signedImage.Digest)
	for _, registry := range []*fake.Registry{fake.NewRegistry(t), fake.NewRegistryWithReferrers(t)} {
		signature := nameSignature(ownKey, "app:1", signedImage.Digest)
		from := attachedTo(t, registry, []Blob{signature}, []Manifest{sbom, deleted})
		registry.Delete("app/manifests/" + deleted.Digest.String())
		registry.Push("app:"+digesttag.Of(sbom.Digest, attach.Signatures),
			Artifact(ocispec.Manifest{}, emptyConfig, nameSignature(ownKey, "app", sbom.Digest)))
		var got []string
		subject := &image.Node{From: from, Entry: ocispec.Descriptor{Digest: signedImage.Digest}}
		for _, found := range Must(new(attach.Finder).FindAll(t.Context(), []*image.Node{subject}))[signedImage.Digest] {
			got = append(got, found.Tag())
		}
		want := []string{
			digesttag.Of(signedImage.Digest, attach.Signatures), digesttag.Of(signedImage.Digest, ""),
			digesttag.Of(sbom.Digest, attach.Signatures),
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
