package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// FormatError is content that arrived whole and cannot be understood.
type FormatError struct {
	Reason string
	// Names is the digest that Reason names as the faulty piece, if it names one.
	Names digest.Digest
}

func (e *FormatError) Error() string { return e.Reason }

func malformed(format string, args ...any) error {
	return &FormatError{Reason: fmt.Sprintf(format, args...)}
}

// malformedPiece is malformed for a manifest or a config.
func malformedPiece(kind string, d digest.Digest, format string, args ...any) error {
	return &FormatError{Reason: fmt.Sprintf("the %s %s %s", kind, d, fmt.Sprintf(format, args...)), Names: d}
}

// Load fetches a manifest, and every index inside it. The other entries stay
// Unread, so that platforms which nobody wants cost nothing.
func Load(ctx context.Context, from store.Reader, ref string) (*Node, error) {
	root := &Node{From: from, size: &treeSize{}}
	return root, root.load(ctx, ref, 1, new(atomic.Int64))
}

// LoadAll is Load with every manifest read.
func LoadAll(ctx context.Context, from store.Reader, ref string) (*Node, error) {
	root, err := Load(ctx, from, ref)
	if err != nil {
		return nil, err
	}
	return root, root.ReadAll(ctx)
}

// ReadAll fetches every manifest under the node that is still unread.
func (n *Node) ReadAll(ctx context.Context) error {
	err := sched.EachUpTo(AtOnce, n.Leaves(), func(_ int, leaf *Node) error { return leaf.Read(ctx) })
	return cmp.Or(n.CheckSize(), err)
}

// AtOnce is how many entries of one index, or blobs of one image, are read side by side.
const AtOnce = 32

func (n *Node) load(ctx context.Context, ref string, depth int, entries *atomic.Int64) error {
	m, err := n.fetch(ctx, ref)
	if err != nil {
		return err
	}
	if err := n.Parse(m); err != nil || n.Kind != Index {
		return err
	}
	if err := cmp.Or(
		limits.Check("the nesting of indexes", depth, limits.IndexDepth),
		limits.Check("the number of entries in an index", entries.Add(int64(len(n.Children))), limits.IndexEntries),
	); err != nil {
		return err
	}
	lists := filter.Where(n.Children, func(c *Node) bool { return IsIndex(c.Entry.MediaType) })
	return sched.EachUpTo(AtOnce, lists, func(_ int, list *Node) error {
		err := list.load(ctx, list.Entry.Digest.String(), depth+1, entries)
		if errors.Is(err, store.ErrNotFound) {
			return nil // it stays unread, and Read reports it
		}
		return err
	})
}

// fetch counts the size that the entry states before it asks, and the rest when it knows.
func (n *Node) fetch(ctx context.Context, ref string) (store.Manifest, error) {
	stated := min(n.Entry.Size, limits.ManifestBytes)
	if err := n.size.add(stated); err != nil {
		return store.Manifest{}, err
	}
	get := n.prefetched
	if get == nil {
		get = func() (store.Manifest, error) { return n.From.Manifest(ctx, ref) }
	}
	m, err := get()
	if err != nil {
		return m, err
	}
	return m, n.size.add(int64(len(m.Raw)) - stated)
}

// Prefetch starts to fetch the manifest of an Unread node for Read, and returns at once. It leaves one that is far
// larger than builders write, for which memory has to be waited for.
func (n *Node) Prefetch(ctx context.Context) {
	const usualBytes = 32 << 10
	if n.Kind != Unread || n.Entry.Size > usualBytes {
		return
	}
	from, ref := n.From, n.Entry.Digest.String()
	get := sync.OnceValues(func() (store.Manifest, error) { return from.Manifest(ctx, ref) })
	n.prefetched = get
	go func() { _, _ = get() }() // Read gets the error
}

// IsIndex reports whether a media type is that of a manifest list, in either format.
func IsIndex(mediaType string) bool {
	return mediaType == ocispec.MediaTypeImageIndex || mediaType == store.DockerList
}

// Read fetches the manifest of an Unread node.
func (n *Node) Read(ctx context.Context) error {
	if n.Kind != Unread {
		return nil
	}
	m, err := n.fetch(ctx, n.Entry.Digest.String())
	if err != nil {
		return err
	}
	if IsIndex(m.MediaType) {
		return malformed("the entry %s says %s, but it is an index", n.Entry.Digest, n.Entry.MediaType)
	}
	return n.Parse(m)
}

// Parse fills the node in from its manifest.
func (n *Node) Parse(m store.Manifest) error {
	if m.MediaType == store.DockerSchema1 {
		return malformed("it is a Docker schema 1 image, which current runtimes do not pull")
	}
	endParsing, err := beginParsing(m.Raw)
	if err != nil {
		return err
	}
	defer endParsing()
	var body struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	if err := json.Unmarshal(m.Raw, &body); err != nil {
		return malformedPiece("manifest", m.Digest, "is not valid: %v", err)
	}
	list := IsIndex(m.MediaType)
	named := append(slices.Clone(body.Layers), body.Config)
	switch {
	case len(body.Manifests) > 0 && (!list || len(body.Layers) > 0):
		// Clients would disagree on which of the two it is.
		return malformedPiece("manifest", m.Digest, "is both an index and an image")
	case list:
		named = body.Manifests
	case m.MediaType != ocispec.MediaTypeImageManifest && m.MediaType != store.DockerManifest:
		return malformedPiece("manifest", m.Digest, "has the unknown media type %q", m.MediaType)
	}
	for _, d := range named {
		if d.Digest.Validate() != nil || d.Size < 0 {
			return malformedPiece("manifest", m.Digest, "names the invalid digest %q or size %d", d.Digest, d.Size)
		}
	}
	if err := limits.Check("the number of layers in an image", len(body.Layers), limits.Layers); err != nil {
		return err
	}
	n.Manifest, n.ArtifactType, n.Annotations = m, body.ArtifactType, body.Annotations
	if list {
		n.Kind, n.Children = Index, nil
		for _, entry := range body.Manifests {
			n.Children = append(n.Children, &Node{Entry: entry, From: n.From, size: n.size})
		}
		return nil
	}
	n.Kind, n.ConfigBlob, n.Layers = Artifact, body.Config, body.Layers
	if t := body.Config.MediaType; (t == ocispec.MediaTypeImageConfig || t == store.DockerConfig) &&
		!n.IsAttestation() {
		n.Kind = Image
	}
	return nil
}

// ReadConfig fetches and parses an image's config, after its manifest if that is unread.
func (n *Node) ReadConfig(ctx context.Context) error {
	if err := n.Read(ctx); err != nil || n.Kind != Image || n.RawConfig != nil {
		return err
	}
	if err := limits.Check("a config's size in bytes", n.ConfigBlob.Size, limits.ConfigBytes); err != nil {
		return err
	}
	if err := n.size.add(n.ConfigBlob.Size); err != nil {
		return err
	}
	raw, err := store.ReadBlob(ctx, n.From, n.ConfigBlob)
	if err != nil {
		return err
	}
	return n.SetConfig(raw)
}

// SetConfig parses a config into the node.
func (n *Node) SetConfig(raw []byte) error {
	endParsing, err := beginParsing(raw)
	if err != nil {
		return err
	}
	defer endParsing()
	var parsed Config
	if err := json.Unmarshal(raw, &parsed); err != nil {
		return malformedPiece("config", n.ConfigBlob.Digest, "is not valid: %v", err)
	}
	n.RawConfig, n.Config = raw, parsed
	return nil
}

// treeSize adds up the manifests and configs that have been read under one root. A nil treeSize counts nothing.
type treeSize struct{ bytes atomic.Int64 }

func (t *treeSize) add(bytes int64) error {
	if t == nil {
		return nil
	}
	return limits.Check("the size in bytes of an image's manifests and configs together",
		t.bytes.Add(max(0, bytes)), limits.TreeBytes)
}

// CheckSize fails if reading the node's tree has passed its limit. Which entries were refused depends on
// timing, so this is the error to report.
func (n *Node) CheckSize() error { return n.size.add(0) }

// largeDocument is far more than builders write.
const largeDocument = 100 << 10

// parsingLarge keeps the garbage of parsing to that of one large document.
var parsingLarge sync.Mutex

// beginParsing refuses JSON that would take many times its size in memory.
func beginParsing(raw []byte) (end func(), err error) {
	if len(raw) < largeDocument {
		return func() {}, nil
	}
	err = limits.Check("the number of values in a manifest or config", countValues(raw), limits.DocumentValues)
	if err != nil {
		return nil, err
	}
	parsingLarge.Lock()
	return parsingLarge.Unlock, nil
}

// countValues counts the commas outside strings.
func countValues(raw []byte) (values int) {
	inString := false
	for i := 0; i < len(raw); i++ {
		switch c := raw[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && c == ',':
			values++
		}
	}
	return values
}
