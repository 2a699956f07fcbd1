package attach

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// patience is how long an image waits for a short cut before it asks by name.
const patience = 10 * time.Second

// surveys is what a run has learnt of how far the sources' tag lists can be trusted.
type surveys struct {
	first sched.Once[config.Reference, *sample]
	pages sched.Once[config.Reference, tagPage]
	// signatures has the .sig of each root, which was asked for by name.
	signatures sched.Once[store.Place, digest.Digest]
	// listed is Finder.tagged for the subjects that a page has answered for.
	listed sched.Once[store.Place, map[string]digest.Digest]
	// hiding has the hosts that were seen to leave a tag out of a list.
	hiding sync.Map
	// believed has the hosts for which a page's answer has been handed out.
	believed sync.Map
}

func (s *surveys) hides(from store.Reader) bool {
	_, hides := s.hiding.Load(from.Name().Host)
	return hides
}

// sample has the digest tags of a repository's first image, which were asked for by name.
type sample struct {
	taken chan struct{}
	tags  []string
	err   error
}

// wait reports whether the sample could be taken in time.
func (s *sample) wait(ctx context.Context) bool {
	select {
	case <-s.taken:
		return s.err == nil
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return false
}

// tagPage has the digest tags of a repository's first page of tags.
type tagPage struct {
	sorted  []string
	isWhole bool
}

func (p tagPage) has(tag string) bool {
	_, found := slices.BinarySearch(p.sorted, tag)
	return found
}

// Survey finds the digest tags of one image's manifests early, so that FindAll need not wait for them. The image's
// root comes last.
//
// To ask by name takes four requests for each manifest. One page of the repository's tags can answer for all, but some
// hosts leave signatures out of it. So a repository's first image is asked about by name, and so is each later one's
// own signature. If that finds a tag which the list lacks, no list of that host is believed again.
func (f *Finder) Survey(ctx context.Context, from store.Reader, subjects []digest.Digest) error {
	own := &sample{taken: make(chan struct{})}
	first := f.surveys.first.Get(from.Name(), func() *sample { return own })
	if first == own {
		defer close(own.taken)
		own.tags, own.err = f.surveyByName(ctx, from, subjects)
		return own.err
	}
	page, err := f.believedPage(ctx, from, subjects[len(subjects)-1], first)
	if err != nil {
		return err
	}
	if !page.isWhole {
		_, err = f.surveyByName(ctx, from, subjects)
		return err
	}
	return sched.Each(subjects, func(_ int, subject digest.Digest) error {
		place := store.In(from, subject)
		if _, isKnown := f.tagged.Peek(place); isKnown {
			return nil
		}
		_, err := f.surveys.listed.Do(ctx, place, func() (map[string]digest.Digest, error) {
			return f.askByName(ctx, from, subject, page.has)
		})
		return err
	})
}

// surveyedTags is digestTags with a page's answer, unless its host has since been seen to hide tags.
func (f *Finder) surveyedTags(
	ctx context.Context, from store.Reader, subject digest.Digest,
) (map[string]digest.Digest, error) {
	if bySuffix, isListed := f.surveys.listed.Peek(store.In(from, subject)); isListed && !f.surveys.hides(from) {
		f.surveys.believed.Store(from.Name().Host, true)
		return bySuffix, nil
	}
	return f.digestTags(ctx, from, subject)
}

// Misled lists the hosts that were seen to hide tags only after their lists had answered for some images.
func (f *Finder) Misled() (hosts []string) {
	for host := range f.surveys.believed.Range {
		if _, hides := f.surveys.hiding.Load(host); hides {
			hosts = append(hosts, host.(string))
		}
	}
	slices.Sort(hosts)
	return hosts
}

// surveyByName gives the tags that exist.
func (f *Finder) surveyByName(ctx context.Context, from store.Reader, subjects []digest.Digest) ([]string, error) {
	found, err := sched.Map(subjects, func(subject digest.Digest) (tags []string, _ error) {
		bySuffix, err := f.digestTags(ctx, from, subject)
		for suffix := range bySuffix {
			tags = append(tags, digesttag.Of(subject, suffix))
		}
		return tags, err
	})
	return slices.Concat(found...), err
}

// believedPage gives a page that is whole only if it can answer for an image.
func (f *Finder) believedPage(
	ctx context.Context, from store.Reader, root digest.Digest, first *sample,
) (page tagPage, err error) {
	if f.surveys.hides(from) {
		return page, nil
	}
	signature := digesttag.Of(root, Signatures)
	var signed digest.Digest
	err = sched.All(
		func() (err error) { page, err = f.firstPage(ctx, from); return err },
		func() (err error) {
			ask := func() (digest.Digest, error) { return f.resolve(ctx, from, signature) }
			signed, err = f.surveys.signatures.Do(ctx, store.In(from, root), ask)
			return err
		},
	)
	if err != nil || !page.isWhole || !first.wait(ctx) {
		return tagPage{}, err
	}
	if signed != "" && !page.has(signature) || len(filter.Without(first.tags, page.has)) > 0 {
		f.surveys.hiding.Store(from.Name().Host, true)
		return tagPage{}, nil
	}
	return page, nil
}

func (f *Finder) firstPage(ctx context.Context, from store.Reader) (tagPage, error) {
	return f.surveys.pages.Do(ctx, from.Name(), func() (tagPage, error) {
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		tags, isWhole := from.TagsAtOnce(waiting)
		return tagPage{filter.SortedSet(filter.Where(tags, digesttag.Is)), isWhole}, context.Cause(ctx)
	})
}
