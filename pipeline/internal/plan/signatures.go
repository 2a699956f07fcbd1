package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// Formats are the kinds of signature that a mirror has. signing may be nil.
func Formats(signing *config.Signing) attach.Formats {
	if signing == nil {
		return attach.Formats{}
	}
	return attach.Formats{
		Sig:    len(signing.Formats) == 0 || slices.Contains(signing.Formats, "sig"),
		Bundle: slices.Contains(signing.Formats, "bundle"),
	}
}

// UpstreamName is how a node asks for the image without a mirror.
func UpstreamName(source config.Reference, tag resolve.Tag) string {
	source = cmp.Or(tag.Source, source)
	if source.Host == "" {
		return "localhost/" + tag.Name
	}
	return source.Host + "/" + source.Repository + ":" + cmp.Or(source.Tag, tag.Ref.Tag)
}

// Identities are the full names to sign, with their tags, as podman and CRI-O want them.
func Identities(signing *config.Signing, source config.Reference, tags []resolve.Tag) (identities []string) {
	if signing == nil {
		return nil
	}
	for _, tag := range tags {
		for _, place := range signing.Places(tag.Mirror) {
			identity := path.Join(place, tag.Name)
			if place == "source" {
				identity = UpstreamName(source, tag)
			}
			identities = append(identities, identity)
		}
		// An import checks each name against its signature, and the source's name does not show an alias.
		showsName := func(identity string) bool { return strings.HasSuffix(identity, "/"+tag.Name) }
		if !slices.ContainsFunc(identities, showsName) {
			identities = append(identities, "localhost/"+tag.Name)
		}
	}
	return filter.SortedSet(identities)
}

// Carry keeps the attachments of the digests that are published, and tells of those that are lost.
func Carry(found attach.BySubject, published []*image.Node) (carried attach.BySubject, notes []string) {
	carried = attach.BySubject{}
	for _, n := range published {
		attachments, has := found[n.Digest]
		if _, seen := carried[n.Digest]; !has || seen {
			continue
		}
		carried[n.Digest] = nil
		for _, a := range attachments {
			if a.Lost {
				notes = append(notes,
					fmt.Sprintf("Upstream's %s is not carried, because its blobs are gone.", a.Name()))
			} else {
				carried[n.Digest] = append(carried[n.Digest], a)
			}
		}
	}
	return carried, notes
}

// RepairPredicate is what the attestation of a repaired image says. It is nil for an image that keeps its digest.
// Two that have the same sources count as one, so another version of fixarch writes none anew.
func RepairPredicate(
	source resolve.Image, done stage.Summary, paths portable.Paths, version string,
) (json.RawMessage, error) {
	if !done.NewDigest() {
		return nil, nil
	}
	type part struct {
		Reference string        `json:"reference"`
		Digest    digest.Digest `json:"digest,omitempty"`
	}
	predicate := struct {
		Sources   []part            `json:"sources"`
		Findings  []finding.Finding `json:"findings"`
		Platforms []lock.Platform   `json:"platforms"`
		Version   string            `json:"fixarch-version,omitempty"`
	}{[]part{}, append([]finding.Finding{}, done.Repaired().Findings...), done.Platforms, version}
	for _, p := range source.Present() {
		predicate.Sources = append(predicate.Sources, part{paths.Ref(p.Ref).String(), p.Digest})
	}
	return json.Marshal(predicate)
}
