package pipeline_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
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
	w.has(w.publish().String(), "storing signatures")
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

func layersOf(r *fake.Registry, name string) int {
	if r.Digest(name) == "" {
		return 0
	}
	return len(r.Pull(name).Blobs) - 1
}

// withUnfinishedReplica gives a replica that has a repaired tree without its attestation, and the name of that.
func (w *world) withUnfinishedReplica() (east *fake.Registry, attestations string) {
	east = w.withReplica()
	w.pushFaulty("1")
	w.signed(oneReplica, "images: ${UP}/app:1")
	w.publishRefused(east, `\.att$`)
	return east, attestationsOf(w.mirror.Digest("app:1"))
}

func TestAReplicasNameWaitsUntilItIsKnownWhatItMissed(t *testing.T) {
	w := newWorld(t)
	east, attestations := w.withUnfinishedReplica()
	w.mirror.SetHook(fake.On(`\.att$`, fake.Status(http.StatusBadRequest)))
	w.has(w.publish().is(pipeline.Failed).String(), "a mirror that cannot be read")
	equal(w, "the tag", east.Digest("app:1"), "")
	w.mirror.SetHook(nil)
	w.publish().ok()
	equal(w, "the replica's attestations", layersOf(east, attestations), 1)
}

func TestARootsBundleDoesNotStandForUpstreamsAttachments(t *testing.T) {
	for _, formats := range []string{"bundle", "sig, bundle"} {
		t.Run(formats, func(t *testing.T) {
			w := newWorld(t)
			east := w.withReplica()
			index := w.up.Push("app:1", TinyList("a", amd64, arm64))
			attachTo(w.up, index.Digest, ".att", 1)
			w.config("signing: {key: cosign.key, formats: ["+formats+"]}", oneReplica, "images: ${UP}/app:1")
			w.publishRefused(east, `\.att$`)
			w.publish().ok()
			equal(w, "the replica's attestations", layersOf(east, attestationsOf(index.Digest)), 1)
		})
	}
}

func TestACopyFromUpstreamIsSaidToLackWhatAnotherMirrorMayHave(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	index := w.up.Push("app:1", TinyList("a", amd64, arm64))
	attachTo(w.up, index.Digest, ".att", 1)
	w.config(oneReplica, "images: ${UP}/app:1")
	east.SetHook(fake.Status(http.StatusBadRequest))
	w.publish().is(pipeline.Failed)
	east.SetHook(nil)
	w.mirror.SetHook(fake.On(`\.att$`, fake.Status(http.StatusBadRequest)))
	w.has(w.publish().ok().imageNotes(), index.Digest.String()+" may lack attachments")
	w.mirror.SetHook(nil)
	w.recheck().ok()
	equal(w, "the replica's attestations", layersOf(east, attestationsOf(index.Digest)), 1)
}

func TestAHistoryIsKeptThoughItIsNotKnownWhatItMissed(t *testing.T) {
	w := newWorld(t)
	east, _ := w.withUnfinishedReplica()
	earlier := w.mirror.Digest("app:1")
	w.pushFaulty("2")
	w.mirror.SetHook(fake.Status(http.StatusBadRequest))
	w.has(w.publish().is(pipeline.Failed).imageNotes(), earlier.String()+" may lack attachments")
	equal(w, "the history", east.Digest(historyOf(earlier)), earlier)
}

func TestAFinishedCopyIsTakenBeforeAnUnfinishedOne(t *testing.T) {
	w := newWorld(t)
	east, west := w.withReplicas()
	w.pushFaulty("1")
	east.SetHook(fake.On(`^PUT .*\.att$`, fake.Status(http.StatusBadRequest)))
	w.publishRefused(w.mirror, `\.att$`)
	east.SetHook(nil)
	attestations := attestationsOf(west.Digest("k8s/app:1"))
	w.pushFaulty("2")
	w.publish().ok()
	equal(w, "the first mirror's attestations", layersOf(w.mirror, attestations), 1)
	equal(w, "the east's", layersOf(east, attestations), 1)
}

func TestAReplicaThatHidesItsUnsignedCopyIsFinished(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	child := w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[0]
	w.signed(oneReplica, "images: ${UP}/app:1")
	w.publishRefused(east, child.Digest.Encoded()+`\.sig$`)
	east.SetHook(east.BlockingUnsigned())
	w.publish().ok()
	w.verify().ok()
}

func TestAnAttachmentThatTheOtherMirrorWithholdsIsNamed(t *testing.T) {
	w := newWorld(t)
	_, attestations := w.withUnfinishedReplica()
	w.mirror.SetHook(w.mirror.BlockingUnsigned())
	w.has(w.publish().ok().runNotes(), withheldNote, attestations)
}

func TestAReplicaGetsTheAttestationOfANewKey(t *testing.T) {
	for _, before := range []string{"", "signing: {key: old.key}"} {
		t.Run(before, func(t *testing.T) {
			w := newWorld(t)
			east := w.withReplica()
			w.pushFaulty("1")
			w.config(before, oneReplica, "images: ${UP}/app:1")
			attestations := attestationsOf(w.publish().ok().Images[0].Digest)
			w.signed(oneReplica, "images: ${UP}/app:1")
			w.publishRefused(east, `\.att$`)
			w.publish().ok()
			equal(w, "the replica's attestations", layersOf(east, attestations), layersOf(w.mirror, attestations))
		})
	}
}

func TestAReplicaGetsWhatUpstreamHasAddedToASharedPlatform(t *testing.T) {
	for _, suffix := range []string{".att", ".sig"} {
		t.Run(suffix, func(t *testing.T) {
			w := newWorld(t)
			east := w.withReplica()
			shared := w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[0]
			attachTo(w.up, shared.Digest, suffix, 1)
			w.config(oneReplica, "images: ${UP}/app:1")
			w.publish().ok()
			w.up.Push("app:2", List(shared, TinyImage(arm64, "b").Build()))
			attachTo(w.up, shared.Digest, suffix, 2)
			w.config(oneReplica, "images: ['${UP}/app:1', '${UP}/app:2']")
			w.publishRefused(east, suffix+"$")
			w.publish().ok()
			equal(w, "the replica's layers", layersOf(east, "app:sha256-"+shared.Digest.Encoded()+suffix), 2)
		})
	}
}

func TestTheBundleThatSignsWaitsForTheRepairs(t *testing.T) {
	w := newWorld(t)
	w.mirror = fake.NewRegistryWithReferrers(t)
	w.variables["MIRROR"] = w.mirror.Host
	w.pushFaulty("1")
	w.config("images: ${UP}/app:1")
	repaired := w.publish().ok().Images[0].Digest
	w.config("signing: {key: cosign.key, formats: [bundle]}", "images: ${UP}/app:1")
	w.mirror.SetHook(fake.On("^PUT .*/manifests/", func(to http.ResponseWriter, r *http.Request, next http.Handler) {
		body := Must(io.ReadAll(r.Body))
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte("/repair/v1")) {
			to.WriteHeader(http.StatusBadRequest)
			return
		}
		next.ServeHTTP(to, r)
	}))
	w.publish().is(pipeline.Failed)
	w.mirror.SetHook(nil)
	w.publish().ok()
	_, _, listed := w.mirror.Call(http.MethodGet, "app/referrers/"+repaired.String(), "", nil)
	equal(w, "bundles on the index", bytes.Count(listed, []byte(`"digest"`)), 2)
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
	salt := strings.Repeat(" ", int(s.made.Add(1)))
	if !strings.Contains(mediaType, "simplesigning") {
		return s.Signer.Sign(ctx, mediaType, slices.Concat(payload, []byte(salt)))
	}
	layer, err := s.Signer.Sign(ctx, mediaType, payload)
	layer.Annotations["salt"] = salt
	return layer, err
}

func TestAReplicaThatLacksOnlyItsTagGetsNoSecondSignatures(t *testing.T) {
	for _, formats := range []string{"sig", "bundle", "sig, bundle"} {
		t.Run(formats, func(t *testing.T) {
			w := newWorld(t)
			east := w.withReplica()
			w.pushMislabelled()
			w.config("signing: {key: cosign.key, formats: ["+formats+"]}", oneReplica, "images: ${UP}/app:1")
			w.options.Keyring = saltedKeyring{}
			east.SetHook(fake.On("^PUT .*/manifests/1$", fake.Status(http.StatusBadRequest)))
			w.publish().is(pipeline.Failed)
			east.SetHook(nil)
			east.Requests()
			w.publish().ok()
			equal(w, "the writes", strings.Join(east.Writes(), "\n"), "PUT /v2/app/manifests/1")
		})
	}
}

func TestAReplicaThatMissedANewNameSignsOnlyThat(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	index := w.up.Push("app:1", TinyList("a", amd64, arm64))
	w.up.Push("app:2", index)
	w.options.Keyring = saltedKeyring{}
	w.signed(oneReplica, "images: ${UP}/app:1")
	w.publish().ok()
	w.signed(oneReplica, "images: ['${UP}/app:1', '${UP}/app:2']")
	w.publishRefused(east, `\.sig$`)
	w.publish().ok()
	const names, mirrors = 2, 2
	equal(w, "the replica's signatures", layersOf(east, signatureOf("app", index.Digest)), names*mirrors)
}

func TestAReplicasSignedPlatformsGetNoSecondSignatures(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	index := w.up.Push("app:1", TinyList("a", amd64, arm64))
	w.signed(oneReplica, "images: ${UP}/app:1")
	w.options.Keyring = saltedKeyring{}
	w.publishRefused(east, index.Digest.Encoded()+`\.sig$`)
	childs := signatureOf("app", index.Children[0].Digest)
	before := east.Pull(childs).Digest
	w.publish().ok()
	equal(w, "a platform's signatures", east.Digest(childs), before)
	w.verify().ok()
}

func TestARollbackTakesNothingFromAnotherMirrorThatItHasItself(t *testing.T) {
	for _, signing := range []string{"", "signing: {key: cosign.key, formats: [bundle]}"} {
		t.Run(signing, func(t *testing.T) {
			w := newWorld(t)
			east := w.withReplica()
			w.config(signing, oneReplica, "images: ${UP}/app:1")
			w.pushFaulty("1")
			earlier := w.publish().ok().Images[0].Digest
			w.pushFaulty("2")
			w.publish().ok()
			w.mirror.Requests()
			east.Requests()
			w.rollBack(pipeline.RollbackOptions{}).ok()
			requests := append(w.mirror.Requests(), east.Requests()...)
			equal(w, "reads of the earlier index", matching(requests, "GET /v2/app/manifests/"+earlier.String()), 2)
		})
	}
}
