package buildkit

import (
	"context"
	"maps"
	"slices"
	"strings"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"
	policy "github.com/moby/buildkit/sourcepolicy/pb"
	"github.com/opencontainers/go-digest"
)

const imageScheme = "docker-image://"

// pulledImages has the digest of each image that the daemon pulled, as the frontend wrote it into the build graph.
func pulledImages(ctx context.Context, result *gateway.Result) (map[string]digest.Digest, error) {
	ref, err := result.SingleRef()
	if err != nil || ref == nil {
		return nil, err
	}
	state, err := ref.ToState()
	if err != nil {
		return nil, err
	}
	graph, err := state.Marshal(ctx)
	if err != nil {
		return nil, err
	}
	pulled := map[string]digest.Digest{}
	for _, encoded := range graph.Def {
		var op pb.Op
		if err := op.UnmarshalVT(encoded); err != nil {
			return nil, err
		}
		reference, isImage := strings.CutPrefix(op.GetSource().GetIdentifier(), imageScheme)
		if name, pin, pinned := strings.Cut(reference, "@"); isImage && pinned {
			pulled[name] = digest.Digest(pin)
		}
	}
	return pulled, nil
}

func pinningPolicy(pins map[string]digest.Digest) *policy.Policy {
	if len(pins) == 0 {
		return nil
	}
	pinning := &policy.Policy{}
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		if strings.Contains(name, "@") { // the Dockerfile pins it
			continue
		}
		pinning.Rules = append(pinning.Rules, &policy.Rule{
			Action:   policy.PolicyAction_CONVERT,
			Selector: &policy.Selector{Identifier: imageScheme + name, MatchType: policy.MatchType_EXACT},
			Updates:  &policy.Update{Identifier: imageScheme + name + "@" + pins[name].String()},
		})
	}
	return pinning
}
