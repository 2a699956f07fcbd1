package run

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// Gate judges platforms that a repository holds by digest, and has a finding for each that it refuses.
type Gate func(ctx context.Context, repository config.Reference, platforms []*image.Node) ([]finding.Finding, error)

// gating is one image's way through the gate, which all mirrors share.
type gating struct {
	// led is closed once the first mirror has had its turn, whether it came as far as the gate or not.
	led  chan struct{}
	once sync.Once
	err  error
}

// passGate fails if a new platform that is about to be signed or tagged does not pass. The gate reads the first
// mirror's copy, and a replica's only if there is none. A replica keeps its slot while it waits, so the first mirror
// never waits for one.
func (l *lane) passGate(ctx context.Context, d *delivery, goal Goal) error {
	root, j := goal.Content.Root, d.job
	if l.sync.Gate == nil || root == nil {
		return nil
	}
	isAboutIt := func(step plan.Step) bool { return step.Digest == root.Digest }
	servesIt := func(p *progress) bool { return p.err == nil && slices.ContainsFunc(p.Serve, isAboutIt) }
	at := slices.IndexFunc(d.plans, servesIt)
	platforms := plan.NewPlatforms(root, j.source.Tags)
	if at < 0 || len(platforms) == 0 {
		return nil
	}
	if l.at != 0 && !j.StandsIn() {
		select {
		case <-j.gating.led:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	j.gating.once.Do(func() {
		j.Step("at the gate")
		findings, err := l.sync.Gate(ctx, d.plans[at].Repository, platforms)
		j.gating.err = cmp.Or(err, fault.IfAny(findings))
		j.mu.Lock()
		defer j.mu.Unlock()
		j.goal.Success.Summary = stage.Join(j.goal.Success.Summary, stage.Of(findings...))
		j.goal.Failure = j.goal.Success.Summary
	})
	return j.gating.err
}

// endTurn lets the replicas go on to the gate, if this is the first mirror.
func (l *lane) endTurn(j *Job) {
	if l.at == 0 {
		close(j.gating.led)
	}
}
