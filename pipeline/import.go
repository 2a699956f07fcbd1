package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/pack"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// ImportOptions say what Import loads.
type ImportOptions struct {
	// From is the archive's path, or "-".
	From string
	// ArchiveKey is the public key that signed the archive, where that is not the config's.
	ArchiveKey string
}

// Import loads what Export wrote into the config's mirror, with digests
// unchanged. It checks the archive's signatures first and signs for the new
// names, as far as the config has keys. A fault in the archive moves no tag.
func Import(ctx context.Context, cfg *config.Config, options Options, how ImportOptions) (*Report, error) {
	r, err := newRun(cfg, options, setting{writes: true})
	if err != nil {
		return nil, err
	}
	defer r.close()
	m := &importing{run: r, archive: config.Reference{Archive: how.From}, from: map[*job]config.Reference{}}
	if err := m.open(); err != nil {
		return nil, &UsageError{err}
	}
	if err := m.loadKeys(ctx, how.ArchiveKey); err != nil {
		return nil, err
	}
	r.each(ctx, r.jobs, m.check)
	if m.damaged.Store(slices.ContainsFunc(r.jobs, func(j *job) bool { return j.over })); !m.damaged.Load() {
		r.each(ctx, r.jobs, m.deliver)
	}
	if m.damaged.Load() {
		r.each(ctx, r.jobs, func(*job, context.Context) error { return refuse("not imported, because the archive has a fault") })
	}
	for _, batch := range batches(slices.Clone(r.jobs)) {
		r.complete(ctx, batch, together.NewSlots(r.Jobs), m.finish)
	}
	report, err := r.report(ctx, "import")
	return report, errors.Join(err, r.saveLock())
}

type importing struct {
	*run
	archive config.Reference
	packed  *lock.File
	// from has each job's name in the archive.
	from map[*job]config.Reference
	// signers are who must have signed the archive.
	signers []attach.Verifier
	damaged atomic.Bool
}

func nameOf(ref config.Reference) string { return ref.Repository + ":" + ref.Tag }

// open checks the file as a whole, and makes a job for each name in it.
func (m *importing) open() error {
	whole, err := m.pool.Tar(m.archive.Archive)
	if err != nil {
		return usage("%w; copy or export it again", err)
	}
	seal, err := pack.Check(whole)
	if err != nil {
		return usage("the archive %s is refused: %w", m.archive, err)
	}
	if seal.Platform != "" {
		return usage("%s holds only %s, for a node to load: export again without --platform", m.archive, seal.Platform)
	}
	data, err := m.pool.File(m.archive, pack.LockFile)
	if err == nil {
		m.packed, err = lock.Parse(data)
	}
	if err != nil {
		return usage("the lock in %s: %w", m.archive, err)
	}
	refs, err := m.pool.Images(m.archive)
	if err != nil {
		return err
	}
	return m.addJobs(refs)
}

func (m *importing) addJobs(refs []config.Reference) error {
	listed, err := m.listedNames()
	if err != nil {
		return err
	}
	// Where names are flattened, one that is flat already has the right signatures.
	slices.SortStableFunc(refs, func(a, b config.Reference) int {
		return cmp.Compare(strings.Count(a.Repository, "/"), strings.Count(b.Repository, "/"))
	})
	taken := map[string]config.Reference{}
	for _, ref := range refs {
		name := nameOf(ref)
		if parsed, err := config.ParseReference("mirror.invalid/" + name); err != nil || nameOf(parsed) != name {
			return usage("the archive holds the invalid name %q: export it again", name)
		}
		if m.config.Flatten {
			name = path.Base(name)
		}
		if other, found := taken[name]; found {
			if !m.sameDigest(ref, other) {
				return usage("%s and %s would both be imported as %s: turn flatten off, or export them under other names", nameOf(other), nameOf(ref), name)
			}
			continue
		}
		target, found := listed[name]
		if !found {
			target = config.Target{Image: &config.Image{}, Source: ref}
		}
		target.Names, taken[name] = []string{name}, ref
		j := m.newJob(target)
		m.from[j], j.result.Source = ref, nameOf(ref)
		delete(listed, name)
	}
	if len(listed) > 0 {
		m.notes = append(m.notes, "The config lists names that the archive lacks: "+strings.Join(slices.Sorted(maps.Keys(listed)), ", ")+".")
	}
	return nil
}

func (m *importing) sameDigest(a, b config.Reference) bool {
	first, _ := m.pool.Reader(a).Resolve(context.Background(), a.Tag)
	second, _ := m.pool.Reader(b).Resolve(context.Background(), b.Tag)
	return first == second
}

// listedNames gives the config's settings by name. Selectors choose among the archive's tags.
func (m *importing) listedNames() (map[string]config.Target, error) {
	selected := map[*config.Image][]string{}
	for i := range m.config.Images {
		if image := &m.config.Images[i]; image.Tags.IsSelector() {
			selected[image] = image.Tags.Select(m.lockedTags(m.packed, image))
		}
	}
	targets, err := m.config.Targets(selected)
	listed := map[string]config.Target{}
	for _, target := range targets {
		for _, name := range target.Names {
			listed[name] = target
		}
	}
	return listed, err
}

func (m *importing) loadKeys(ctx context.Context, archiveKey string) error {
	if err := m.loadSigners(ctx); err != nil {
		return err
	}
	switch signing := m.config.Signing; {
	case archiveKey != "":
		verifier, err := m.verifier(ctx, config.Trust{Key: archiveKey})
		if err != nil {
			return err
		}
		m.signers = []attach.Verifier{verifier}
	case signing == nil:
		m.notes = append(m.notes, "The archive's signatures are not checked, because no key is given.")
	case signing.PublicKey == "" && signing.Identity == "":
		m.signers = m.verifiers
	default:
		m.verifiers = nil
		if err := m.loadVerifiers(ctx); err != nil {
			return err
		}
		m.signers = m.verifiers
	}
	if !m.canSign() {
		m.notes = append(m.notes, "Signatures are copied as they are. They name the first mirror, so podman and CRI-O need remapIdentity; a config with signing.key signs the new names.")
	}
	return nil
}

// check reads only the archive.
func (m *importing) check(j *job, ctx context.Context) error {
	ref := m.from[j]
	root, err := image.Load(ctx, m.pool.Reader(ref), ref.Tag)
	if err == nil {
		err = j.readWhole(ctx, root)
	}
	if err != nil {
		return refusal{err}
	}
	j.result.SourceDigest, j.result.Digest = root.Digest, root.Digest
	if entry, locked := m.packed.Names[nameOf(ref)]; locked && entry.Digest != root.Digest {
		j.found(finding.MovedTag, "", "the archive's %s holds %s, and its lock says %s", nameOf(ref), root.Digest, entry.Digest)
	}
	// A valid signature under another name would let two images change places.
	rightName := func(identity string) bool { return strings.HasSuffix(identity, "/"+nameOf(ref)) }
	for n := range root.All() {
		for _, signer := range m.signers {
			if signed, err := j.finder.Signed(ctx, n.From, n.Digest, signer, rightName); err != nil {
				return refusal{err}
			} else if !signed {
				j.foundNext("If another key signed the first mirror, name its public half with --archive-key. If none did, import with --mirror.",
					finding.UntrustedSource, "in the archive, %s has no valid signature as %s", n.Digest, nameOf(ref))
				return errFaulty
			}
		}
	}
	return j.verdict()
}

func (m *importing) deliver(j *job, ctx context.Context) (err error) {
	defer func() {
		if errors.Is(err, store.ErrCorrupt) {
			m.damaged.Store(true)
			err = refusal{err}
		}
	}()
	root, err := image.LoadAll(ctx, m.pool.Reader(m.from[j]), j.result.Digest.String())
	if err != nil {
		return err
	}
	carried, err := j.attachmentsOf(ctx, slices.Collect(root.All()))
	if err != nil {
		return err
	}
	if err := j.lookUpNames(ctx); err != nil {
		return err
	}
	return j.push(ctx, root, carried, nil)
}

func (m *importing) finish(j *job, ctx context.Context) error {
	if err := j.moveTags(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range j.namesIn(Created, Moved, Unchanged) {
		if entry, locked := m.packed.Names[nameOf(m.from[j])]; locked {
			m.entries[n.text] = entry
		}
	}
	return nil
}
