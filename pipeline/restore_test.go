package pipeline_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// numberedTags lists "v0" and so on, as YAML.
func numberedTags(count int) string {
	tags := make([]string, count)
	for i := range tags {
		tags[i] = fmt.Sprint("v", i)
	}
	return "[" + strings.Join(tags, ", ") + "]"
}

func TestRecheckKeepsTheSignaturesOfTagsThatShareAChild(t *testing.T) {
	const tags = 40 // more than are signed in one batch
	w := newWorld(t)
	shared := TinyImage(amd64, "shared").Build()
	for i := range tags {
		w.up.Push(fmt.Sprint("app:v", i), List(shared, TinyImage(arm64, fmt.Sprint(i)).Build()))
	}
	w.signed("images: {source: '${UP}/app', tags: " + numberedTags(tags) + "}")
	w.recheck().ok()
	equal(w, "signatures on the shared child", layersOf(w.mirror, signatureOf("app", shared.Digest)), tags)
	w.verify().ok()
}

func TestWithNoLockAPublishRestoresWhatTheMirrorHasLost(t *testing.T) {
	source := TinyList("1", amd64, arm64)
	child := source.Children[1]
	for what, path := range map[string]func(w *world) string{
		"a child":  func(*world) string { return "app/manifests/" + child.Digest.String() },
		"a config": func(*world) string { return "app/blobs/" + child.Blobs[0].Digest.String() },
		"a layer":  func(*world) string { return "app/blobs/" + child.Blobs[1].Digest.String() },
		"a signature's blob": func(w *world) string {
			return "app/blobs/" + w.mirror.Pull(signatureOf("app", child.Digest)).Blobs[1].Digest.String()
		},
	} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			w.options.Lock = ""
			w.up.Push("app:1", source)
			w.signed("images: ${UP}/app:1")
			w.publish().ok()
			w.mirror.Delete(path(w))
			equal(w, "the plan has something to write", w.noWrites(w.plan).ok().Changed, true)
			equal(w, "the publish wrote", w.publish().ok().Changed, true)
			w.verify().ok()
			equal(w, "the next plan has something to write", w.plan().ok().Changed, false)
			w.noWrites(w.publish).ok()
		})
	}
}

func TestTheCacheDoesNotHideAWrongLayerSize(t *testing.T) {
	w := newWorld(t)
	wrong := TinyImage(amd64, "1")
	w.up.Push("right:1", wrong.Build())
	wrong.Layers[0].Size++
	w.up.Push("wrong:1", wrong.Build())
	for _, command := range []func() outcome{w.plan, w.publish} {
		Check(os.RemoveAll(w.options.CacheDir))
		w.config("images: ${UP}/wrong:1")
		cold := command().Images[0].Status
		equal(w, "healthy when cold", cold == pipeline.Healthy, false)

		w.config("images: ['${UP}/right:1', '${UP}/wrong:1']")
		command().is(pipeline.Healthy, cold)
		command().is(pipeline.Healthy, cold)
	}
}

func TestTagsPastCosignsLimitAreRefusedAndTheRestStayGood(t *testing.T) {
	const limit, namesOfATag = 1000, 100
	w := newWorld(t)
	image := TinyImage(amd64, "1").Build()
	// Each tag is signed under a hundred names, which reaches the limit sooner than a thousand tags.
	var identities []string
	for i := 1; i < namesOfATag; i++ {
		identities = append(identities, fmt.Sprint("host", i, ".example"))
	}
	publish := func(tags int) outcome {
		for i := range tags {
			w.up.Push(fmt.Sprint("app:v", i), image)
		}
		w.config("signing: {key: cosign.key, identities: ["+strings.Join(identities, ", ")+"]}",
			"images: {source: '${UP}/app', tags: "+numberedTags(tags)+"}")
		return w.publish()
	}
	publish(8).ok()
	for i, result := range publish(12).Images {
		fits := i < limit/namesOfATag
		equal(w, result.Source+" is published", w.mirror.Digest(fmt.Sprint("app:v", i)) != "", fits)
		equal(w, result.Source+" is faulty", result.Status == pipeline.Faulty, !fits)
		if !fits {
			w.has(result.Error, "cosign", "1000")
		}
	}
	equal(w, "signatures", layersOf(w.mirror, signatureOf("app", image.Digest)), limit)
	publish(10).ok()
}

// The first release wrote such tags.
func TestASignatureTagThatCosignCannotReadFailsVerifyAndPublish(t *testing.T) {
	w := newWorld(t)
	image := w.up.Push("app:1", TinyImage(amd64, "1").Build())
	w.signed("images: ${UP}/app:1")
	w.publish().ok()
	signature := w.mirror.Pull(signatureOf("app", image.Digest))
	layers := slices.Repeat(signature.Blobs[1:], 1010)
	w.mirror.Push(signatureOf("app", image.Digest), Artifact(ocispec.Manifest{}, signature.Blobs[0], layers...))
	w.has(w.verify().is(pipeline.Faulty).finding(finding.MissingSignature).Message, "cosign")
	w.has(w.noWrites(w.publish).is(pipeline.Faulty).Images[0].Error, "cosign", "delete")
}

func TestAFoldersManifestOfTheWrongSizeIsWrittenAgain(t *testing.T) {
	w := newWorld(t)
	w.variables["MIRROR"] = "oci:" + w.path("out")
	child := w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[0]
	w.config("images: ${UP}/app:1")
	w.publish().ok()
	w.write("out/blobs/sha256/"+child.Digest.Encoded(), "")
	w.up.Push("app:2", List(child, TinyImage(arm64, "b").Build()))
	w.config("images: ${UP}/app:2")
	w.publish().ok()
	w.verify().ok()
}
