package airgap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// Archives opens archives for reading.
type Archives interface {
	Reader(ref config.Reference) store.Reader
	Tar(name string) (*io.SectionReader, error)
	File(place config.Reference, name string) ([]byte, error)
	Images(place config.Reference) ([]config.Reference, error)
}

// Packed is one name in an archive, and where it goes.
type Packed struct {
	// Target has the one name on the mirror, and the config's settings for it if there are any.
	Target config.Target
	// Name is "repository:tag" in the archive.
	Name string
	From store.Reader
	// Entry is what the archive's lock says. Its Digest is "" if that is nothing.
	Entry lock.Entry
}

func (p Packed) tag() string {
	_, tag := config.SplitName(p.Name)
	return tag
}

// Original reads upstream's own tree, or gives nil if the name has none.
func (p Packed) Original(ctx context.Context) (*image.Node, error) {
	if p.Entry.OriginalDigest() == "" {
		return nil, nil
	}
	_, tag := config.SplitName(config.OriginalName(p.Name))
	root, err := image.LoadAll(ctx, p.From, tag)
	if err != nil {
		return nil, fmt.Errorf("the original of %s: %w", p.Name, err)
	}
	if root.Digest != p.Entry.OriginalDigest() {
		return nil, fmt.Errorf("the original of %s is %s, and the archive's lock says %s",
			p.Name, root.Digest, p.Entry.OriginalDigest())
	}
	return root.WithForeignLayers(p.Entry.ForeignLayers), nil
}

// Open checks an archive as a whole, and lists its names. Its errors are the user's to correct.
func Open(
	ctx context.Context, file string, archives Archives, resolver resolve.Resolver,
) (images []Packed, notes []string, err error) {
	archive := config.Reference{Archive: file}
	packed, base, err := readArchive(archive, archives)
	if err != nil {
		return nil, nil, err
	}
	refs, err := namesIn(archive, packed, archives)
	if err != nil {
		return nil, nil, err
	}
	resolver.AddMembers(packed)
	listed, err := resolver.ListedNames(packed)
	if err != nil {
		return nil, nil, err
	}
	// Where names are flattened, one that is flat already has the right signatures.
	slices.SortStableFunc(refs, func(a, b config.Reference) int {
		return cmp.Compare(strings.Count(a.Repository, "/"), strings.Count(b.Repository, "/"))
	})
	onMirror := func(name string) store.Reader {
		return archives.Reader(resolver.Config.Mirror.At(importedAs(resolver.Config, name)))
	}
	taken := map[string]Packed{}
	var unlisted []string
	for _, ref := range refs {
		p := Packed{Name: nameOf(ref), From: archives.Reader(ref), Entry: packed.Names[nameOf(ref)]}
		if !isValidName(p.Name) {
			return nil, nil, fmt.Errorf("the archive holds the invalid name %q: export it again", p.Name)
		}
		if base != nil {
			p.From = &update{Reader: p.From, base: base, name: p.Name, onMirror: onMirror}
		}
		name := importedAs(resolver.Config, p.Name)
		if other, found := taken[name]; found {
			if !sameDigest(ctx, p, other) {
				return nil, nil, fmt.Errorf("%s and %s would both be imported as %s: "+
					"turn flatten off, or export them under other names", other.Name, p.Name, name)
			}
			continue
		}
		p.Target = config.Target{Image: &config.Image{}, Source: ref}
		if target, found := listed[name]; found {
			p.Target = target
		} else {
			unlisted = append(unlisted, name)
		}
		p.Target.Names = []string{name}
		images = append(images, p)
		taken[name] = p
		delete(listed, name)
	}
	if len(listed) > 0 {
		names := strings.Join(slices.Sorted(maps.Keys(listed)), ", ")
		notes = []string{"images.yaml lists names that the archive lacks: " + names + "."}
	}
	notes = append(notes, warnOfUnlisted(resolver.Config, file, unlisted)...)
	if list, found := parts.Beside(file); found {
		notes = append(notes, fmt.Sprintf("%s was read, and not the parts beside it. For those, name %s.", file, list))
	}
	return images, notes, nil
}

// namesIn lists an archive's names without their originals, which its lock has as parts of them.
func namesIn(archive config.Reference, packed *lock.File, archives Archives) ([]config.Reference, error) {
	originals := map[string]bool{}
	for name, entry := range packed.Names {
		originals[config.OriginalName(name)] = entry.OriginalDigest() != ""
	}
	refs, err := archives.Images(archive)
	return filter.Without(refs, func(ref config.Reference) bool { return originals[nameOf(ref)] }), err
}

func warnOfUnlisted(cfg *config.Config, file string, names []string) []string {
	const maxShown = 20
	if len(names) == 0 || len(cfg.Images) == 0 {
		return nil
	}
	advice := "Add them to it, or bring its new version across."
	if cfg.Imported {
		advice = fmt.Sprintf("Add them with `fixarch init --add --from-archive %s`.", file)
	}
	return []string{fmt.Sprintf("Warning: %s does not list %s, so `fixarch verify` skips them "+
		"and `fixarch prune` offers to delete them. %s",
		cfg.File, text.SomeOf(filter.SortedSet(names), maxShown), advice)}
}

func nameOf(ref config.Reference) string { return ref.Repository + ":" + ref.Tag }

func isValidName(name string) bool {
	parsed, err := config.ParseReference("mirror.invalid/" + name)
	return err == nil && nameOf(parsed) == name
}

func importedAs(cfg *config.Config, name string) string {
	if cfg.Flatten {
		return path.Base(name)
	}
	return name
}

// readArchive checks that an archive is undamaged and of a whole mirror. It gives its lock, and an update's base.
func readArchive(archive config.Reference, archives Archives) (*lock.File, *pack.Base, error) {
	whole, err := archives.Tar(archive.Archive)
	if list, missing := parts.MissingList(archive.Archive); err != nil && missing {
		return nil, nil, fmt.Errorf("%w; a split archive also needs its list %s: copy that too", err, list)
	}
	if errors.Is(err, layout.ErrNotInPlace) {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w; copy or export it again", err)
	}
	trailer, err := pack.Check(whole)
	if err != nil {
		return nil, nil, fmt.Errorf("the archive %s is refused: %w", archive, err)
	}
	if trailer.Platform != "" {
		return nil, nil, fmt.Errorf("%s holds only %s, for a node to load: export again without --platform",
			archive, trailer.Platform)
	}
	data, readErr := archives.File(archive, pack.LockFile)
	packed, err := lock.Parse(data)
	if err := cmp.Or(readErr, err); err != nil {
		return nil, nil, fmt.Errorf("the lock in %s: %w", archive, err)
	}
	if !trailer.IsUpdate() {
		return packed, nil, nil
	}
	base, err := readBase(archive, archives)
	return packed, base, err
}

func sameDigest(ctx context.Context, a, b Packed) bool {
	first, _ := a.From.Resolve(ctx, a.tag())
	second, _ := b.From.Resolve(ctx, b.tag())
	return first == second
}

// Checker checks an archive's images before any is imported. It reads only the archive.
type Checker struct {
	Fetcher *blob.Fetcher
	Finder  *attach.Finder
	// Signers are who must have signed the archive.
	Signers []attach.Verifier
}

// Check fails for an image that is not whole, not as the archive's lock says, or not signed.
func (c Checker) Check(ctx context.Context, p Packed) (s stage.Summary, err error) {
	root, err := image.Load(ctx, p.From, p.tag())
	if err != nil {
		return s, fault.Refusal{Reason: err}
	}
	root = root.WithForeignLayers(p.Entry.ForeignLayers)
	if s, err = c.whole(ctx, p, root); err != nil {
		return s, err
	}
	original, err := p.Original(ctx)
	if err != nil {
		return s, fault.Refusal{Reason: err}
	}
	if original != nil {
		if ofOriginal, err := c.whole(ctx, p, original); err != nil {
			return stage.Join(s, stage.Of(ofOriginal.Findings...)), err
		}
	}
	vouched, err := c.vouch(ctx, p, root)
	return stage.Join(s, vouched), err
}

// whole fails for a tree of which a blob is neither in the archive nor, for an update, on the mirror.
func (c Checker) whole(ctx context.Context, p Packed, root *image.Node) (s stage.Summary, err error) {
	if from, isUpdate := p.From.(*update); isUpdate {
		if s, err := from.checkBase(ctx, c.Finder, root); err != nil {
			return s, err
		}
	}
	if s.Platforms, err = inspect.Whole(ctx, c.Fetcher, root); err != nil {
		return s, fault.Refusal{Reason: err}
	}
	return s, nil
}

// Fault says why an image is not as the archive's lock says, or not signed, and otherwise gives "". It looks for no
// layer, so an update needs no mirror.
func (c Checker) Fault(ctx context.Context, p Packed) string {
	root, err := image.LoadAll(ctx, p.From, p.tag())
	var s stage.Summary
	if err == nil {
		s, err = c.vouch(ctx, p, root)
	}
	switch {
	case len(s.Findings) > 0:
		return s.Findings[0].Message
	case err != nil:
		return fmt.Sprintf("%s: %v", p.Name, err)
	}
	return ""
}

// vouch fails for an image that is not as the archive's lock says, or not signed.
func (c Checker) vouch(ctx context.Context, p Packed, root *image.Node) (s stage.Summary, err error) {
	s.SourceDigest, s.Digest = root.Digest, root.Digest
	if p.Entry.Digest != "" && p.Entry.Digest != root.Digest {
		message := fmt.Sprintf("the archive's %s holds %s, and its lock says %s", p.Name, root.Digest, p.Entry.Digest)
		s.Findings = append(s.Findings, finding.New(finding.MovedTag, "", "", message))
	}
	// A valid signature under another name would let two images change places.
	rightName := func(identity string) bool { return strings.HasSuffix(identity, "/"+p.Name) }
	for n := range root.All() {
		for _, signer := range c.Signers {
			signed, err := c.Finder.Signed(ctx, n.From, n.Digest, signer, rightName)
			if err != nil {
				return s, fault.Refusal{Reason: err}
			}
			if !signed {
				return stage.Join(s, stage.Of(unsigned(n, p.Name))), fault.ErrFaulty
			}
		}
	}
	return s, fault.IfAny(s.Findings)
}

func unsigned(n *image.Node, name string) finding.Finding {
	message := fmt.Sprintf("in the archive, %s has no valid signature as %s", n.Digest, name)
	f := finding.New(finding.UntrustedSource, "", "", message)
	f.Next = "If another key signed the first mirror, name its public half with --archive-key. " +
		"If none did, import with --mirror."
	return f
}
