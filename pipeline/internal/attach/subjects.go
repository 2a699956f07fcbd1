package attach

import (
	"context"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// BySubject has attachments under the digest that they travel with.
type BySubject map[digest.Digest][]Attachment

// FindAll is Find for each node, in the repository that it came from.
func (f *Finder) FindAll(ctx context.Context, nodes []*image.Node) (BySubject, error) {
	lists, err := sched.Map(nodes, func(n *image.Node) ([]Attachment, error) {
		return f.Find(ctx, n.From, n.KnownDigest())
	})
	found := BySubject{}
	for i, n := range nodes {
		if len(lists[i]) > 0 {
			found[n.KnownDigest()] = lists[i]
		}
	}
	return found, err
}
