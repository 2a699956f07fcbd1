// Package sign stores signatures and other attachments on a mirror. It adds what
// is missing, and keeps what others have signed.
package sign

import (
	"cmp"
	"context"
	"errors"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/apply/transfer"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Settings say who signs, and how.
type Settings struct {
	Finder  *attach.Finder
	Signers []attach.Signer
	Formats attach.Formats
}

// Attacher writes one mirror's attachments. Only one image at a time works on a digest.
type Attacher struct {
	Settings Settings
	subjects sched.Once[store.Place, *subjectLock]
}

// subjectLock is held while an image works on a digest.
type subjectLock struct {
	*semaphore.Weighted
	// begun means that the run has worked on the digest before.
	begun bool
}

// Job is one image's work on one digest in one repository.
type Job struct {
	Uploader transfer.Uploader
	To       store.Writer
	Subject  ocispec.Descriptor
	// Own are the identities without which the image fails. The rest of the batch's are signed while there is room.
	Own []string
	// Also are those of the rest that are worth a write of their own, if nobody has signed them.
	Also []string
	// Arrival is the upload of the tree's manifests, if it is new and still on its way. Near its end the repository has
	// some of them. Nothing is attached before it has all.
	Arrival sched.Pending

	// children is set for a tree's root. Its signatures are made and their blobs uploaded while it waits for them.
	children sched.Pending
	// written is set for a child, which calls it once it has written its .sig.
	written func()
}

// mayAttach returns once the tree has arrived and, for its root, the children are signed.
func (j Job) mayAttach() error { return slices.Concat(j.children, j.Arrival).Wait() }

// subjectWork is a job at work.
type subjectWork struct {
	Job
	Settings
	wanted attach.Wanted
	// isNew means that the digest has only just come to the repository, and most likely has nothing attached.
	isNew bool
	// signed are the layers of the .sig, once the work is done.
	signed []ocispec.Descriptor
}

// attach adds what a batch wants on the job's digest. It writes the .sig tag last, so that it stands for the rest.
func (a *Attacher) attach(ctx context.Context, batch *Batch, job Job) error {
	key := store.In(job.To, job.Subject.Digest)
	work := &subjectWork{Job: job, Settings: a.Settings}
	// An original or an attachment is signed for no name, and so gets no bundle of ours either.
	copiesOnly := len(job.Own) == 0
	if copiesOnly {
		work.Signers = nil
	}
	lock := a.subjects.Get(key, func() *subjectLock { return &subjectLock{Weighted: semaphore.NewWeighted(1)} })
	if lock.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer lock.Release(1)
	wanted := batch.current(key)
	if copiesOnly && wanted.copied == len(wanted.Carry) {
		return nil
	}
	if wanted.workedOn && wanted.met == wanted.attachments() && work.isSignedIn(ctx, wanted.signatures) {
		return nil
	}
	work.wanted = wanted.Wanted
	work.isNew = !lock.begun && (job.Arrival != nil || job.Uploader.Brought(job.To, job.Subject.Digest))
	lock.begun = true
	defer a.Settings.Finder.ForgetSignatures(job.To, job.Subject.Digest)
	if err := work.run(ctx); err != nil {
		return err
	}
	if copiesOnly { // another tree may share the digest, and want it signed
		batch.recordCopies(key, wanted)
		return nil
	}
	batch.record(key, wanted, work.signed)
	return nil
}

// isSignedIn reports whether the layers of a .sig have all of the image's own signatures.
func (s *subjectWork) isSignedIn(ctx context.Context, layers []ocispec.Descriptor) bool {
	for _, identity := range s.Own {
		for _, signer := range s.Signers {
			if s.Formats.Sig && !attach.HoldsName(ctx, layers, signer, s.Subject.Digest, identity) {
				return false
			}
		}
	}
	return s.hasAlso(layers)
}

func (s *subjectWork) hasAlso(layers []ocispec.Descriptor) bool {
	return !s.Formats.Sig || !slices.ContainsFunc(s.Also, func(identity string) bool {
		payload := attach.SignedNameDigest(identity, s.Subject.Digest)
		return !slices.ContainsFunc(layers, func(layer ocispec.Descriptor) bool { return layer.Digest == payload })
	})
}

func (s *subjectWork) run(ctx context.Context) error {
	referrers := sched.Start(func(nearEnd func()) error { return s.addReferrers(ctx, nearEnd) })
	sbom := sched.Start(func(func()) error { return s.copySBOM(ctx) })
	attestations := sched.Start(func(nearEnd func()) error {
		write := tagWrite{suffix: attach.Attestations, after: s.Arrival, written: nearEnd}
		return s.addLayers(ctx, write, s.attestations())
	})
	others := slices.Concat(referrers, sbom, attestations, s.Arrival)
	write := tagWrite{suffix: attach.Signatures, after: slices.Concat(others, s.children), written: s.written}
	return cmp.Or(s.addLayers(ctx, write, s.signatures()), others.Wait())
}

func (s *subjectWork) carried(suffix string) (nodes []*image.Node) {
	for _, a := range s.wanted.Carry {
		if a.Suffix == suffix {
			nodes = append(nodes, a.Node)
		}
	}
	return nodes
}

// copySBOM leaves alone an SBOM that the mirror has already.
func (s *subjectWork) copySBOM(ctx context.Context) error {
	tag := digesttag.Of(s.Subject.Digest, attach.SBOMs)
	for _, sbom := range s.carried(attach.SBOMs) {
		if err := s.Arrival.Wait(); err != nil {
			return err
		}
		current, err := store.Lookup(ctx, s.To, tag)
		if errors.Is(err, store.ErrWithheld) {
			return nil
		}
		if err != nil {
			return err
		}
		if current != "" && current != sbom.Digest {
			continue
		}
		if err := s.Uploader.Contents(ctx, sbom, []store.Writer{s.To}); err != nil {
			return err
		}
		if current == "" {
			if err := s.Uploader.Manifest(ctx, s.To, tag, sbom.Manifest); err != nil {
				return err
			}
		}
	}
	return nil
}
