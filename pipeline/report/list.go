package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

// WriteList writes a listing as Text, JSON or Markdown.
func WriteList(w io.Writer, l *pipeline.Listing, format Format, options Options) error {
	if format == JSON {
		return writeJSON(w, l)
	}
	s := sheet{command: "list", summary: listSummary(l)}
	if l.Mirror != "" {
		s.intro = []string{"Mirror " + l.Mirror}
	}
	g := grid{header: []string{"Name", "Digest", "Changed", "Repair", "Upstream", "Platforms"}}
	for _, n := range l.Names {
		upstream := verdict{}
		if l.Outdated {
			upstream = upstreamVerdict(n.Upstream)
		}
		g.rows = append(g.rows, gridRow{
			cells: []span{
				name(n.Name), name(shortDigest(n.Digest)), plain(cmp.Or(n.Changed, "unknown")), plain(repairWords(n)),
				upstream.span(), plain(served(n)),
			},
			details: slices.Concat(
				[]string{"from " + sourceOf(n)}, repairLines(n), keptLines(n), upstreamLines(n.Upstream),
			),
		})
	}
	if len(g.rows) > 0 {
		s.sections = []section{{tables: []grid{g}}}
	}
	return s.write(w, format, options)
}

// keptLines tell of the name's other digests, and of what awaits a person.
func keptLines(n *pipeline.LockedName) (lines []string) {
	steps := func(all []pipeline.LockedName) string {
		return strings.Join(filter.Map(all, func(step pipeline.LockedName) string {
			return strings.TrimSuffix(shortDigest(step.Digest)+" ("+step.Changed+")", " ()")
		}), ", ")
	}
	if n.Original {
		lines = append(lines, "the original is kept")
	}
	if len(n.RolledBackFrom) > 0 {
		lines = append(lines, "rolled back from "+steps(n.RolledBackFrom))
	}
	if len(n.History) > 0 {
		lines = append(lines, "history: "+steps(n.History))
	}
	if n.Dropped {
		lines = append(lines, "images.yaml no longer asks for it")
	}
	return lines
}

func upstreamVerdict(u *pipeline.Upstream) verdict {
	switch {
	case u == nil:
		return verdict{"not asked", quiet}
	case u.Error != "":
		return verdict{"failed", bad}
	case u.State != "same":
		return verdict{u.State, caution}
	case len(u.Newer) > 0:
		return verdict{"newer tags", changed}
	}
	return verdict{"current", good}
}

func upstreamLines(u *pipeline.Upstream) (lines []string) {
	if u == nil {
		return nil
	}
	switch u.State {
	case "deleted":
		lines = append(lines, "upstream has deleted the tag")
	case "moved":
		lines = append(lines, strings.TrimSuffix("upstream's tag has moved to "+shortDigest(u.Digest), " to "))
	}
	if shown := u.Newer[:min(len(u.Newer), 5)]; len(shown) > 0 {
		line := "newer: " + strings.Join(shown, ", ")
		if more := len(u.Newer) - len(shown) + u.MoreNewer; more > 0 {
			line += fmt.Sprintf(", and %d more", more)
		}
		lines = append(lines, line)
	}
	if u.Error != "" {
		lines = append(lines, u.Error)
	}
	return lines
}

func listSummary(l *pipeline.Listing) string {
	var kinds, upstreams []string
	for _, n := range l.Names {
		if n.Repaired {
			kinds = append(kinds, "repaired")
		}
		if len(n.RolledBackFrom) > 0 {
			kinds = append(kinds, "rolled back")
		}
		upstreams = append(upstreams, strings.Replace(upstreamVerdict(n.Upstream).Label, "newer", "with newer", 1))
	}
	summary := strings.TrimSuffix(text.Plural(len(l.Names), "name")+": "+tally(kinds), ": ") + "."
	if l.Outdated && len(upstreams) > 0 {
		summary += " Upstream: " + tally(upstreams) + "."
	}
	return summary
}
