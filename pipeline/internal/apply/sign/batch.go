package sign

import (
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Batch is all that some images want attached. The first of them to reach a digest attaches it all, and the others
// only look for their own signatures in what that one left. Its zero value is ready.
type Batch struct {
	mu     sync.Mutex
	wanted map[store.Place]*wantedSignatures
	added  map[addition]bool
}

// wantedSignatures is what a batch wants on one digest in one repository.
type wantedSignatures struct {
	attach.Wanted
	// nested are the digests of attachments that have attachments of their own.
	nested []digest.Digest
	// signatures are the layers of the .sig when the digest was last worked on, and met is how many repairs and
	// carried attachments were wanted then.
	signatures []ocispec.Descriptor
	met        int
	workedOn   bool
	// copied is how many of the carried attachments a job that signs nothing has put on the mirror.
	copied int
}

func (d wantedSignatures) attachments() int { return len(d.Repairs) + len(d.Carry) }

// addition is one thing that is wanted. Only one field follows the place.
type addition struct {
	store.Place
	identity, repair, attachment string
	nested                       digest.Digest
}

// Add leaves out what the batch has already.
func (b *Batch) Add(repository config.Reference, subject digest.Digest, wanted attach.Wanted) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.wanted == nil {
		b.wanted, b.added = map[store.Place]*wantedSignatures{}, map[addition]bool{}
	}
	isNew := func(a addition) bool {
		defer func() { b.added[a] = true }()
		return !b.added[a]
	}
	own := store.At(repository, subject)
	d := b.wantedOn(own)
	for _, identity := range wanted.Identities {
		if isNew(addition{Place: own, identity: identity}) {
			d.Identities = append(d.Identities, identity)
		}
	}
	for _, repair := range wanted.Repairs {
		if isNew(addition{Place: own, repair: string(repair)}) {
			d.Repairs = append(d.Repairs, repair)
		}
	}
	for _, a := range wanted.Carry {
		about := store.At(repository, a.Subject)
		if about != own && isNew(addition{Place: own, nested: a.Subject}) {
			d.nested = append(d.nested, a.Subject)
		}
		if isNew(addition{Place: about, attachment: a.Node.Digest.String() + a.Suffix}) {
			b.wantedOn(about).Carry = append(b.wantedOn(about).Carry, a)
		}
	}
}

func (b *Batch) wantedOn(at store.Place) *wantedSignatures {
	if b.wanted[at] == nil {
		b.wanted[at] = &wantedSignatures{}
	}
	return b.wanted[at]
}

// current is a copy that later additions do not change.
func (b *Batch) current(at store.Place) wantedSignatures {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *b.wantedOn(at)
}

// recordCopies is record for work that has only carried attachments.
func (b *Batch) recordCopies(at store.Place, done wantedSignatures) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wanted[at].copied = len(done.Carry)
}

// record notes that what was wanted when the work began is on the mirror.
func (b *Batch) record(at store.Place, done wantedSignatures, signatures []ocispec.Descriptor) {
	signatures = slices.Clone(signatures)
	for i := range signatures {
		signatures[i].Data = nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	d := b.wanted[at]
	d.signatures, d.met, d.workedOn = signatures, done.attachments(), true
}
