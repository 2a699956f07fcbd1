// Package airgap packs a mirror's images into archives, and reads such archives back
// as images for a plan. It writes archives, and never a mirror.
package airgap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

// Export collects images from many goroutines, and then writes them.
type Export struct {
	Resolver   resolve.Resolver
	Fetcher    *blob.Fetcher
	Signatures check.Signatures
	// Platforms make an archive that nodes load. None: the whole mirror.
	Platforms []platforms.Platform
	// UpstreamNames names a node's images as their sources.
	UpstreamNames bool
	// As, if it has a host, names a node's images as that mirror does.
	As config.Mirror
	// PerImage makes one archive for each name.
	PerImage bool
	// Facts go into an archive of the whole mirror.
	Facts *facts.Mirror

	// attached has the digests whose attachments are packed, which all their tags share.
	attached sched.Once[store.Place, bool]

	mu sync.Mutex
	// archives are by file name, or one under "".
	archives map[string]*pack.Archive
	entries  map[string]lock.Entry
}

var cacheFileName = strings.NewReplacer("/", "_", ":", "_")

func (e *Export) archiveFor(name string) *pack.Archive {
	var file string
	if e.PerImage {
		file = cacheFileName.Replace(name) + ".tar"
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.archives == nil {
		e.archives, e.entries = map[string]*pack.Archive{}, map[string]lock.Entry{}
	}
	if e.archives[file] == nil {
		targets := filter.Map(e.Platforms, platforms.Platform.String)
		e.archives[file] = pack.New(strings.Join(targets, ", "))
	}
	return e.archives[file]
}

// Empty reports whether nothing has been collected.
func (e *Export) Empty() bool { return len(e.archives) == 0 }

// Collect takes in what an image's tags hold, and gives the names that it has in the archive.
func (e *Export) Collect(
	ctx context.Context, source config.Reference, tags []resolve.Tag, listener stage.Progress,
) (names []string, sum stage.Summary, err error) {
	listener.Step("reading manifests")
	for _, tag := range tags {
		p := packing{name: tag.Name, source: source, tag: tag, progress: listener}
		if len(e.Platforms) > 0 {
			p.name = e.nodeName(source, tag)
		}
		names = append(names, p.name)
		added, err := e.add(ctx, p)
		if len(added.Platforms) > 0 {
			sum.Platforms = nil
		}
		sum = stage.Join(sum, added)
		sum.Findings = filter.Distinct(sum.Findings)
		if errors.Is(err, store.ErrNotFound) {
			return names, stage.Join(sum, stage.Of(check.Lost(err))), fault.ErrFaulty
		}
		if err != nil {
			return names, sum, err
		}
	}
	return slices.Compact(names), sum, fault.IfAny(sum.Findings)
}

// packing is one tag on its way into an archive, under a name.
type packing struct {
	name     string
	source   config.Reference
	tag      resolve.Tag
	root     *image.Node
	progress stage.Progress
}

func (e *Export) add(ctx context.Context, p packing) (s stage.Summary, err error) {
	if p.root, err = image.Load(ctx, p.tag.Reader, p.tag.Current.String()); err != nil {
		return s, err
	}
	p.root = p.root.WithForeignLayers(p.tag.HasForeignLayers(e.Resolver.Config))
	if len(e.Platforms) > 0 {
		return e.addPlatforms(ctx, p)
	}
	if s.Platforms, err = inspect.Whole(ctx, e.Fetcher, p.root); err != nil {
		return s, err
	}
	if s.Findings, err = e.Signatures.Missing(ctx, p.source, []resolve.Tag{p.tag}, p.root); err != nil {
		return s, err
	}
	s.Findings = append(s.Findings, e.leftOutside(p.root)...)
	if err := e.addTree(ctx, p); err != nil {
		return s, err
	}
	outside, err := e.addOriginal(ctx, p)
	if err != nil {
		return s, err
	}
	s.Findings = append(s.Findings, outside...)
	entry := p.tag.Locked.Bare() // the other side has a history of its own
	entry.Changed = ""           // and its own days
	if !p.tag.InLock() {
		entry = lock.Entry{Source: e.Resolver.LockedSource(p.source), Digest: p.root.Digest, Platforms: s.Platforms}
	}
	entry.ForeignLayers = p.tag.HasForeignLayers(e.Resolver.Config)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.entries[p.name] = entry
	return s, nil
}

func (e *Export) addTree(ctx context.Context, p packing) error {
	e.archiveFor(p.name).Add(p.name, p.root, p.progress.Downloaded)
	_, err := e.attached.Do(ctx, store.In(p.tag.Reader, p.root.Digest), func() (bool, error) {
		return true, e.addAttachments(ctx, p)
	})
	return err
}

// addOriginal takes in upstream's own digest, if the lock has one beside the name, and warns of what stays outside.
func (e *Export) addOriginal(ctx context.Context, p packing) ([]finding.Finding, error) {
	original := p.tag.Locked.OriginalDigest()
	if original == "" {
		return nil, nil
	}
	root, err := image.Load(ctx, p.tag.Reader, original.String())
	if err == nil {
		p.name = config.OriginalName(p.name)
		p.root = root.WithForeignLayers(p.tag.HasForeignLayers(e.Resolver.Config))
		_, err = inspect.Whole(ctx, e.Fetcher, p.root)
	}
	if err != nil {
		return nil, fmt.Errorf("the original of %s: %w", p.tag.Name, err)
	}
	return e.leftOutside(p.root), e.addTree(ctx, p)
}

func (e *Export) addAttachments(ctx context.Context, p packing) error {
	found, err := e.Signatures.Finder.FindAll(ctx, slices.Collect(p.root.All()))
	if err != nil {
		return err
	}
	archive := e.archiveFor(p.name)
	referrers := map[string][]*image.Node{}
	repository, _ := config.SplitName(p.name)
	for _, a := range slices.Concat(slices.Collect(maps.Values(found))...) {
		name := repository + ":" + a.Tag()
		if a.Suffix != "" {
			archive.Add(name, a.Node, p.progress.Downloaded)
		} else {
			referrers[name] = append(referrers[name], a.Node)
		}
	}
	for name, nodes := range referrers {
		archive.Add(name, attach.ReferrersNode(nodes), p.progress.Downloaded)
	}
	return nil
}
