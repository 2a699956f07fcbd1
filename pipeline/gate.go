package pipeline

import (
	"cmp"
	"context"
	"runtime"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/serve"
)

// Gate decides whether a new platform may be signed and tagged.
type Gate interface {
	// Check is given a reference by digest, which a registry serves, and is called from several goroutines. Its error
	// refuses the image, and becomes the message of a finding.
	Check(ctx context.Context, image, platform string) error
}

// gatekeeper asks a Gate once about each platform, and about few at once, since a scanner takes a core.
type gatekeeper struct {
	gate  Gate
	slots *sched.Limiter
	// verdicts are empty for a platform that has passed.
	verdicts sched.Once[gated, string]
}

type gated struct {
	digest   digest.Digest
	platform string
}

func newGatekeeper(gate Gate) *gatekeeper {
	return &gatekeeper{gate: gate, slots: sched.NewLimiter(runtime.GOMAXPROCS(0))}
}

// check has a finding for each of a repository's platforms that does not pass.
func (g *gatekeeper) check(
	ctx context.Context, repository config.Reference, platforms []*image.Node,
) (findings []finding.Finding, err error) {
	verdicts, err := sched.Map(platforms, func(n *image.Node) (string, error) {
		subject := gated{n.Digest, n.Platform().String()}
		return g.verdicts.Do(ctx, subject, func() (string, error) { return g.ask(ctx, repository, subject) })
	})
	for i, verdict := range verdicts {
		if verdict != "" {
			findings = append(findings, finding.New(finding.GateFailed, platforms[i].Platform().String(), "", verdict))
		}
	}
	return findings, err
}

func (g *gatekeeper) ask(ctx context.Context, at config.Reference, subject gated) (verdict string, err error) {
	release, err := g.slots.Acquire(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	at.Digest = subject.digest
	if at.Layout != "" { // few programs read one image of a folder by its digest
		var stop func()
		if at, stop, err = serve.Untagged(ctx, at); err != nil {
			return "", err
		}
		defer stop()
	}
	if refusal := g.gate.Check(ctx, at.String(), subject.platform); refusal != nil && ctx.Err() == nil {
		return cmp.Or(refusal.Error(), "the gate refuses it"), nil
	}
	return "", context.Cause(ctx)
}
