package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
	"github.com/fixarch/fixarch/platforms"
)

// VerifyOptions change how Verify works.
type VerifyOptions struct {
	// Run starts every platform that has a command to start.
	Run bool
}

// Verify checks the mirror as a node would see it: every name, platform, blob
// and signature. It needs only the public key, and with a lock, no upstream.
func Verify(ctx context.Context, cfg *config.Config, options Options, how VerifyOptions) (*Report, error) {
	r, err := newRun(cfg, options, setting{PublishOptions: PublishOptions{Run: how.Run, Recheck: true}, distrustCache: true})
	if err != nil {
		return nil, err
	}
	defer r.close()
	if cfg.Signing == nil {
		r.notes = append(r.notes, "Signatures are not checked, because the config has no signing section.")
	}
	if len(r.lock.Names) == 0 {
		r.notes = append(r.notes, "The tags' digests are not checked, because there is no lock.")
	}
	if err := r.loadVerifiers(ctx); err != nil {
		return nil, err
	}
	jobs, err := r.choose(ctx, true)
	if err != nil {
		return nil, err
	}
	r.finish(ctx, jobs, (*job).verify)
	return r.report(ctx, "verify")
}

func (j *job) verify(ctx context.Context) error {
	j.result.Source = j.names[0].shown
	if err := j.checkTags(ctx); err != nil {
		return err
	}
	for _, repository := range byRepository(where(j.names, func(n *name) bool { return n.held != "" })) {
		for i, n := range repository {
			if holdsSame := func(other *name) bool { return other.held == n.held }; slices.IndexFunc(repository, holdsSame) == i {
				if err := j.verifyTree(ctx, where(repository, holdsSame)); err != nil {
					return err
				}
			}
		}
	}
	return j.verdict()
}

// checkTags finds the names that are missing, or not where the lock says.
func (j *job) checkTags(ctx context.Context) error {
	if err := j.lookUpNames(ctx); err != nil {
		return err
	}
	wanted := j.entry()
	for _, n := range j.names {
		switch entry, locked := j.lock.Names[n.text]; {
		case n.held == "":
			j.found(finding.MissingTag, "", "%s does not exist", n.ref)
		case locked && entry.Digest != n.held:
			j.found(finding.MovedTag, "", "%s holds %s, and the lock says %s", n.ref, n.held, entry.Digest)
		case locked && path.Base(entry.Source) != path.Base(wanted.Source): // a path's prefix may differ across an air gap
			j.foundNext("Run `fixarch publish`.", finding.MovedTag, "%s was published from %s, and the config now names %s", n.ref, entry.Source, wanted.Source)
		case locked && entry.Settings != wanted.Settings:
			j.note("The settings have changed since the lock was written.")
		case !locked && len(j.lock.Names) > 0:
			j.note("%s is not in the lock, so its digest is not checked.", n.text)
		}
		j.result.Digest = cmp.Or(j.result.Digest, n.held)
	}
	return nil
}

// verifyTree checks names that hold one digest in one repository.
func (j *job) verifyTree(ctx context.Context, names []*name) error {
	n := names[0]
	root, err := image.Load(ctx, n.reader, n.held.String())
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
		j.found(finding.MissingContent, "", "the manifest %s of %s is gone or damaged", n.held, n.ref)
		return nil
	}
	if err != nil {
		return err
	}
	policy := j.policy()
	policy.Platforms.Others, policy.NoneOptional, policy.Strategy, policy.CanRebuild = true, true, config.Relabel, false
	policy.Platforms.Required = slices.Concat(policy.Platforms.Required, j.sourcePlatforms(ctx, n, root))
	found, err := examiner{job: j, policy: policy, ofMirror: true}.examine(ctx, root)
	if err != nil {
		return err
	}
	findings := j.mirrorFindings(found)
	first := len(j.result.Platforms) == 0
	for i := range found.Verdicts {
		row := found.row(i)
		row.Action, row.Digest, row.SourceDigest = "", row.SourceDigest, ""
		if leaf := found.leaf(i); first && j.Run && leaf != nil && leaf.Kind == image.Image {
			t, err := j.try(ctx, leaf, found.Verdicts[i].Platform)
			if err != nil {
				return err
			}
			if row.Run = t.outcome; t.finding != nil {
				findings = append(findings, *t.finding)
			} else if t.note != "" {
				j.note("%s", t.note)
			}
		}
		if first {
			j.result.Platforms = append(j.result.Platforms, row)
		}
	}
	for _, f := range findings {
		if f.Code == finding.MissingContent {
			f.Message, f.Next = "in "+n.reader.Name().String()+", "+f.Message, "Run `fixarch publish --recheck`."
			if strings.HasSuffix(f.Message, damaged) && n.ref.Host != "" {
				f.Next = "A registry keeps what it thinks it has: remove the blob from its storage, then run `fixarch publish --recheck`."
			}
		}
		if !slices.Contains(j.result.Findings, f) {
			j.result.Findings = append(j.result.Findings, f)
		}
	}
	return j.verifySignatures(ctx, root, names)
}

func (j *job) mirrorFindings(found examination) []finding.Finding {
	findings := found.Findings()
	for _, v := range found.Verdicts {
		if len(v.Env) > 0 && !slices.ContainsFunc(v.Findings, finding.Finding.Counts) && v.Action == diagnose.Relabel {
			missing := finding.New(finding.MissingEnv, v.Platform.String(), "", "the config lacks what `env` sets: "+strings.Join(slices.Sorted(maps.Keys(v.Env)), ", "))
			missing.Next = "Run `fixarch publish`."
			findings = append(findings, missing)
		}
	}
	for i, f := range findings {
		if j.Image.Verbatim() && f.Counts() && f.Code != finding.MissingContent {
			findings[i].Accepted = "images.yaml asks for an unchanged copy"
		}
	}
	return findings
}

// sourcePlatforms are the platforms to expect where images.yaml means "all that the source has".
func (j *job) sourcePlatforms(ctx context.Context, n *name, mirrored *image.Node) (expected []platforms.Platform) {
	if entry, locked := j.lock.Names[n.text]; locked {
		for _, p := range entry.Platforms {
			if platform, err := platforms.Parse(p.Platform); err == nil && p.Digest != "" && entry.Digest != n.held {
				expected = append(expected, platform)
			}
		}
		return expected
	}
	if wanted := j.policy().Platforms; len(wanted.Required) > 0 || wanted.Others || j.Source == n.ref || !j.movable(n) || j.Source.Archive == "-" {
		return nil
	}
	source, err := image.Load(ctx, j.pool.Source(j.Source), store.Ref(j.Source))
	if err != nil {
		j.note("With no lock and no source, it is not known which platforms to expect: %v.", err)
		return nil
	}
	// With as many entries as the source, a label that differs has been mended.
	if images := imagesOf(source); len(images) > len(imagesOf(mirrored)) {
		for _, leaf := range images {
			if label := leaf.Platform().Respelled(); label.Valid() {
				expected = append(expected, label)
			}
		}
	}
	return expected
}

func (j *job) verifySignatures(ctx context.Context, root *image.Node, names []*name) error {
	if len(j.verifiers) == 0 {
		return nil
	}
	j.step("checking signatures")
	nodes := slices.Collect(root.All())
	gaps := make([][]string, len(nodes))
	err := together.Each(nodes, func(i int, n *image.Node) (err error) {
		gaps[i], err = j.finder.Lacks(ctx, n.From, cmp.Or(n.Digest, n.Entry.Digest), j.demand(names, true))
		return err
	})
	for i, n := range nodes {
		platform := n.Platform().String()
		if n.IsAttestation() {
			platform = ""
		}
		for _, gap := range gaps[i] {
			j.found(finding.MissingSignature, platform, "%s@%s has %s", n.From.Name(), cmp.Or(n.Digest, n.Entry.Digest), gap)
		}
	}
	return err
}
