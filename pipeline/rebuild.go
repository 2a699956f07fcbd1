package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// buildLabel is the config label in which a rebuilt image keeps its Build.
const buildLabel = "io.github.fixarch.build"

func isRebuilt(n *image.Node) bool { return n.Config.Process.Labels[buildLabel] != "" }

// planBuild needs no builder. The record has no bases yet.
func (j *job) planBuild(ctx context.Context, platform platforms.Platform) (*recipes.Build, *Build, error) {
	request := recipes.Request{Settings: recipes.Settings(*j.Image.Recipe), Tag: j.tag(), Platform: platform, Ignore: j.ownFiles()}
	request.Settings.Base, request.Settings.Toolchain = j.portableImage(request.Settings.Base), j.portableImage(request.Settings.Toolchain)
	if locked := j.lockedPlatform(platform); j.Locked && locked.Build != nil {
		request.Commit = locked.Build.Commit
	}
	build, err := recipes.Plan(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	record := &Build{Recipe: cmp.Or(j.Image.Recipe.Name, "custom"), Inputs: build.Inputs, Commit: build.Commit, ContextHash: build.ContextHash}
	if env := j.envFor(platform, nil); len(env) > 0 {
		record.Inputs = digest.FromString(fmt.Sprintf("%s %q", build.Inputs, env))
	}
	return build, record, nil
}

// envFor gives the variables that the recipe and images.yaml want. program may be nil.
func (j *job) envFor(platform platforms.Platform, program *platforms.Executable) map[string]string {
	env := map[string]string{}
	maps.Copy(env, j.policy().Checks.Env(platform, program))
	maps.Copy(env, j.Image.Env.For(platform))
	return env
}

func (m *mending) rebuild(ctx context.Context) (err error) {
	defer func() {
		if errors.Is(err, recipes.ErrUnsupported) {
			err = refuse("rebuilding %s: %w", m.Platform, err)
		} else if err != nil && !errors.Is(err, errFaulty) {
			err = fmt.Errorf("rebuilding %s: %w", m.Platform, err)
		}
	}()
	build, record, err := m.planBuild(ctx, m.Platform)
	if err != nil {
		return err
	}
	m.row.Build = record
	if locked := m.lockedPlatform(m.Platform).Build; m.Locked && (locked == nil || locked.Inputs != record.Inputs) {
		m.Optional = m.Optional && locked == nil
		return refuse("its recipe or context has changed since the lock was written: publish once without --locked")
	}
	if !m.Refresh {
		if build.Pins, err = m.reuse(ctx); err != nil || m.now != nil {
			return err
		}
	}
	if !m.writes {
		return nil
	}
	built, err := m.build(ctx, build)
	if err != nil {
		return err
	}
	return m.finishBuild(ctx, built, build)
}

// build runs the builder, and notes the bases that it used.
func (m *mending) build(ctx context.Context, build *recipes.Build) (*image.Node, error) {
	if m.Builder == nil {
		return nil, errors.New("no builder is set in the options")
	}
	m.builds.Acquire()
	defer m.builds.Release()
	m.step("rebuilding %s", m.Platform)
	native, err := m.Builder.Native(ctx, build.Platform)
	if err != nil {
		return nil, err
	}
	workDir, err := m.workDir()
	if err != nil {
		return nil, err
	}
	inputs, err := os.MkdirTemp(workDir, "inputs-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(inputs)
	if err := build.Fetch(ctx, m.pool.Downloads(), inputs); err != nil {
		return nil, err
	}
	bases, err := m.fetchBases(ctx, build, native)
	if err != nil {
		return nil, err
	}
	build.Progress = func(step string) { m.step("%s: %s", m.Platform, step) }
	build.Login = func(host string) (recipes.Login, error) {
		login, err := m.pool.Login(host)
		return recipes.Login(login), err
	}
	built, err := m.Builder.Build(ctx, build, inputs+"-result")
	if err != nil {
		return nil, err
	}
	maps.Copy(bases, built.Pulled)
	m.row.Build.Bases = bases
	return image.Load(ctx, m.pool.Reader(config.Reference{Layout: built.Image.Dir}), built.Image.Digest.String())
}

// finishBuild gives the builder's image its record, variables and family, and judges it.
func (m *mending) finishBuild(ctx context.Context, built *image.Node, build *recipes.Build) error {
	child, files, err := m.examiner().read(ctx, built)
	if err != nil {
		return err
	}
	if files == nil {
		return errors.New("the builder's result is not one readable image")
	}
	record, err := json.Marshal(m.row.Build)
	if err != nil {
		return err
	}
	var program *platforms.Executable
	if child.Evidence.Program != nil {
		program = child.Evidence.Program.Executable
	}
	change := assemble.Change{Env: m.envFor(m.Platform, program), Labels: map[string]string{buildLabel: string(record)}}
	_, hasUsers := files.Stat("/etc/passwd")
	if _, hasGroups := files.Stat("/etc/group"); !hasUsers || !hasGroups {
		change.User = build.NumericUser
	}
	m.noteMissing(files, build.Expected)
	if built, err = assemble.Config(built, change); err == nil {
		built, err = assemble.Family(built, m.docker)
	}
	if err != nil {
		return err
	}
	findings, err := m.judge(ctx, built)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(findings, finding.Finding.Counts) {
		for i := range findings {
			findings[i].Message = "in the rebuilt image, " + findings[i].Message
			findings[i].Next = "Mend the recipe: it must give programs and a base for the target platform."
		}
		m.Findings = append(m.Findings, findings...)
		return errFaulty
	}
	m.accept(built, findings)
	return nil
}

func (m *mending) noteMissing(files *scan.FileSystem, expected []string) {
	for _, name := range expected {
		if _, has := files.Stat(name); !has {
			m.notes = append(m.notes, fmt.Sprintf("The rebuilt %s lacks %s, because the recipe's base does.", m.Platform, name))
		}
	}
}

// accept swaps the warnings about the source's image for those about the rebuilt one.
func (m *mending) accept(built *image.Node, findings []finding.Finding) {
	m.now = built.Labelled(m.Platform)
	m.Findings = append(where(m.Findings, finding.Finding.Counts), findings...)
}

func (m *mending) examiner() examiner {
	policy := m.policy()
	policy.Platforms, policy.Strategy = config.Platforms{Required: []platforms.Platform{m.Platform}}, config.Keep
	return examiner{job: m.job, policy: policy, ofMirror: true}
}

// judge holds a rebuilt image to the same rules as any other: BuildKit labels whatever it is given.
func (m *mending) judge(ctx context.Context, built *image.Node) ([]finding.Finding, error) {
	e := m.examiner()
	child, _, err := e.read(ctx, built.Labelled(m.Platform))
	if err != nil {
		return nil, err
	}
	return diagnose.Decide(diagnose.Source{Children: []diagnose.Child{child}, List: true}, e.policy).Findings(), nil
}
