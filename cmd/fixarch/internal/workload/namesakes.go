package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
)

// setting is a key or a variable, with its text.
type setting struct {
	name  string
	value *document.Node
}

// settingsOf gives a mapping's texts, without those that are used already.
func settingsOf(n *document.Node, used []*document.Node) (settings []setting) {
	for _, pair := range n.Pairs {
		if pair.Value.Text() != "" && !slices.Contains(used, pair.Value) {
			settings = append(settings, setting{pair.Key.Value, pair.Value})
		}
	}
	return settings
}

// variablesOf gives the items of a list that have a name and a value.
func (f *finder) variablesOf(n *document.Node) (settings []setting) {
	for _, item := range n.Items {
		if !f.count(len(item.Pairs)) {
			return nil
		}
		if value := field(item, "value"); value != nil {
			settings = append(settings, setting{item.Get("name").Text(), value})
		}
	}
	return settings
}

var (
	nameSeparators = strings.NewReplacer("-", "", "_", "", ".", "")
	letters        = regexp.MustCompile(`[a-z0-9]+`)
	partName       = regexp.MustCompile(
		`^(?:default)?(.*?)(image|img)?(registry|prefix|repository|repo|name|tag|version|digest)?$`)
)

// split gives what a setting is about, and which part of that image it would be: "agent" and "tag" for AGENT_IMAGE_TAG.
func (s setting) split() (subject, part string) {
	match := partName.FindStringSubmatch(nameSeparators.Replace(strings.ToLower(s.name)))
	switch {
	case match == nil:
		return s.name, ""
	case namesImage(s.name):
		return match[1], "image"
	case match[2] != "" && match[3] == "version":
		return match[1], "tag"
	}
	return match[1], match[3]
}

func (s setting) subject() string {
	subject, _ := s.split()
	return subject
}

func (s setting) mentionsImage() bool { return mentionsImage(s.name) }

// mayBeVersion is a quick test for the part without which no others make an image.
func (s setting) mayBeVersion() bool {
	name := nameSeparators.Replace(strings.ToLower(s.name))
	return strings.HasSuffix(name, "tag") || strings.HasSuffix(name, "version") || strings.HasSuffix(name, "digest")
}

// readNamesakes takes the images whose parts have names that start alike, as AGENT_IMAGE and AGENT_IMAGE_TAG do.
func (f *finder) readNamesakes(settings []setting, p place) {
	if p.inSecret || len(settings) < 2 || !slices.ContainsFunc(settings, setting.mentionsImage) ||
		!slices.ContainsFunc(settings, setting.mayBeVersion) {
		return
	}
	for _, group := range filter.GroupBy(settings, setting.subject) {
		if len(group) > 1 && slices.ContainsFunc(group, setting.mentionsImage) {
			f.readNamesake(group, p)
		}
	}
	f.listVersionedApart(settings)
}

// listVersionedApart lists the untagged images that a version beside them may complete, as DATABASE_VERSION may a name
// with the word database in it. Their tag is hardly `latest`.
func (f *finder) listVersionedApart(settings []setting) {
	versioned := map[string]bool{}
	for _, s := range settings {
		if subject, part := s.split(); part == "version" || part == "tag" {
			versioned[subject] = true
		}
	}
	for _, s := range settings {
		if _, shape := shapeOf(s.value.Value); shape != untagged || f.isPart[s.value] || !namesImage(s.name) {
			continue
		}
		words := letters.FindAllString(strings.ToLower(s.name+" "+s.value.Value), -1)
		if slices.ContainsFunc(words, func(word string) bool { return versioned[word] }) {
			f.isPart[s.value] = true
			f.doubt(trimmed(s.value), "it has no tag, and a version beside it may be one")
		}
	}
}

func (f *finder) readNamesake(group []setting, at place) {
	at.isParameter = slices.Contains(parameterKeys, at.key)
	values := map[string]*document.Node{}
	for _, s := range group {
		_, part := s.split()
		values[part] = s.value
		if part == "image" {
			at.key = s.name
		}
	}
	p := parts{
		registry:   cmp.Or(values["registry"], values["prefix"]),
		repository: cmp.Or(values["repository"], values["repo"]),
		name:       values["image"],
		tag:        cmp.Or(values["tag"], values["version"]),
		digest:     values["digest"],
	}
	last := cmp.Or(p.name, p.repository)
	switch _, shape := shapeOf(last.Text()); {
	case shape == untagged && last == p.name:
		p.registry, p.repository = nil, nil
	case shape == untagged:
		p.registry = nil
	case shape != bare || isSetting(last.Value):
		return
	}
	ref, shape := shapeOf(p.String())
	switch {
	case shape < word:
		return
	case shape == word: // such as a machine's ubuntu and 22.04
		at.objection = "its parts name no registry, and may not be a container's"
	case p.repository == nil && p.tag != values["tag"]:
		at.objection = "the version beside it may not be its tag"
	}
	for _, part := range p.present() {
		f.isPart[part] = true
	}
	f.offer(Use{Reference: ref, parts: p}, at)
}
