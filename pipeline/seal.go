package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// This file works out what must hang on each published digest, and has it put there.

// wish is what one job wants on one digest in one repository.
type wish struct {
	attach.Wish
	to      store.Writer
	subject ocispec.Descriptor
	top     bool
}

type spot struct {
	repository string
	subject    digest.Digest
}

func (w wish) spot() spot { return spot{w.to.Name().Repository, w.subject.Digest} }

// attachments are by the digest that they travel with.
type attachments map[digest.Digest][]attach.Attachment

func (r *run) carriesAttachments() bool { return r.config.Attachments == nil || *r.config.Attachments }

func (j *job) surveyAttachments(ctx context.Context) error {
	if !j.carriesAttachments() {
		return nil
	}
	return together.Each(j.present(), func(_ int, p *part) error { return attachmentError(j.finder.Survey(ctx, p.from, p.digest)) })
}

func attachmentError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("looking for signatures and other attachments (`attachments: false` turns this off): %w", err)
}

func (j *job) attachmentsOf(ctx context.Context, nodes []*image.Node) (attachments, error) {
	lists := make([][]attach.Attachment, len(nodes))
	err := together.Each(nodes, func(i int, n *image.Node) (err error) {
		lists[i], err = j.finder.Find(ctx, n.From, cmp.Or(n.Digest, n.Entry.Digest))
		return err
	})
	found := attachments{}
	for i, n := range nodes {
		if len(lists[i]) > 0 {
			found[cmp.Or(n.Digest, n.Entry.Digest)] = lists[i]
		}
	}
	return found, err
}

// findAttachments gives upstream's for the digests that stay, and notes those that are lost.
func (j *job) findAttachments(ctx context.Context, d decided) (attachments, error) {
	if !j.carriesAttachments() || d.source == nil {
		return nil, nil
	}
	nodes := where(slices.Collect(d.source.All()), func(n *image.Node) bool { return n.From != nil && n.Kind != image.Unread })
	found, err := j.attachmentsOf(ctx, nodes)
	if err != nil {
		return nil, attachmentError(err)
	}
	kept := d.leaves
	if d.root != nil {
		kept = slices.Collect(d.root.All())
	}
	before := len(found)
	maps.DeleteFunc(found, func(subject digest.Digest, _ []attach.Attachment) bool {
		return !slices.ContainsFunc(kept, func(n *image.Node) bool { return n.Digest == subject })
	})
	if lost := before - len(found); lost > 0 {
		j.remember(fmt.Sprintf("Upstream's signatures and attachments are not carried for digests that changed or were left out: %d.", lost))
	}
	return found, nil
}

// repair is the predicate of a mended image's attestation, or nil.
func (j *job) repair() (json.RawMessage, error) {
	if j.result.Digest == j.result.SourceDigest || len(j.sealer.Signers) == 0 {
		return nil, nil
	}
	type source struct {
		Reference string        `json:"reference"`
		Digest    digest.Digest `json:"digest,omitempty"`
	}
	predicate := struct {
		Sources   []source          `json:"sources"`
		Findings  []finding.Finding `json:"findings"`
		Platforms []Platform        `json:"platforms"`
	}{[]source{}, slices.Clone(j.result.Findings), j.result.Platforms}
	for _, p := range j.present() {
		predicate.Sources = append(predicate.Sources, source{j.portable(p.ref).String(), p.digest})
	}
	markMended(predicate.Findings)
	return json.Marshal(predicate)
}

func (j *job) wishes(root *image.Node, names []*name, carried attachments, repair json.RawMessage) (wishes []wish) {
	for _, group := range byRepository(names) {
		for n := range root.All() {
			w := wish{Wish: attach.Wish{Carry: carried[n.Digest]}, to: group[0].writer, subject: n.Descriptor(), top: n == root}
			if len(j.sealer.Signers) > 0 {
				w.Identities = j.identities(group)
			}
			if w.top && repair != nil {
				w.Repairs = []json.RawMessage{repair}
			}
			if len(w.Identities)+len(w.Carry) > 0 {
				wishes = append(wishes, w)
			}
		}
	}
	return wishes
}

// wishForHeld keeps a held tag signed if the lock shows that it is ours.
func (j *job) wishForHeld(ctx context.Context) error {
	for _, n := range j.namesIn(Held) {
		j.note("%s stays at %s, because overwrite is false.", n.text, n.held)
		if len(j.sealer.Signers) > 0 && j.lock.Names[n.text].Digest == n.held {
			root, err := image.LoadAll(ctx, n.reader, n.held.String())
			if err != nil {
				return err
			}
			j.outcome.wishes = append(j.outcome.wishes, j.wishes(root, []*name{n}, nil, nil)...)
		}
	}
	return nil
}

// seal grants the whole batch's wishes for this job's digests, children first.
func (j *job) seal(ctx context.Context, joined map[spot]attach.Wish) error {
	for _, top := range []bool{false, true} {
		err := together.Each(where(j.outcome.wishes, func(w wish) bool { return w.top == top }), func(_ int, w wish) error {
			j.step("signing")
			return j.sealer.Seal(ctx, j.mover, w.to, w.subject, joined[w.spot()])
		})
		if err != nil {
			return fmt.Errorf("storing signatures: %w", err)
		}
	}
	return nil
}
