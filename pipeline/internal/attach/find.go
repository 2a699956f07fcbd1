package attach

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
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
	tagged     sched.Once[subjectIn, map[string]digest.Digest]
	listings   sched.Once[config.Reference, map[string]bool]
	hasAPI     sched.Once[config.Reference, bool]
	signatures signatures
}

// Survey asks for a digest's tags early, so that Find need not wait for them.
func (f *Finder) Survey(ctx context.Context, from store.Reader, subject digest.Digest) error {
	_, err := f.digestTags(ctx, from, subject)
	return err
}

// HasReferrersAPI asks each repository once.
func (f *Finder) HasReferrersAPI(ctx context.Context, from store.Reader, subject digest.Digest) (bool, error) {
	return f.hasAPI.Do(ctx, from.Name(), func() (bool, error) {
		_, err := from.Referrers(ctx, subject)
		if errors.Is(err, store.ErrNoReferrersAPI) {
			return false, nil
		}
		return true, err
	})
}

// Find lists a digest's attachments, and theirs.
func (f *Finder) Find(ctx context.Context, from store.Reader, subject digest.Digest) ([]Attachment, error) {
	return f.find(ctx, from, subject, 1)
}

func (f *Finder) find(
	ctx context.Context, from store.Reader, subject digest.Digest, depth int,
) (found []Attachment, err error) {
	tagged, err := f.digestTags(ctx, from, subject)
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
		found = append(found, Attachment{Subject: subject, Node: n})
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

// referrers asks the API, or else reads the tag that stands in for it.
func (f *Finder) referrers(
	ctx context.Context, from store.Reader, subject digest.Digest, tagMayExist bool,
) (entries []ocispec.Descriptor, err error) {
	switch api, err := f.HasReferrersAPI(ctx, from, subject); {
	case err != nil:
		return nil, err
	case api:
		if entries, err = from.Referrers(ctx, subject); !errors.Is(err, store.ErrNoReferrersAPI) {
			return entries, err
		}
	}
	if !tagMayExist {
		return nil, nil
	}
	index, err := Open(ctx, from, digesttag.Of(subject, ""))
	return EntriesOf(index), err
}

// EntriesOf lists the entries of an index, which may be nil.
func EntriesOf(index *image.Node) (entries []ocispec.Descriptor) {
	if index != nil {
		for _, child := range index.Children {
			entries = append(entries, child.Entry)
		}
	}
	return entries
}

// Open reads one manifest, and gives nil if it is not there.
func Open(ctx context.Context, from store.Reader, ref string) (*image.Node, error) {
	n, err := image.Load(ctx, from, ref)
	if err != nil && store.Absent(ctx, from, ref, err) {
		return nil, nil
	}
	return n, err
}

// load is Open with every manifest under it.
func load(ctx context.Context, from store.Reader, ref string) (*image.Node, error) {
	n, err := Open(ctx, from, ref)
	if n == nil || err != nil {
		return nil, err
	}
	return n, n.ReadAll(ctx)
}

// LoadEntries leaves out entries whose manifest was deleted, and sorts the rest.
func LoadEntries(ctx context.Context, from store.Reader, entries []ocispec.Descriptor) ([]*image.Node, error) {
	nodes := make([]*image.Node, len(entries))
	err := sched.Each(entries, func(i int, entry ocispec.Descriptor) (err error) {
		if entry.Digest.Validate() != nil {
			return nil
		}
		if nodes[i], err = load(ctx, from, entry.Digest.String()); nodes[i] != nil {
			nodes[i].Entry = referrerEntry(nodes[i])
		}
		return err
	})
	nodes = slices.DeleteFunc(nodes, func(n *image.Node) bool { return n == nil })
	slices.SortFunc(nodes, func(a, b *image.Node) int { return strings.Compare(a.Digest.String(), b.Digest.String()) })
	return nodes, err
}

// referrerEntry describes a manifest as the referrers API would.
func referrerEntry(n *image.Node) ocispec.Descriptor {
	entry := n.Descriptor()
	entry.ArtifactType, entry.Annotations = cmp.Or(n.ArtifactType, n.ConfigBlob.MediaType), n.Annotations
	return entry
}

// IsBundle reports whether a manifest holds a Sigstore bundle.
func IsBundle(n *image.Node) bool {
	return len(n.Layers) == 1 && strings.HasPrefix(n.Layers[0].MediaType, anyBundleType)
}

// Bundles lists the Sigstore bundles on a digest.
func (f *Finder) Bundles(ctx context.Context, from store.Reader, subject digest.Digest) ([]*image.Node, error) {
	entries, err := f.referrers(ctx, from, subject, true)
	if err != nil {
		return nil, err
	}
	// Some clients list a bundle under its config's type.
	nodes, err := LoadEntries(ctx, from, slices.DeleteFunc(entries, func(e ocispec.Descriptor) bool {
		return e.ArtifactType != "" && e.ArtifactType != ocispec.MediaTypeEmptyJSON &&
			!strings.HasPrefix(e.ArtifactType, anyBundleType)
	}))
	return slices.DeleteFunc(nodes, func(n *image.Node) bool { return !IsBundle(n) }), err
}
