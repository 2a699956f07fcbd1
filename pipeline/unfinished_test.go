package pipeline_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// This file has what a later run does for a mirror that got a tree, but not all that is attached to it.

const attachmentWrites = "^PUT .*/manifests/sha256-"

func allTags(r *fake.Registry) string {
	return strings.Join(slices.Sorted(maps.Keys(r.Contents("app").Tags)), "\n")
}

// publishRefused fails at one mirror's writes of the manifests that match.
func (w *world) publishRefused(r *fake.Registry, pattern string) {
	w.Helper()
	r.SetHook(fake.On("^PUT .*/manifests/.*"+pattern, fake.Status(http.StatusBadRequest)))
	w.publish().is(pipeline.Failed)
	r.SetHook(nil)
}

// A replica is the harder case: once the first mirror serves the digest, the source is not read again.
func TestTheNextRunAddsWhicheverAttachmentOfANewTreeWasRefused(t *testing.T) {
	const attachments = 6
	for _, mirror := range []string{"first", "replica"} {
		for refused := range attachments {
			t.Run(fmt.Sprint(mirror, refused), func(t *testing.T) {
				w := newWorld(t)
				w.pushMislabelled()
				faulty, sound := w.mirror, w.withReplica()
				if mirror == "replica" {
					faulty, sound = sound, faulty
				}
				w.signed(oneReplica, "images: ${UP}/app:1")
				refuseOne := fake.After(refused, fake.First(1, fake.Status(http.StatusBadRequest)))
				faulty.SetHook(fake.On(attachmentWrites, refuseOne))
				w.has(w.publish().String(), "storing signatures")
				equal(w, "the tag", faulty.Digest("app:1"), "")

				w.publish().ok()
				equal(w, "the number of tags", len(faulty.Contents("app").Tags), attachments+1)
				equal(w, "the tags", allTags(faulty), allTags(sound))
				w.verify().ok()
			})
		}
	}
}

func TestAReplicaGetsTheAttachmentsThatItMissed(t *testing.T) {
	for _, signing := range []string{"", "signing: {key: cosign.key}"} {
		for _, sourceMoves := range []bool{false, true} {
			t.Run(fmt.Sprint(signing, " ", sourceMoves), func(t *testing.T) {
				w := newWorld(t)
				east := w.withReplica()
				healthy := w.pushFaulty("1").Children[0]
				attachTo(w.up, healthy.Digest, ".sig", 2)
				attachTo(w.up, healthy.Digest, ".att", 1)
				sbom := referrerOf(healthy, "application/spdx+json", NewBlob("application/spdx+json", []byte("{ }")))
				w.up.Push("app:"+sbom.Digest.String(), sbom)
				w.up.Push("app:sha256-"+healthy.Digest.Encoded(), List(sbom))
				w.config(signing, oneReplica, "images: ${UP}/app:1")
				east.SetHook(fake.On(attachmentWrites, fake.Status(http.StatusBadRequest)))
				w.has(w.publish().String(), "storing signatures")

				east.SetHook(nil)
				if sourceMoves {
					w.pushFaulty("2")
				}
				w.publish().ok()
				w.has(allTags(east), healthy.Digest.Encoded()+".att", healthy.Digest.Encoded()+"\n")
				equal(w, "the tags", allTags(east), allTags(w.mirror))
				upstreams := w.up.Pull(signatureOf("app", healthy.Digest)).Blobs[1]
				w.has(string(east.Pull(signatureOf("app", healthy.Digest)).Content), upstreams.Digest.String())
			})
		}
	}
}

// saltedKeyring never makes the same signature twice, like ECDSA.
type saltedKeyring struct{ keyring }

func (saltedKeyring) Signers(_ context.Context, s config.Signing, _ *http.Client) ([]pipeline.Signer, error) {
	return []pipeline.Signer{saltedSigner{keyNamed(s.Key), new(atomic.Int64)}}, nil
}

type saltedSigner struct {
	fake.Signer
	made *atomic.Int64
}

func (s saltedSigner) Sign(ctx context.Context, mediaType string, payload []byte) (ocispec.Descriptor, error) {
	layer, err := s.Signer.Sign(ctx, mediaType, payload)
	if layer.Annotations != nil {
		layer.Annotations["salt"] = fmt.Sprint(s.made.Add(1))
	}
	return layer, err
}

func TestAReplicaThatLacksOnlyItsTagGetsNoSecondSignatures(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	w.pushMislabelled()
	w.signed(oneReplica, "images: ${UP}/app:1")
	w.options.Keyring = saltedKeyring{}
	east.SetHook(fake.On("^PUT .*/manifests/1$", fake.Status(http.StatusBadRequest)))
	w.publish().is(pipeline.Failed)
	east.SetHook(nil)
	east.Requests()
	w.publish().ok()
	equal(w, "the writes", strings.Join(east.Writes(), "\n"), "PUT /v2/app/manifests/1")
}

func TestARollbackTakesNothingFromAnotherMirrorThatItHasItself(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	w.config("signing: {key: cosign.key, formats: [bundle]}", oneReplica, "images: ${UP}/app:1")
	w.pushFaulty("1")
	earlier := w.publish().ok().Images[0].Digest
	w.pushFaulty("2")
	w.publish().ok()
	w.mirror.Requests()
	east.Requests()
	w.rollBack(pipeline.RollbackOptions{}).ok()
	requests := append(w.mirror.Requests(), east.Requests()...)
	equal(w, "reads of the earlier index", matching(requests, "GET /v2/app/manifests/"+earlier.String()), 2)
}
