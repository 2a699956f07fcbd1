package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/finding"
)

var marks = [...]string{quiet: "", good: "✅ ", changed: "🔧 ", caution: "⚠️ ", bad: "❌ "}

func (v verdict) markdown() string { return marks[v.Tone] + inertMarkdown(v.Label) }

func markdown(v view) string {
	var out strings.Builder
	fmt.Fprintf(&out, "## fixarch %s\n\n**%s**\n\n", inertMarkdown(strings.TrimSpace(v.Command+" "+v.Shard)),
		inertMarkdown(v.Summary()))
	for _, note := range v.Notes {
		fmt.Fprintf(&out, "- %s\n", inertMarkdown(note))
	}
	header := []string{"Image", "Status"}
	for _, name := range v.Columns {
		header = append(header, inertMarkdown(short(name)))
	}
	if len(v.Notes) > 0 {
		out.WriteString("\n")
	}
	fmt.Fprintf(&out, "| %s | Digest |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)+1))
	for _, image := range v.Images {
		cells := []string{codeSpan(image.Source), image.Verdict.markdown()}
		for _, name := range v.Columns {
			cells = append(cells, image.Cell(name).Verdict.markdown())
		}
		digest := image.Digest
		if v.Command == "audit" {
			digest = image.SourceDigest
		}
		fmt.Fprintf(&out, "| %s | %s |\n", strings.Join(cells, " | "), codeSpan(shortDigest(digest)))
	}
	markdownWorkloads(&out, v)
	for _, f := range v.SharedFailures() {
		items := []string{
			f.Verdict.markdown() + ": " + markdownLines(f.Error),
			"Images: " + strings.Join(filter.Map(f.Sources, codeSpan), ", "),
		}
		items = append(items, filter.Map(f.Notes, inertMarkdown)...)
		fmt.Fprintf(&out, "\n### %s\n\n- %s\n", f.Title(), strings.Join(items, "\n- "))
	}
	markdownDetails(&out, v)
	return out.String()
}

// markdownDetails puts what has failed first, since a comment on a pull request may be cut.
func markdownDetails(out *strings.Builder, v view) {
	images, shared := shareFindings(v.Images)
	workloads, sharedIssues := shareIssues(v.Workloads)
	for _, errors := range []bool{true, false} {
		for _, s := range filter.Where(shared, func(s sharedFinding) bool { return s.Counts() == errors }) {
			fmt.Fprintf(out, "\n### %s\n\n- Images: %s\n- %s\n", s.Title(),
				strings.Join(filter.Map(s.Sources, codeSpan), ", "),
				markdownFinding(s.Standing, s.Finding, threePlaces(s.Finding)))
		}
		for _, image := range filter.Where(images, func(i imageView) bool { return hasFailed(i.Image) == errors }) {
			markdownSection(out, image.Source, markdownItems(v, image))
		}
		for _, s := range filter.Where(sharedIssues, func(s sharedIssue) bool { return s.Counts() == errors }) {
			fmt.Fprintf(out, "\n### %s\n\n- %s\n- %s\n", s.Title(), markdownFinding(s.Standing, s.Finding, ""),
				strings.Join(filter.Map(s.Places, inertMarkdown), "\n- "))
		}
		for _, w := range filter.Where(workloads, func(w workloadView) bool { return (w.Why() != "") == errors }) {
			markdownSection(out, w.Title(), markdownWorkloadItems(w))
		}
	}
}

func markdownSection(out *strings.Builder, name string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(out, "\n### %s\n\n- %s\n", codeSpan(name), strings.Join(items, "\n- "))
	}
}

// markdownFinding has one more line after the message, unless aside is "".
func markdownFinding(standing verdict, f finding.Finding, aside string) string {
	item := fmt.Sprintf("%s %s %s: %s", standing.markdown(), codeSpan(string(f.Code)), inertMarkdown(f.Platform),
		markdownLines(f.Message))
	if aside != "" {
		item += "<br>" + inertMarkdown(aside)
	}
	if f.Accepted != "" {
		item += "<br>**Accepted:** " + inertMarkdown(f.Accepted)
	} else if f.Next != "" {
		item += "<br>**Next:** " + inertMarkdown(strings.ReplaceAll(f.Next, "`", "'"))
	}
	if f.Patch != "" {
		item += patchBlock(f.Patch)
	}
	return item
}

func markdownItems(v view, image imageView) (items []string) {
	if image.Error != "" && !image.SharesFailure {
		items = append(items, image.Verdict.markdown()+": "+markdownLines(image.Error))
	}
	for _, f := range image.ownFindings() {
		items = append(items, markdownFinding(image.Standing(f), f, threePlaces(f)))
	}
	for _, r := range image.Rows {
		if r.Run != "" {
			items = append(items, inertMarkdown(r.Platform.Platform+": "+r.Done()))
		}
	}
	for _, n := range image.Names {
		if image.Changed && n.State != "" {
			items = append(items, codeSpan(n.Reference)+" "+inertMarkdown(v.State(n)))
		}
	}
	return append(items, filter.Map(image.Notes, inertMarkdown)...)
}

func markdownLines(message string) string {
	lines := strings.Split(message, "\n")
	shown := filter.Map(lines, codeSpan)
	shown[0] = inertMarkdown(lines[0])
	return strings.Join(shown, "<br>")
}

// patchBlock is a finding's patch as a code block inside a Markdown list item. An indented
// block has no fence that its text could close.
func patchBlock(lines string) string {
	block := "\n"
	for line := range strings.Lines(lines) {
		block += "\n      " + text.OneLine(strings.TrimSuffix(line, "\n"))
	}
	return block
}

var markdownSyntax = regexp.MustCompile("[\\\\`*_\\[\\]<>|#~&!$]")

// inertMarkdown escapes Markdown's syntax, and keeps GitHub from making links and mentions.
func inertMarkdown(s string) string {
	const breaker = "&#8203;"
	s = markdownSyntax.ReplaceAllString(text.OneLine(s), `\$0`)
	return strings.NewReplacer("@", "@"+breaker, "://", `\://`, "www.", `www\.`, `\#`, `\#`+breaker).Replace(s)
}

func codeSpan(s string) string {
	if s == "" {
		return ""
	}
	return "`" + strings.NewReplacer("`", `\x60`, "|", `\x7c`).Replace(text.OneLine(s)) + "`"
}

func markdownWorkloads(out *strings.Builder, v view) {
	if len(v.Workloads) == 0 {
		return
	}
	header := []string{"Kind", "Namespace", "Name"}
	for _, name := range v.WorkloadColumns {
		header = append(header, inertMarkdown(short(name)))
	}
	header = append(header, "Repair", "Why")
	fmt.Fprintf(out, "\n| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, w := range v.Workloads {
		cells := []string{inertMarkdown(w.Kind), codeSpan(w.Namespace), codeSpan(w.Name)}
		for _, name := range v.WorkloadColumns {
			cells = append(cells, w.Cell(name).markdown())
		}
		cells = append(cells, inertMarkdown(w.Repair()), inertMarkdown(w.Why()))
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
	}
}

func markdownWorkloadItems(w workloadView) (items []string) {
	for _, i := range w.ownIssues() {
		items = append(items, markdownFinding(i.Standing, i.said().Finding, i.Where()))
	}
	for _, reason := range w.Reasons() {
		items = append(items, inertMarkdown(reason))
	}
	return items
}
