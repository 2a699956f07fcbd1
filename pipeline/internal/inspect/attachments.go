package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Subject is a digest that may have attachments in a repository.
type Subject struct {
	from   store.Reader
	digest digest.Digest
}

// LikelySubjects lists the manifests that will probably be published as they are, with root last. It may be nil.
func LikelySubjects(root *image.Node, policy diagnose.Policy) (subjects []Subject) {
	if root == nil {
		return nil
	}
	for n := range root.All() {
		wanted := n.EntryPlatform() == nil || policy.Wants(n.EntryPlatform().Respelled())
		if n.From != nil && wanted {
			subjects = append(subjects, Subject{n.From, n.KnownDigest()})
		}
	}
	return subjects
}

// SurveyAttachments makes early the requests that SourceAttachments would have to wait for.
func SurveyAttachments(ctx context.Context, finder *attach.Finder, subjects []Subject) error {
	byRepository := filter.GroupBy(subjects, func(s Subject) config.Reference { return s.from.Name() })
	return attachmentError(sched.Each(byRepository, func(_ int, same []Subject) error {
		return finder.Survey(ctx, same[0].from, filter.Map(same, func(s Subject) digest.Digest { return s.digest }))
	}))
}

// SourceAttachments finds upstream's signatures and the like, also for the platforms that are left out.
func SourceAttachments(ctx context.Context, finder *attach.Finder, source *image.Node) (attach.BySubject, error) {
	upstreams := filter.Where(slices.Collect(source.All()), func(n *image.Node) bool { return n.From != nil })
	found, err := finder.FindAll(ctx, upstreams)
	if err != nil {
		return nil, attachmentError(err)
	}
	return found, attachmentError(attach.MarkLost(ctx, found))
}

func attachmentError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("looking for signatures and other attachments (`attachments: false` turns this off): %w", err)
}
