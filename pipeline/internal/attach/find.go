package attach

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// The suffixes of digest tags.
const (
	Signatures   = ".sig"
	Attestations = ".att"
	SBOMs        = ".sbom"
)

// maxDepth bounds chains such as the signature of an SBOM of an image.
const maxDepth = 3

// Attachment is a manifest that is about a digest.
type Attachment struct {
	Subject digest.Digest
	// Suffix is that of its digest tag, or "" for a referrer.
	Suffix string
	// Node's Entry describes a referrer.
	Node *image.Node
	// Lost means that the source no longer has all of its blobs.
	Lost bool
}

// Wanted is what should be attached to one digest in one repository.
type Wanted struct {
	// Identities are the names to sign.
	Identities []string
	// Repairs are the predicates of repair attestations.
	Repairs []json.RawMessage
	// Carry has the source's own attachments.
	Carry []Attachment
}

// Tag is the tag that holds the attachment, or that lists it where there is no referrers API.
func (a Attachment) Tag() string { return digesttag.Of(a.Subject, a.Suffix) }

// Name is the attachment's tag, or the digest of a referrer.
func (a Attachment) Name() string {
	if a.Suffix == "" {
		return a.Node.Digest.String()
	}
	return a.Tag()
}

// Finder looks for attachments. It asks once for each digest's tags, and probes each repository once for the
// referrers API. Its zero value is ready.
type Finder struct {
	tagged     sched.Once[store.Place, map[string]digest.Digest]
	listings   sched.Once[config.Reference, []string]
	hasAPI     sched.Once[config.Reference, bool]
	signatures signatures
	blobs      foundBlobs
	surveys    surveys
}

func (f *Finder) find(
	ctx context.Context, from store.Reader, subject digest.Digest, depth int,
) (found []Attachment, err error) {
	tagged, err := f.surveyedTags(ctx, from, subject)
	if err != nil {
		return nil, err
	}
	for _, suffix := range []string{Signatures, Attestations, SBOMs} {
		if tagged[suffix] == "" {
			continue
		}
		n, err := image.LoadAll(ctx, from, tagged[suffix].String())
		if err != nil {
			return nil, err
		}
		found = append(found, Attachment{Subject: subject, Suffix: suffix, Node: n})
	}
	entries, err := f.referrers(ctx, from, subject, tagged[""] != "")
	if err != nil {
		return nil, err
	}
	referrers, err := LoadEntries(ctx, from, entries)
	if err != nil {
		return nil, err
	}
	for _, n := range referrers {
		// Harbor also lists a .sig, which has no subject, and travels under its tag.
		if image.LinksOf(n.Manifest).Subject != "" {
			found = append(found, Attachment{Subject: subject, Node: n})
		}
	}
	for _, a := range slices.Clone(found) {
		if depth < maxDepth && (a.Suffix == SBOMs || a.Suffix == "" && !IsBundle(a.Node)) {
			nested, err := f.find(ctx, from, a.Node.Digest, depth+1)
			if err != nil {
				return nil, err
			}
			found = append(found, nested...)
		}
	}
	return found, nil
}

// Open reads the manifest under a tag, and gives nil if it is not there.
func Open(ctx context.Context, from store.Reader, tag string) (*image.Node, error) {
	n, err := image.Load(ctx, from, tag)
	if err != nil && store.Absent(ctx, from, tag, err) {
		return nil, nil
	}
	return n, err
}

// BySubject has attachments under the digest that they travel with.
type BySubject map[digest.Digest][]Attachment

// WithoutBuildAttestations leaves out BuildKit's attestations, which in their newer form are referrers too, and what
// is attached to them.
func (b BySubject) WithoutBuildAttestations() BySubject {
	kept := BySubject{}
	for subject, all := range b {
		left := map[digest.Digest]bool{}
		for _, a := range all { // each comes after the one that it is about
			if a.Node.ArtifactType == store.DockerAttestation || left[a.Subject] {
				left[a.Node.Digest] = true
			} else {
				kept[subject] = append(kept[subject], a)
			}
		}
	}
	return kept
}

// FindAll lists each node's attachments, and theirs, in the repository that it came from.
func (f *Finder) FindAll(ctx context.Context, nodes []*image.Node) (BySubject, error) {
	lists, err := sched.Map(nodes, func(n *image.Node) ([]Attachment, error) {
		return f.find(ctx, n.From, n.KnownDigest(), 1)
	})
	found := BySubject{}
	for i, n := range nodes {
		if len(lists[i]) > 0 {
			found[n.KnownDigest()] = lists[i]
		}
	}
	return found, err
}

// digestTags gives what a subject's tags hold, by suffix, and leaves out those that do not exist.
func (f *Finder) digestTags(
	ctx context.Context, from store.Reader, subject digest.Digest,
) (map[string]digest.Digest, error) {
	return f.tagged.Do(ctx, store.In(from, subject), func() (map[string]digest.Digest, error) {
		return f.askByName(ctx, from, subject, func(string) bool { return true })
	})
}

// askByName is digestTags for those that may exist. A HEAD costs none of Docker Hub's pulls.
func (f *Finder) askByName(
	ctx context.Context, from store.Reader, subject digest.Digest, mayExist func(tag string) bool,
) (bySuffix map[string]digest.Digest, err error) {
	suffixes := []string{Signatures, Attestations, SBOMs, ""}
	found, err := sched.Map(suffixes, func(suffix string) (digest.Digest, error) {
		if !mayExist(digesttag.Of(subject, suffix)) {
			return "", nil
		}
		if suffix == "" {
			if api, err := f.HasReferrersAPI(ctx, from, subject); api || err != nil {
				return "", err
			}
		}
		return f.resolve(ctx, from, digesttag.Of(subject, suffix))
	})
	for i, d := range found {
		if d == "" {
			continue
		}
		if bySuffix == nil {
			bySuffix = map[string]digest.Digest{} // most subjects have none, and a run keeps them all
		}
		bySuffix[suffixes[i]] = d
	}
	return bySuffix, err
}

// resolve gives "" for a tag that does not exist, or is withheld.
func (f *Finder) resolve(ctx context.Context, from store.Reader, tag string) (digest.Digest, error) {
	// On disk the list is whole, and costs nothing.
	if from.Name().Host == "" && f.listLacks(ctx, from, tag) {
		return "", nil
	}
	found, err := from.Resolve(ctx, tag)
	switch {
	case err == nil:
		return found, nil
	case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrWithheld):
		return "", nil
	case store.Refused(err) && (f.listLacks(ctx, from, tag) || store.Absent(ctx, from, tag, err)):
		return "", nil // some registries refuse to talk about what is missing
	}
	return "", err
}

// listLacks reports whether a repository's tags can be listed, and a digest tag is not among them.
func (f *Finder) listLacks(ctx context.Context, from store.Reader, tag string) bool {
	listed, err := f.listings.Do(ctx, from.Name(), func() ([]string, error) {
		tags, err := from.Tags(ctx)
		return filter.SortedSet(filter.Where(tags, digesttag.Is)), err
	})
	_, found := slices.BinarySearch(listed, tag)
	return err == nil && !found
}
