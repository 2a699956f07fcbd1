package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// MatchesLock reports whether source, settings and tags are all as the lock says, and tells what is not.
func MatchesLock(image resolve.Image) (same bool, notes []string) {
	wanted := image.Entry
	first := image.Tags[0].Locked
	same = true
	for _, tag := range image.Tags {
		entry := tag.Locked
		if !tag.InLock() {
			same = false
			continue
		}
		if !entry.SameSource(wanted) {
			same = false
			notes = append(notes, fmt.Sprintf("The source has moved since the lock was written, from %s.",
				cmp.Or(entry.SourceDigest.String(), entry.Source)))
		}
		// A fingerprint of the older kind is no change, but its entry is due to be written again.
		same = same && entry.Settings == wanted.Settings && entry.InPlace == wanted.InPlace
		if !wanted.HasSettings(entry.Settings) {
			notes = append(notes, "The settings have changed since the lock was written.")
		}
		if tag.Current != "" && tag.Current != entry.Digest {
			notes = append(notes,
				fmt.Sprintf("The mirror's %s held %s, and the lock says %s.", tag.Name, tag.Current, entry.Digest))
		}
		same = same && entry.Rules == wanted.Rules && entry.Digest == tag.Current && entry.Digest == first.Digest
	}
	return same, notes
}

// PutBack warns of each tag that somebody else had moved, and that returns to the lock's digest.
// A mirror that has merely missed a run has not been moved.
func PutBack(tags []Tag, first config.Mirror) (warnings []finding.Finding) {
	for _, tag := range tags {
		behind := (tag.Mirror != first || tag.Locked.Behind) && tag.Locked.Had(tag.Current)
		if tag.State == Moved && tag.To == tag.Locked.Digest && !behind {
			warnings = append(warnings, movedWarning("Find out who else pushes there, or publishes with another lock.",
				"somebody else had moved %s to %s, and it is put back at %s", tag.Ref, tag.Current, tag.To))
		}
	}
	return warnings
}

// MovedBack warns of each tag that an archive takes back to a digest that it had before.
func MovedBack(tags []resolve.Tag, names []Name) (warnings []finding.Finding) {
	for _, tag := range tags {
		to := names[slices.IndexFunc(names, func(name Name) bool { return name.Name == tag.Name })].Entry.Digest
		if StateOf(tag, to) == Moved && tag.Locked.Had(to) {
			warnings = append(warnings, movedWarning("If this archive is an old one, import the newest again.",
				"the archive moves %s back to %s, which is in its history", tag.Ref, to))
		}
	}
	return warnings
}

func movedWarning(next, format string, args ...any) finding.Finding {
	warning := finding.New(finding.MovedTag, "", "", fmt.Sprintf(format, args...))
	warning.Severity, warning.Next = finding.Warning, next
	return warning
}

// ServesWholeSource reports whether a tag already serves every platform of the source. None
// of them is optional then: newer rules must not take a platform away from the nodes that use it.
func ServesWholeSource(image resolve.Image) bool {
	inPlace := slices.ContainsFunc(image.Parts, func(p resolve.Part) bool { return p.InPlace != "" })
	return slices.ContainsFunc(image.Tags, func(tag resolve.Tag) bool {
		// A tag that is repaired in place holds its source before anything has been published.
		published := !inPlace || tag.Locked.Digest == tag.Current
		return tag.Current != "" && tag.Current == image.Entry.SourceDigest && tag.Movable() && published
	})
}

// NewerRules explains the errors of an image that older rules let onto the mirror, and says how to accept
// them. judged is the digest that the findings are about. It gives nothing for any other image.
func NewerRules(tags []resolve.Tag, judged digest.Digest, findings []finding.Finding) (notes []string) {
	at := slices.IndexFunc(tags, func(tag resolve.Tag) bool {
		entry := tag.Locked
		unchanged := tag.Current == entry.Digest && (judged == entry.SourceDigest || judged == entry.Digest)
		return tag.InLock() && entry.Rules < diagnose.Rules && unchanged
	})
	if at < 0 {
		return nil
	}
	var allowances []string
	for _, f := range findings {
		known := slices.ContainsFunc(tags[at].Locked.Findings, func(old finding.Finding) bool {
			return old.Code == f.Code && old.Path == f.Path && old.Platform == f.Platform && old.Severity == f.Severity
		})
		if f.Counts() && diagnose.IsStartFailure(f.Code) && !known {
			allowances = filter.AppendNew(allowances, allowance(f))
		}
	}
	if len(allowances) == 0 {
		return nil
	}
	return []string{
		"The image has not changed since it was published, but fixarch's rules are newer and now find an error. " +
			"Its tag stays where it is.",
		fmt.Sprintf("To accept that, add to the image in images.yaml: allow: [%s]", strings.Join(allowances, ", ")),
	}
}

// literalPath keeps a path from being read as a glob, or as a variable of images.yaml.
var literalPath = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, "}", `\}`, "$", "?")

func allowance(f finding.Finding) string {
	const reason = "reason: published under older rules"
	if f.Path == "" {
		return fmt.Sprintf("{code: %s, %s}", f.Code, reason)
	}
	quoted, _ := json.Marshal(literalPath.Replace(f.Path)) //nolint:errchkjson // strings always encode
	return fmt.Sprintf("{code: %s, path: %s, %s}", f.Code, quoted, reason)
}
