package report

import (
	"fmt"
	"strings"
)

// planLines spell an image's plan out, for the commands that are there to show it: a line for each step, and then one
// for each digest that is released and not deleted.
func (v view) planLines(image imageView) (lines []string) {
	if v.Command != "plan" && v.Command != "prune" {
		return nil
	}
	add := func(action, reference, rest string) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%-7s %s %s", action, v.UnderMirror(reference), rest)))
	}
	reasons := map[string]string{}
	for _, release := range image.Released {
		reasons[release.Repository+"@"+release.Digest.String()] = " (" + release.Reason + ")"
	}
	for _, step := range image.Steps {
		var reason string
		if key := step.Reference + "@" + step.Digest.String(); step.Action == "delete" {
			reason = reasons[key]
			delete(reasons, key)
		}
		add(step.Action, step.Reference, shortDigest(step.Digest)+reason)
	}
	for _, release := range image.Released {
		if reason, left := reasons[release.Repository+"@"+release.Digest.String()]; left {
			add("release", release.Repository, shortDigest(release.Digest)+reason)
		}
	}
	return lines
}
