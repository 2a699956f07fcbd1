package patch

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/repair/gobuild"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

func (p Patcher) isOwn(code platforms.Platform) bool {
	return code.Architecture == p.Platform.Normal().Architecture && p.Platform.Runs(code)
}

// planGo reads the Go program in the file original, which was taken from the image n.
func (p Patcher) planGo(f config.PatchFile, original string, n *image.Node) (content, error) {
	program, err := gobuild.Read(original)
	if err != nil {
		return content{}, err
	}
	labels := map[string]string{}
	maps.Copy(labels, n.Annotations)
	maps.Copy(labels, n.Config.Process.Labels)
	plan, err := gobuild.NewPlan(program, *f.Go, labels, p.Platform)
	if err != nil {
		return content{}, err
	}
	return content{plan: plan, record: lock.PatchFile{
		Kind: "go", Source: p.Paths.Path(plan.Source.String()), Commit: plan.Source.Commit,
		ModuleSum: program.Main.Sum, GoVersion: program.GoVersion, Toolchain: plan.Toolchain,
		LDFlagsUnknown: plan.MayLoseVersion, PIEDropped: plan.DropsPIE,
	}}, nil
}

// Build builds and proves the patch's Go programs.
func (d *Draft) Build(ctx context.Context, builder *build.Service) error {
	for i := range d.changes {
		if c := &d.changes[i]; c.plan != nil {
			if err := d.patcher.build(ctx, builder, &c.content); err != nil {
				return fmt.Errorf("%s: %w", c.record.Path, err)
			}
		}
	}
	return nil
}

// Notes say what the Go programs of a patch may have lost.
func Notes(record *lock.Patch) (notes []string) {
	for _, f := range record.Files {
		if f.LDFlagsUnknown {
			notes = append(notes, f.Path+" was built with -trimpath, with which Go records no -ldflags. "+
				"Version strings that were set there may be lost: `ldflags` under `go` supplies them.")
		}
		if f.PIEDropped {
			notes = append(notes, f.Path+" was built with -buildmode=pie, which Go cannot link for every platform "+
				"without cgo. Where it cannot, the new program is not position-independent.")
		}
	}
	return notes
}

func (p Patcher) build(ctx context.Context, builder *build.Service, c *content) error {
	dir, err := os.MkdirTemp(p.Dir, "go-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	prepared, err := c.plan.Prepare(ctx, dir, os.Getenv)
	if err != nil {
		return err
	}
	prepared.Build.Pins = p.pins()
	return prepared.Attempt(ctx, func() error { return p.buildAndProve(ctx, builder, prepared, c) })
}

func (p Patcher) buildAndProve(
	ctx context.Context, builder *build.Service, prepared *gobuild.Prepared, c *content,
) error {
	built, bases, err := builder.Build(ctx, prepared.Build, p.Paths, p.Progress, nil)
	if err != nil {
		return err
	}
	files, err := p.view(ctx, built)
	if err != nil {
		return err
	}
	twin, err := files.programIn(ctx, gobuild.ProofDir)
	if err != nil {
		return err
	}
	rebuilt, err := gobuild.Read(twin.name)
	if err != nil {
		return err
	}
	proof, err := prepared.Prove(rebuilt)
	if err != nil {
		return err
	}
	c.record.Source = p.Paths.Path(prepared.Fetched)
	c.record.Commit = prepared.Commit
	c.record.ToolchainDigest = bases[c.plan.Toolchain]
	c.record.Proof = string(proof)
	c.record.LDFlagsUnknown = c.plan.MayLoseVersion && proof != gobuild.Identical
	c.saved, err = files.programIn(ctx, gobuild.TargetDir)
	return err
}

func (v *view) programIn(ctx context.Context, folder string) (saved, error) {
	var program scan.Entry
	err := v.look(ctx, func(files *scan.FileSystem) error {
		for program = range files.Executables() {
			if program.Kind == scan.Regular && strings.HasPrefix(program.Path, folder+"/") {
				return nil
			}
		}
		return fmt.Errorf("the builder's result has no program under %s", folder)
	})
	if err != nil {
		return saved{}, err
	}
	found, err := v.open(ctx, program)
	return found.saved, err
}
