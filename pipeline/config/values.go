package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/platforms"
)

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

func (d *decoder) platforms(n *document.Node, key string) (p Platforms) {
	ifPresent := false
	d.words(n, key, func(item *document.Node, word string) {
		switch platform, err := platforms.Parse(strings.TrimRight(word, "/")); {
		case word == "others":
			p.Others = true
		case word == "if-present":
			ifPresent = true
		case err != nil:
			d.fail(item, "%s: %v", key, err)
		case !slices.ContainsFunc(p.Required, platform.Is):
			p.Required = append(p.Required, platform)
		}
	})
	if !ifPresent {
		return p
	}
	if p.Others || p.Required == nil {
		d.fail(n, "%s: if-present goes with the platforms that it is about, and without others: "+
			"write it like [linux/amd64, linux/arm64, if-present]", key)
	}
	return Platforms{IfPresent: p.Required}
}

func (d *decoder) tags(n *document.Node, key string) (t Tags) {
	if n.Kind == document.Mapping {
		d.decodeStruct(n, reflect.ValueOf(&t).Elem(), key)
		return t
	}
	d.words(n, key, func(item *document.Node, tag string) {
		tag = chartTag(tag)
		if !tagPattern.MatchString(tag) {
			d.fail(item, "%s: %q is not a tag; for a pattern or a range write {match: ...} or {semver: ...}", key, tag)
		} else {
			t.List = filter.AppendNew(t.List, tag)
		}
	})
	return t
}

// byPlatform reads a map whose keys are platforms.
func (d *decoder) byPlatform(n *document.Node, key string, use func(platforms.Platform, *document.Node)) {
	var seen []platforms.Platform
	for _, p := range d.pairs(n, key) {
		platform := parseScalar(d, p.Key, key, platforms.Parse)
		if slices.ContainsFunc(seen, platform.Is) {
			d.fail(p.Key, "%s: %s is repeated", key, platform)
		}
		seen = append(seen, platform)
		use(platform, p.Value)
	}
}

func (d *decoder) platformTags(n *document.Node, key string) (tags []PlatformTag) {
	d.byPlatform(n, key, func(platform platforms.Platform, value *document.Node) {
		template := parseScalar(d, value, key, func(template string) (string, error) {
			_, err := PlatformTag{platform, template}.Source(Reference{Tag: "1"})
			return template, err
		})
		tags = append(tags, PlatformTag{platform, template})
	})
	return tags
}

var variableName = regexp.MustCompile(`^[^=\s/]+$`)

func (d *decoder) env(n *document.Node, key string) (env Env) {
	add := func(platform platforms.Platform, p document.Pair) {
		if !variableName.MatchString(p.Key.Value) {
			d.fail(p.Key, "%s: %q is not a variable's name", key, p.Key.Value)
		}
		value, _ := d.text(p.Value, p.Key.Value)
		env = append(env, Variable{Platform: platform, Name: p.Key.Value, Value: value})
	}
	for _, p := range d.pairs(n, key) {
		if p.Value.Kind != document.Mapping && !strings.Contains(p.Key.Value, "/") {
			add(platforms.Platform{}, p)
			continue
		}
		platform := parseScalar(d, p.Key, key, platforms.Parse)
		for _, inner := range d.pairs(p.Value, p.Key.Value) {
			add(platform, inner)
		}
	}
	return env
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

func (d *decoder) command(n *document.Node, key string) (command Command) {
	if n.Kind != document.Sequence {
		return parseScalar(d, n, key, shlex.Split)
	}
	for _, item := range items(n) {
		argument, _ := d.text(item, key)
		command = append(command, argument)
	}
	return command
}
