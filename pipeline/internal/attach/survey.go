package attach

import (
	"context"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// surveys is what a run has learnt of how far the sources' tag lists can be trusted.
type surveys struct {
	// first has the digest tags of each repository's first image, which were asked for by name.
	first sched.Once[config.Reference, []string]
	pages sched.Once[config.Reference, tagPage]
	// hiding has the hosts that were seen to leave a tag out of a list.
	hiding sync.Map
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
// root comes last, after its children.
//
// To ask by name takes four requests for each manifest. One page of the repository's tags can answer for all, but some
// hosts leave signatures out of it. So a repository's first image is asked about by name, and so is each later one's
// own signature. If that finds a tag which the list lacks, no list of that host is believed again.
func (f *Finder) Survey(ctx context.Context, from store.Reader, subjects []digest.Digest) error {
	isFirst := false
	named, err := f.surveys.first.Do(ctx, from.Name(), func() ([]string, error) {
		isFirst = true
		return f.surveyWith(ctx, from, subjects, anyTag)
	})
	if isFirst || err != nil {
		return err
	}
	mayExist, err := f.listedTags(ctx, from, subjects[len(subjects)-1], named)
	if err != nil {
		return err
	}
	_, err = f.surveyWith(ctx, from, subjects, mayExist)
	return err
}

func anyTag(string) bool { return true }

// surveyWith gives the tags that exist.
func (f *Finder) surveyWith(
	ctx context.Context, from store.Reader, subjects []digest.Digest, mayExist func(tag string) bool,
) ([]string, error) {
	found, err := sched.Map(subjects, func(subject digest.Digest) (tags []string, _ error) {
		bySuffix, err := f.digestTags(ctx, from, subject, mayExist)
		for suffix := range bySuffix {
			tags = append(tags, digesttag.Of(subject, suffix))
		}
		return tags, err
	})
	return slices.Concat(found...), err
}

// listedTags says which tags are worth asking for. known are some that exist.
func (f *Finder) listedTags(
	ctx context.Context, from store.Reader, root digest.Digest, known []string,
) (mayExist func(tag string) bool, err error) {
	host := from.Name().Host
	if _, hides := f.surveys.hiding.Load(host); hides {
		return anyTag, nil
	}
	page, err := f.surveys.pages.Do(ctx, from.Name(), func() (tagPage, error) {
		tags, isWhole := from.TagsAtOnce(ctx)
		return tagPage{filter.SortedSet(filter.Where(tags, digesttag.Is)), isWhole}, context.Cause(ctx)
	})
	if err != nil || !page.isWhole {
		return anyTag, err
	}
	hides := len(filter.Without(known, page.has)) > 0
	if signature := digesttag.Of(root, Signatures); !hides && !page.has(signature) {
		unlisted, err := f.resolve(ctx, from, signature)
		if err != nil {
			return nil, err
		}
		hides = unlisted != ""
	}
	if hides {
		f.surveys.hiding.Store(host, true)
		return anyTag, nil
	}
	return page.has, nil
}
