package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Repository reads a whole repository as far as its tags lead, with everybody's tags, and what is under the digests
// that the lock lists. It fails if any manifest cannot be read, unless that one is gone. What is in use costs no
// request, since it matters only where it lies under something that may go.
func Repository(ctx context.Context, from store.Reader, wanted plan.Wanted) (plan.Observed, error) {
	observed := plan.NewObserved()
	var named []string
	var staying []digest.Digest
	stale := slices.Clone(wanted.Unfinished)
	for _, s := range wanted.Drop {
		if s.IfHeld && s.Unsigned { // few names have had originals, so only the listing is asked
			continue
		}
		named = append(named, s.Tag)
		stale = append(stale, s.Digest)
	}
	for _, h := range wanted.Stay {
		staying = append(staying, h.Digest)
	}
	listed, unlisted := from.Tags(ctx)
	if unlisted != nil {
		for _, d := range stale {
			observed.Graph[d] = image.Links{Gone: true}
		}
		return observed, unlessEmpty(ctx, from, named, stale, unlisted)
	}
	// A listing may lag behind.
	tags := filter.SortedSet(listed, named)
	tagged, err := lookUpAll(ctx, from, tags)
	if err != nil {
		return observed, err
	}
	for i, tag := range tags {
		if tagged[i] != "" {
			observed.Tags[tag] = tagged[i]
		}
	}
	if err := observed.Graph.Read(ctx, from, stale, true); err != nil {
		return observed, err
	}
	if err := observed.Graph.Read(ctx, from, slices.Concat(tagged, staying), false); err != nil {
		return observed, err
	}
	observed.Attached = Attachments(observed.Tags, observed.Graph)
	return observed, confirmMissing(ctx, from, observed, listed, stale)
}

// lookUpAll passes over attachments that are withheld. Their digests are not known, so they stay.
func lookUpAll(ctx context.Context, from store.Reader, refs []string) ([]digest.Digest, error) {
	const atOnce = 64
	found := make([]digest.Digest, len(refs))
	return found, sched.EachUpTo(atOnce, refs, func(i int, ref string) (err error) {
		found[i], err = store.Lookup(ctx, from, ref)
		if errors.Is(err, store.ErrWithheld) {
			return nil
		}
		return err
	})
}

// unlessEmpty passes on the error from listing tags, unless the repository does not exist. A proxy may answer
// every listing with 404, and what other people's tags need is then not known.
func unlessEmpty(ctx context.Context, from store.Reader, tags []string, digests []digest.Digest, unlisted error) error {
	if !errors.Is(unlisted, store.ErrNotFound) {
		return unlisted
	}
	refs := slices.Clone(tags)
	for _, d := range digests {
		refs = append(refs, d.String())
	}
	found, err := lookUpAll(ctx, from, refs)
	if cmp.Or(found...) != "" {
		return unlisted
	}
	if err == nil && from.Name().Host != "" && !store.IsUnknownRepository(unlisted) {
		return fmt.Errorf("%w; that answer is not a registry's own, so check the address and any proxy", unlisted)
	}
	return err
}

// attachmentLayers has what the layers of each kind of attachment are.
var attachmentLayers = map[string]*regexp.Regexp{
	attach.Signatures:   regexp.MustCompile(`^` + regexp.QuoteMeta(attach.SimpleSigningType) + `$`),
	attach.Attestations: regexp.MustCompile(`^` + regexp.QuoteMeta(attach.EnvelopeType) + `$`),
	attach.SBOMs:        regexp.MustCompile(`spdx|cyclonedx|syft`),
}

// Attachments gives the subject of each tag that holds an attachment of one of the graph's manifests. Anybody may
// name a tag after a digest, so the content must be of the kind that the name says.
func Attachments(tags map[string]digest.Digest, graph image.Graph) map[string]digest.Digest {
	subjects := map[string]digest.Digest{}
	for d := range graph {
		subjects[digesttag.Of(d, "")] = d
	}
	attached := map[string]digest.Digest{}
	for tag, d := range tags {
		stem, suffix, _ := digesttag.Parse(tag)
		subject := subjects[stem]
		if subject != "" && subject != d && isAttachment(graph, graph[d], subject, suffix) {
			attached[tag] = subject
		}
	}
	return attached
}

func isAttachment(graph image.Graph, links image.Links, subject digest.Digest, suffix string) bool {
	if suffix == "" { // the index that stands in for the referrers API
		isOther := func(child digest.Digest) bool {
			// Earlier releases listed a .sig here, if their source was Harbor.
			isSig := graph[child].Subject == "" && isAttachment(graph, graph[child], subject, attach.Signatures)
			return !graph[child].Gone && graph[child].Subject != subject && !isSig
		}
		return links.IsIndex && !slices.ContainsFunc(links.Children, isOther)
	}
	pattern := attachmentLayers[suffix]
	return pattern != nil && len(links.LayerTypes) > 0 &&
		len(filter.Where(links.LayerTypes, pattern.MatchString)) == len(links.LayerTypes)
}
