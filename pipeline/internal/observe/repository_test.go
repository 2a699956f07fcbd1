package observe

import (
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

func TestAnAttachmentIsKnownByItsContent(t *testing.T) {
	subject, tagged, referrer := digest.SHA512.FromString("image"), digest.FromString("tagged"), digest.FromString("referrer")
	layers := func(types ...string) image.Links { return image.Links{LayerTypes: types} }
	index := func(children ...digest.Digest) image.Links { return image.Links{IsIndex: true, Children: children} }
	for _, test := range []struct {
		suffix string
		links  image.Links
		want   bool
	}{
		{".sig", layers(attach.SimpleSigningType), true},
		{".att", layers(attach.EnvelopeType), true},
		{".sbom", layers("text/spdx+json"), true},
		{"", index(referrer), true},
		{".sig", layers(attach.SimpleSigningType, ocispec.MediaTypeImageLayerGzip), false},
		{".sig", layers(), false},
		{".imgpkg", layers(attach.SimpleSigningType), false},
		{"-theirs", index(referrer), false},
		{"", layers(ocispec.MediaTypeImageLayerGzip), false},
		{"", index(referrer, subject), false},
	} {
		tag := digesttag.Of(subject, test.suffix)
		graph := image.Graph{subject: {}, referrer: {Subject: subject}, tagged: test.links}
		if got := Attachments(map[string]digest.Digest{tag: tagged}, graph)[tag] == subject; got != test.want {
			t.Errorf("%q with %+v: got %t", test.suffix, test.links, got)
		}
	}
}
