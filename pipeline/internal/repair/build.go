package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Build runs the builds that Prepare left. With smokeTest it also starts each platform that
// was repaired, and all of an image that has `run`. The platforms come even with an error.
func (r Repairer) Build(
	ctx context.Context, builder *build.Service, prepared []Platform, smokeTest bool,
) ([]Platform, error) {
	complete := func(p Platform) (_ Platform, err error) {
		if p.draft != nil {
			p, err = r.buildPatch(ctx, builder, p)
			if p, err = r.afterPatch(ctx, p, err); err != nil {
				return p, err
			}
		}
		if p.pending != nil {
			p, err = r.rebuild(ctx, builder, p)
		}
		if err != nil || !smokeTest {
			return p, err
		}
		return r.smokeTest(ctx, builder, p)
	}
	return sched.Map(prepared, func(p Platform) (Platform, error) {
		p, err := complete(p)
		// Only a smoke test shows that a program is another version, which a rebuild may yet repair.
		if !errors.Is(err, errWrongVersion) || p.Action == diagnose.Rebuild || r.Image.Image.Strategy != config.Auto {
			return settle(p, err)
		}
		p.Action = diagnose.Rebuild
		p.Result = nil
		p.SmokeTest = ""
		if p, err = r.prepareRebuild(ctx, p); err != nil {
			return settle(p, err)
		}
		return settle(complete(p))
	})
}

var errWrongVersion = fmt.Errorf("%w: wrong version", fault.ErrFaulty)

func (r Repairer) smokeTest(ctx context.Context, builder *build.Service, p Platform) (Platform, error) {
	settings := r.Image.Image
	if p.Result == nil || p.Result.Kind != image.Image || p.Action == diagnose.Keep && settings.Run == nil {
		return p, nil
	}
	inspector := inspect.Inspector{Fetcher: r.Settings.Fetcher, Progress: r.Progress, Policy: r.policy()}
	result, err := builder.SmokeTest(ctx, build.SmokeTest{
		Inspector: inspector, Image: p.Result, Platform: p.Platform, Command: settings.Run,
	})
	p.SmokeTest = result.Outcome
	p.RunNotes = append(p.RunNotes, result.Notes...)
	p.Findings = append(p.Findings, result.Findings...)
	switch {
	case err != nil || fault.IfAny(result.Findings) == nil:
		return p, err
	case result.Findings[0].Code != finding.WrongVersion:
		return p, fault.ErrFaulty
	case settings.Verbatim():
		return p, nil
	}
	return p, errWrongVersion
}
