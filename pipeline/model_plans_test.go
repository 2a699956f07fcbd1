package pipeline_test

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// A plan must match the steps that a report lists, and those must match the writes that the registries took.

type plannedStep struct {
	action, reference string
	digest            digest.Digest
}

type stepSet map[plannedStep]bool

// stepsOf has no order, since images work side by side.
func stepsOf(o outcome) stepSet {
	steps := stepSet{}
	if o.Report != nil {
		for _, image := range o.Images {
			for _, step := range image.Steps {
				steps[plannedStep{fmt.Sprint(step.Action), step.Reference, step.Digest}] = true
			}
		}
	}
	return steps
}

func (s stepSet) without(others stepSet) stepSet {
	rest := stepSet{}
	for step := range s {
		if !others[step] {
			rest[step] = true
		}
	}
	return rest
}

func spell(steps stepSet) string {
	var lines []string
	for step := range steps {
		lines = append(lines, fmt.Sprintf("\n%s %s %s", step.action, step.reference, step.digest))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// mustFollow wants the steps that were taken to be those that were planned. Where a registry may refuse a step, and
// no plan can know that, some may be left out.
func (m *model) mustFollow(planned, done outcome, mayFallShort bool) {
	extra := stepsOf(done).without(stepsOf(planned))
	missing := stepsOf(planned).without(stepsOf(done))
	// These may turn out to have nothing to write.
	maps.DeleteFunc(missing, func(step plannedStep, _ bool) bool { return step.action == "copy" || step.action == "sign" })
	if len(extra) > 0 || !mayFallShort && (len(missing) > 0 || planned.passed() != done.passed()) {
		m.Fatalf("taken but not planned:%s\nplanned but not taken:%s\nthe plan's errors: %s\nthe run's errors: %s",
			spell(extra), spell(missing), errorsOf(planned), errorsOf(done))
	}
}

var lostHistory = regexp.MustCompile(`The history of (\S+) has lost (sha256:\w+): no mirror holds it whole`)

// mustTellTrueLosses checks a plan's notes about history that is lost.
func (m *model) mustTellTrueLosses(planned outcome) {
	for _, image := range planned.Images {
		for _, match := range lostHistory.FindAllStringSubmatch(strings.Join(image.Notes, "\n"), -1) {
			if m.isWholeSomewhere(match[1], digest.Digest(match[2])) {
				m.Fatalf("this is not true: %s", match[0])
			}
		}
	}
}

func errorsOf(o outcome) string {
	text := fmt.Sprint(o.err)
	if o.Report != nil {
		for _, image := range o.Images {
			if image.Error != "" {
				text += "\n" + image.Source + ": " + image.Error
			}
			for _, f := range image.Findings {
				if f.Counts() && !o.passed() {
					text += "\n" + image.Source + ": " + f.Message
				}
			}
		}
	}
	return text
}

// mustExplain wants a step for each write, a write for each step that cannot be empty, and a release for each digest
// that has lost its last tag.
func (m *model) mustExplain(o outcome, writes []modelWrite) {
	steps := stepsOf(o)
	last := map[string]*survey{}
	for _, w := range writes {
		last[w.repository()] = w.after
	}
	for _, w := range writes {
		if !w.isExplained(steps, last[w.repository()]) {
			m.Fatalf("no step explains %s:%s", w, spell(steps))
		}
		for tag, d := range w.before.images {
			if !last[w.repository()].served[d] && w.before.isWhole(d) && !w.isReleased(o, d) {
				m.Fatalf("%s:%s on %s has let %s go, and the report does not say so", w.before.repository, tag, w.mirror.title, d)
			}
		}
	}
	for step := range steps {
		if slices.Contains([]string{"tag", "untag", "delete"}, step.action) && !m.hasHappened(step, writes) {
			m.Fatalf("the report has a step that no registry saw: %+v", step)
		}
	}
	if writes = changes(writes); len(writes) > 0 && !o.Changed {
		m.Fatalf("the report has no change, in spite of %s", writes[0])
	}
}

func changes(writes []modelWrite) []modelWrite {
	return slices.DeleteFunc(slices.Clone(writes), modelWrite.changesNothing)
}

func (w modelWrite) repository() string { return w.mirror.Host + "/" + w.after.repository }

// changesNothing is true of a manifest that is pushed again by its digest.
func (w modelWrite) changesNothing() bool {
	return w.method == http.MethodPut && w.before.Manifests[digest.Digest(w.ref)] != nil
}

func (w modelWrite) isReleased(o outcome, d digest.Digest) bool {
	for _, image := range o.Images {
		for _, release := range image.Released {
			if release.Repository == w.repository() && release.Digest == d {
				return true
			}
		}
	}
	return false
}

// isExplained takes the repository as the command left it, since children are written before their index.
func (w modelWrite) isExplained(steps stepSet, last *survey) bool {
	covers := func(d digest.Digest, actions ...string) bool {
		for step := range steps {
			if step.reference == w.repository() && slices.Contains(actions, step.action) &&
				(step.digest == d || last.Under(step.digest)[d]) {
				return true
			}
		}
		return false
	}
	d := digest.Digest(w.ref)
	byDigest := d.Validate() == nil
	switch match := attachmentTag.FindStringSubmatch(w.ref); {
	case w.method == http.MethodDelete:
		if byDigest && steps[plannedStep{"delete", w.repository(), d}] {
			return true
		}
		// A registry that deletes only by digest is asked for that in place of a tag.
		for tag, tagged := range w.before.Tags {
			if (tag == w.ref || tagged == d) && steps[plannedStep{"untag", w.repository() + ":" + tag, tagged}] {
				return true
			}
		}
		return false
	case w.changesNothing():
		return true
	case match != nil:
		subject := digest.Digest("sha256:" + match[1])
		for step := range steps {
			if step.action == "untag" && step.digest == subject && w.before.Manifests[w.after.Tags[w.ref]] != nil {
				return true // Quay has dropped it with the tag, and it is put back
			}
		}
		return covers(subject, "copy", "sign", "unsign")
	case byDigest:
		return covers(d, "copy") || covers(w.after.Manifests[d].Subject.Digest, "copy", "sign")
	}
	return steps[plannedStep{"tag", w.repository() + ":" + w.ref, w.after.Tags[w.ref]}]
}

// hasHappened also takes a deletion that came with another, or that found nothing left to delete.
func (m *model) hasHappened(step plannedStep, writes []modelWrite) bool {
	host, name, _ := strings.Cut(step.reference, "/")
	mirror := m.mirrors[slices.IndexFunc(m.mirrors, func(mirror *modelMirror) bool { return mirror.Host == host })]
	switch step.action {
	case "untag":
		return mirror.Digest(name) == ""
	case "delete":
		return mirror.Contents(name).Manifests[step.digest] == nil
	}
	return slices.ContainsFunc(writes, func(w modelWrite) bool {
		return w.repository()+":"+w.ref == step.reference && w.after.Tags[w.ref] == step.digest
	})
}
