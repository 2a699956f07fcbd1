package observe

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// carriedIn is an attachment of the source in one repository.
type carriedIn struct {
	store.Place
	tag string
}

// signatures finds the manifests of a tree that lack nothing which a Sign step would add.
func (l *look) signatures(ctx context.Context, h plan.Holding, content plan.Content) error {
	nodes := slices.Collect(content.Root.All())
	complete, err := sched.Map(nodes, func(n *image.Node) (bool, error) {
		var repair json.RawMessage
		if n == content.Root {
			repair = content.Repair
		}
		if signed, err := l.isSigned(ctx, h, n.Digest, repair); !signed {
			return false, err
		}
		return all(content.Carried[n.Digest], func(a attach.Attachment) (bool, error) {
			key := carriedIn{store.In(l.from, a.Node.Digest), a.Tag()}
			return l.carried.Do(ctx, key, func() (bool, error) { return l.Finder.HoldsCarried(ctx, l.from, a) })
		})
	})
	for i, n := range nodes {
		l.Signed[h.Under(n.Digest)] = complete[i]
	}
	return err
}

func (l *look) isSigned(
	ctx context.Context, h plan.Holding, subject digest.Digest, repair json.RawMessage,
) (bool, error) {
	if len(l.Verifiers) == 0 || h.Unsigned {
		return true, nil
	}
	requirement := l.requirement(h, true)
	requirement.Identities = slices.Concat(h.Identities, h.Also)
	if gaps, err := l.Finder.Lacks(ctx, l.from, subject, requirement); len(gaps) > 0 || err != nil {
		return false, err
	}
	if repair == nil {
		return true, nil
	}
	return l.Finder.HoldsRepair(ctx, l.from, subject, repair, requirement)
}
