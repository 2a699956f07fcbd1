package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// mending is the carrying out of one verdict. Platforms are mended side by
// side, so each keeps its results to itself.
type mending struct {
	*job
	diagnose.Verdict
	row   Platform
	notes []string
	// was is nil for a missing platform; now is nil for one that is left out, or not built yet.
	was, now *image.Node
	docker   bool
	// mirrored are the trees that the mirror's tags hold.
	mirrored []*image.Node
}

// mend gives the tree to publish. A plan that has something to build gives nil, and the leaves that it knows.
func (j *job) mend(ctx context.Context, source *image.Node, found examination, mirrored []*image.Node) (root *image.Node, leaves []*image.Node, err error) {
	mendings := make([]*mending, len(found.Verdicts))
	for i, v := range found.Verdicts {
		mendings[i] = &mending{job: j, Verdict: v, row: found.row(i), was: found.leaf(i), docker: source != nil && image.IsDocker(source.MediaType), mirrored: mirrored}
	}
	if err = errFaulty; !found.Refused() {
		err = together.Each(mendings, func(_ int, m *mending) error { return m.carryOut(ctx) })
	}
	edits, pending := assemble.Edits{Replace: map[*image.Node]*image.Node{}}, false
	for _, m := range mendings {
		m.row.Action = Action(m.Action)
		switch {
		case m.was != nil:
			edits.Replace[m.was] = m.now
		case m.now != nil:
			edits.Add = append(edits.Add, m.now)
		}
		if m.now != nil {
			m.row.Digest, leaves = m.now.Digest, append(leaves, m.now)
		}
		pending = pending || m.Action == diagnose.Rebuild && m.now == nil
		j.result.Platforms, j.result.Findings = append(j.result.Platforms, m.row), append(j.result.Findings, m.Findings...)
		j.remember(m.notes...)
	}
	if j.result.Findings = append(j.result.Findings, found.General...); err != nil || pending {
		return nil, leaves, err
	}
	if len(leaves) == 0 {
		return nil, nil, refuse("no platform is left to publish")
	}
	root, err = j.assemble(source, edits)
	return root, leaves, err
}

func (j *job) assemble(source *image.Node, edits assemble.Edits) (*image.Node, error) {
	if source == nil {
		return assemble.NewList(edits.Add)
	}
	for was, now := range edits.Replace {
		// A list's only entry may go without a platform, and one of several may not.
		if len(edits.Add) > 0 && now != nil && now.Kind == image.Image && now.Label() == nil {
			edits.Replace[was] = now.Labelled(now.Platform())
		}
	}
	root, dropped, err := assemble.Tree(source, edits)
	if len(dropped) > 0 {
		j.remember(fmt.Sprintf("Attestation entries dropped, because their image changed or was left out: %d.", len(dropped)))
	}
	return root, err
}

func (m *mending) carryOut(ctx context.Context) (err error) {
	switch m.Action {
	case diagnose.Keep:
		m.now = m.was
	case diagnose.Relabel:
		m.now, err = m.relabel()
	case diagnose.Rebuild:
		err = m.rebuild(ctx)
	case diagnose.LeaveOut, diagnose.Refuse:
	}
	if err == nil {
		err = m.start(ctx)
	}
	// Only now is it known that the program is another version.
	if errors.Is(err, errWrongVersion) && m.Action != diagnose.Rebuild && m.Image.Strategy == config.Auto {
		m.Action, m.now, m.row.Run = diagnose.Rebuild, nil, ""
		if err = m.rebuild(ctx); err == nil {
			err = m.start(ctx)
		}
	}
	if errors.Is(err, errFaulty) || errors.As(err, new(refusal)) {
		if m.Action, m.now = diagnose.Refuse, nil; m.Optional {
			if !errors.Is(err, errFaulty) {
				m.notes = append(m.notes, fmt.Sprintf("%s is left out: %v.", m.Platform, err))
			}
			m.LeaveOut()
			return nil
		}
	}
	return err
}

func (m *mending) relabel() (*image.Node, error) {
	n, err := assemble.Config(m.was, assemble.Change{Platform: m.NewConfig, Env: m.Env})
	if err == nil && m.OneFamily {
		n, err = assemble.Family(n, m.docker)
	}
	if err == nil && m.NewEntry != nil {
		n = n.Labelled(*m.NewEntry)
	}
	return n, err
}

func (m *mending) start(ctx context.Context) error {
	mended := m.Action == diagnose.Relabel || m.Action == diagnose.Rebuild
	if !m.Run || !m.writes || m.now == nil || m.now.Kind != image.Image || !mended && m.Image.Run == nil {
		return nil
	}
	t, err := m.try(ctx, m.now, m.Platform)
	if m.row.Run = t.outcome; t.note != "" {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.note("%s", t.note)
	}
	if err != nil || t.finding == nil {
		return err
	}
	switch m.Findings = append(m.Findings, *t.finding); {
	case !t.finding.Counts(), m.Image.Verbatim() && t.finding.Code == finding.WrongVersion:
		return nil
	case t.finding.Code == finding.WrongVersion:
		return errWrongVersion
	}
	return errFaulty
}

var errWrongVersion = fmt.Errorf("%w: wrong version", errFaulty)

// markMended records that the published image no longer has its source's faults.
func (j *job) markMended() {
	r := j.result
	switch {
	case j.Image.Verbatim() && slices.ContainsFunc(r.Findings, finding.Finding.Counts):
		r.Status = Copied
	case r.Digest == "" || r.Digest != r.SourceDigest:
		r.Status = Mended
		markMended(r.Findings)
	}
}

func markMended(findings []finding.Finding) {
	for i, f := range findings {
		if f.Counts() {
			findings[i].Mended, findings[i].Next = true, ""
		}
	}
}
