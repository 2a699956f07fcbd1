package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/platforms"
)

func (r *Reference) decodeFrom(d *decoder, n *document.Node, key string) {
	parseScalar(d, n, key, r, ParseReference)
	r.Layout, r.Archive = d.path(r.Layout), d.path(r.Archive)
}

func (m *Mirror) decodeFrom(d *decoder, n *document.Node, key string) {
	parseScalar(d, n, key, m, ParseMirror)
	m.Layout = d.path(m.Layout)
}

func (s *Strategy) decodeFrom(d *decoder, n *document.Node, key string) {
	parseScalar(d, n, key, s, func(text string) (Strategy, error) {
		return oneOf(text, []Strategy{Auto, Relabel, Rebuild, Keep, Copy})
	})
}

// words lists a sequence's values; like buildx's --platform, one may hold several.
func (d *decoder) words(n *document.Node, key string, use func(item *document.Node, word string)) {
	for _, item := range items(n) {
		text, ok := d.text(item, key)
		words := strings.Fields(strings.ReplaceAll(text, ",", " "))
		if ok && len(words) == 0 {
			d.fail(item, "%s holds an empty value", key)
		}
		for _, word := range words {
			use(item, word)
		}
	}
}

func (p *Platforms) decodeFrom(d *decoder, n *document.Node, key string) {
	d.words(n, key, func(item *document.Node, word string) {
		switch platform, err := platforms.Parse(strings.TrimRight(word, "/")); {
		case word == "others":
			p.Others = true
		case err != nil:
			d.fail(item, "%s: %v", key, err)
		case !slices.ContainsFunc(p.Required, platform.Is):
			p.Required = append(p.Required, platform)
		}
	})
}

func (t *Tags) decodeFrom(d *decoder, n *document.Node, key string) {
	if n.Kind == document.Mapping {
		d.decodeStruct(n, reflect.ValueOf(t).Elem(), key)
		return
	}
	d.words(n, key, func(item *document.Node, tag string) {
		tag = chartTag(tag)
		if !tagPattern.MatchString(tag) {
			d.fail(item, "%s: %q is not a tag; for a pattern or a range write {match: ...} or {semver: ...}", key, tag)
		} else if !slices.Contains(t.List, tag) {
			t.List = append(t.List, tag)
		}
	})
}

func (d *decoder) platformTags(n *document.Node, key string) []PlatformTag {
	var tags []PlatformTag
	for _, p := range d.pairs(n, key) {
		var tag PlatformTag
		parseScalar(d, p.Key, key, &tag.Platform, platforms.Parse)
		if slices.ContainsFunc(tags, func(t PlatformTag) bool { return t.Platform.Is(tag.Platform) }) {
			d.fail(p.Key, "%s: %s is repeated", key, tag.Platform)
		}
		parseScalar(d, p.Value, key, &tag.Template, func(template string) (string, error) {
			_, err := PlatformTag{tag.Platform, template}.Source(Reference{Tag: "1"})
			return template, err
		})
		tags = append(tags, tag)
	}
	return tags
}

var variableName = regexp.MustCompile(`^[^=\s/]+$`)

func (e *Env) decodeFrom(d *decoder, n *document.Node, key string) {
	add := func(platform platforms.Platform, p document.Pair) {
		if !variableName.MatchString(p.Key.Value) {
			d.fail(p.Key, "%s: %q is not a variable's name", key, p.Key.Value)
		}
		value, _ := d.text(p.Value, p.Key.Value)
		*e = append(*e, Variable{Platform: platform, Name: p.Key.Value, Value: value})
	}
	for _, p := range d.pairs(n, key) {
		if p.Value.Kind != document.Mapping && !strings.Contains(p.Key.Value, "/") {
			add(platforms.Platform{}, p)
			continue
		}
		var platform platforms.Platform
		parseScalar(d, p.Key, key, &platform, platforms.Parse)
		for _, inner := range d.pairs(p.Value, p.Key.Value) {
			add(platform, inner)
		}
	}
}

// For gives one platform's variables. Its own values win over those for all.
func (e Env) For(platform platforms.Platform) map[string]string {
	values := map[string]string{}
	for _, v := range e {
		if _, set := values[v.Name]; platform.Is(v.Platform) || v.Platform == (platforms.Platform{}) && !set {
			values[v.Name] = v.Value
		}
	}
	return values
}

func (c *Command) decodeFrom(d *decoder, n *document.Node, key string) {
	if n.Kind != document.Sequence {
		parseScalar(d, n, key, (*[]string)(c), shlex.Split)
		return
	}
	for _, item := range items(n) {
		argument, _ := d.text(item, key)
		*c = append(*c, argument)
	}
}
