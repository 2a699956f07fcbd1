package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
)

const inScript = "it is in a script, which may not pull it"

var (
	linePattern = regexp.MustCompile(`[^\r\n]+`)
	// settingLine matches a name and its value, as YAML, JSON, TOML and files of properties or variables write them.
	settingLine = regexp.MustCompile(
		`^\s*(?:-\s+|export\s+)?["']?([\w./-]+)(?:["']\s*[:=]|:\s|\s*=)\s*["']?(.*?)["']?[\s,;]*(?:\s#.*)?$`)
	// partLine matches a line that may hold the host of an image on another line.
	partLine   = regexp.MustCompile(`(?im)^[\s"'-]*[\w.-]*(registry|repository|hub)["']?\s*[:=]`)
	scriptName = regexp.MustCompile(`(?i)(script|\.(ba)?sh)$`)
)

// readText reads what is neither a reference nor a document, such as a script, or a template that does not parse.
func (f *finder) readText(e document.Excerpt, p place) {
	text := e.Text()
	if !strings.ContainsAny(text, ":=") {
		return
	}
	if !strings.Contains(text, "\n") {
		f.listWords(e, cmp.Or(p.objection, notAnImage))
		return
	}
	if strings.HasPrefix(text, "#!") || scriptName.MatchString(p.key) {
		p.objection = cmp.Or(p.objection, inScript)
	}
	hasParts := partLine.MatchString(text)
	var variable string
	for _, line := range f.split(e, linePattern) {
		at := settingLine.FindStringSubmatchIndex(line.Text())
		if at == nil {
			f.listWords(line, cmp.Or(p.objection, notAnImage))
			continue
		}
		name, value := line.Slice(at[2], at[3]).Text(), line.Slice(at[4], at[5])
		switch {
		case name == "name":
			variable = value.Text()
		case slices.Contains(valueKeys, name):
			name, variable = variable, ""
		}
		if !slices.Contains(recordKeys, name) {
			f.readLineValue(value, p.under(name), hasParts)
		}
	}
}

// readLineValue takes only a value that no other line can add to, since nothing says which lines belong together.
func (f *finder) readLineValue(e document.Excerpt, p place, hasParts bool) {
	_, shape := shapeOf(e.Text())
	p.needsTag = true
	if shape < full && hasParts {
		p.objection = cmp.Or(p.objection, "it is in a text that does not parse, and another line may hold its host")
	}
	if shape == bare && p.key == "repository" {
		f.doubt(e, noTag)
		return
	}
	f.readValue(e, p)
}
