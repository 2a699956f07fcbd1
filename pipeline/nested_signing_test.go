package pipeline_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// This file has the signing of a root that is also part of a tree, or attached to one.

func TestAnInnerIndexThatIsAnotherImagesRootIsSignedAfterItsChildren(t *testing.T) {
	w := newWorld(t)
	inner := w.up.Push("app:2", TinyList("a", amd64, arm64))
	w.up.Push("app:1", List(inner, TinyImage(s390x, "a").Build()))
	const images = "images: ['${UP}/app:1', '${UP}/app:2']"
	w.config(images)
	w.publish().ok()
	w.signed(images)
	w.options.Jobs = 1
	w.publishRefused(w.mirror, inner.Children[0].Digest.Encoded()+`\.sig`)
	equal(w, "the inner index's signature", w.mirror.Digest(signatureOf("app", inner.Digest)), "")
	w.publish().ok()
	w.verify().ok()
}

// indexAbout is an index that is also a referrer.
func indexAbout(subject, child Manifest) Manifest {
	list := ListOf(ocispec.MediaTypeImageIndex, child)
	var index ocispec.Index
	Check(json.Unmarshal(list.Content, &index))
	index.Subject = &ocispec.Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size}
	list.Blob = NewBlob(list.MediaType, Must(json.Marshal(index)))
	return list
}

func TestARootThatIsAttachedToAChildIsSigned(t *testing.T) {
	oci := func(release string) Manifest {
		image := TinyImage(amd64, release)
		image.OCI = true
		return image.Build()
	}
	a, b := oci("a"), oci("b")
	for name, roots := range map[string]map[string]Manifest{
		"its own":      {"1": indexAbout(a, a)},
		"each other's": {"1": indexAbout(b, a), "2": indexAbout(a, b)},
	} {
		for _, formats := range []string{"sig", "bundle"} {
			t.Run(name+", "+formats, func(t *testing.T) {
				w := newWorld(t)
				w.giveUpstreamReferrers()
				lines := []string{"signing: {key: cosign.key, formats: [" + formats + "]}", "images:"}
				for tag, root := range roots {
					attachTo(w.up, w.up.Push("app:"+tag, root).Digest, ".sig", 1)
					lines = append(lines, "- ${UP}/app:"+tag)
				}
				w.config(lines...)
				// Only a run that hangs gets this far.
				ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
				defer stop()
				report, err := pipeline.Publish(ctx, w.load(), w.options, pipeline.PublishOptions{})
				outcome{report, err, w}.ok()
				w.verify().ok()
			})
		}
	}
}
