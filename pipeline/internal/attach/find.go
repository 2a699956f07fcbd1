package attach

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// The endings of digest tags.
const (
	signatures   = ".sig"
	attestations = ".att"
	sboms        = ".sbom"
)

// deepest bounds chains such as the signature of an SBOM of an image.
const deepest = 3

// Attachment is a manifest that is about a digest.
type Attachment struct {
	Subject digest.Digest
	// Ending is that of its digest tag, or "" for a referrer.
	Ending string
	// Node's Entry describes a referrer.
	Node *image.Node
}

// Tag is the tag that holds the attachment, or that lists it where there is no referrers API.
func (a Attachment) Tag() string { return tagOf(a.Subject, a.Ending) }

func tagOf(subject digest.Digest, ending string) string {
	return subject.Algorithm().String() + "-" + subject.Encoded()[:64] + ending
}

// Finder looks for attachments, with one tag listing and one probe for the
// referrers API in each repository. Its zero value is ready.
type Finder struct {
	listings together.Once[config.Reference, map[string]bool]
	hasAPI   together.Once[config.Reference, bool]
}

// Survey makes a repository's two requests early, so that Find need not wait for them.
func (f *Finder) Survey(ctx context.Context, from store.Reader, subject digest.Digest) error {
	return together.All(
		func() error { _, err := f.digestTags(ctx, from); return err },
		func() error { _, err := f.speaksReferrers(ctx, from, subject); return err },
	)
}

// digestTags is nil for a repository that does not list its tags.
func (f *Finder) digestTags(ctx context.Context, from store.Reader) (map[string]bool, error) {
	return f.listings.Do(ctx, from.Name(), func() (map[string]bool, error) {
		tags, err := from.Tags(ctx)
		if store.Refused(err) {
			return nil, nil
		}
		listed := map[string]bool{}
		for _, tag := range tags {
			if strings.HasPrefix(tag, "sha") {
				listed[tag] = true
			}
		}
		return listed, err
	})
}

func (f *Finder) speaksReferrers(ctx context.Context, from store.Reader, subject digest.Digest) (bool, error) {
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

func (f *Finder) find(ctx context.Context, from store.Reader, subject digest.Digest, depth int) (found []Attachment, err error) {
	listed, err := f.digestTags(ctx, from)
	if err != nil {
		return nil, err
	}
	mayExist := func(ending string) bool { return listed == nil || listed[tagOf(subject, ending)] }
	for _, ending := range slices.DeleteFunc([]string{signatures, attestations, sboms}, func(e string) bool { return !mayExist(e) }) {
		n, err := load(ctx, from, tagOf(subject, ending))
		if err != nil {
			return nil, err
		}
		if n != nil {
			found = append(found, Attachment{subject, ending, n})
		}
	}
	entries, err := f.referrers(ctx, from, subject, mayExist(""))
	if err != nil {
		return nil, err
	}
	referrers, err := loadEntries(ctx, from, entries)
	if err != nil {
		return nil, err
	}
	for _, n := range referrers {
		found = append(found, Attachment{subject, "", n})
	}
	for _, a := range slices.Clone(found) {
		if depth < deepest && (a.Ending == sboms || a.Ending == "" && !isBundle(a.Node)) {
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
func (f *Finder) referrers(ctx context.Context, from store.Reader, subject digest.Digest, tagMayExist bool) (entries []ocispec.Descriptor, err error) {
	switch api, err := f.speaksReferrers(ctx, from, subject); {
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
	list, err := open(ctx, from, tagOf(subject, ""))
	return entriesOf(list), err
}

func entriesOf(list *image.Node) (entries []ocispec.Descriptor) {
	if list != nil {
		for _, child := range list.Children {
			entries = append(entries, child.Entry)
		}
	}
	return entries
}

// open reads one manifest, and gives nil if it is not there.
func open(ctx context.Context, from store.Reader, ref string) (*image.Node, error) {
	n, err := image.Load(ctx, from, ref)
	if err != nil && store.Absent(ctx, from, ref, err) {
		return nil, nil
	}
	return n, err
}

// load is open with every manifest under it.
func load(ctx context.Context, from store.Reader, ref string) (*image.Node, error) {
	n, err := open(ctx, from, ref)
	if n == nil || err != nil {
		return nil, err
	}
	return n, n.ReadAll(ctx)
}

// loadEntries leaves out entries whose manifest was deleted, and sorts the rest.
func loadEntries(ctx context.Context, from store.Reader, entries []ocispec.Descriptor) ([]*image.Node, error) {
	nodes := make([]*image.Node, len(entries))
	err := together.Each(entries, func(i int, entry ocispec.Descriptor) (err error) {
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
	if entry.ArtifactType, entry.Annotations = n.ArtifactType, n.Annotations; entry.ArtifactType == "" {
		entry.ArtifactType = n.ConfigBlob.MediaType
	}
	return entry
}

func isBundle(n *image.Node) bool {
	return len(n.Layers) == 1 && strings.HasPrefix(n.Layers[0].MediaType, anyBundleType)
}

// bundles lists the Sigstore bundles on a digest.
func (f *Finder) bundles(ctx context.Context, from store.Reader, subject digest.Digest) ([]*image.Node, error) {
	entries, err := f.referrers(ctx, from, subject, true)
	if err != nil {
		return nil, err
	}
	// Some clients list a bundle under its config's type.
	nodes, err := loadEntries(ctx, from, slices.DeleteFunc(entries, func(e ocispec.Descriptor) bool {
		return e.ArtifactType != "" && e.ArtifactType != ocispec.MediaTypeEmptyJSON && !strings.HasPrefix(e.ArtifactType, anyBundleType)
	}))
	return slices.DeleteFunc(nodes, func(n *image.Node) bool { return !isBundle(n) }), err
}
