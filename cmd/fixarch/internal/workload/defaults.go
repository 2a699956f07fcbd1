package workload

import (
	"cmp"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
)

// registryKeys hold the start of the names of all images around them.
var registryKeys = []string{"registry", "imageRegistry", "defaultRegistry", "imagePrefix", "base"}

// defaults are the parts that an image takes from the mappings around it. Any of them may be nil.
type defaults struct {
	// registry goes before any name with no host. A hub is Istio's kind: it goes only before a name with no slash, and
	// its tag may have a variant.
	registry, hub, tag, variant *document.Node
}

// within gives the defaults inside a mapping: its own, else those under `defaults` or `global`, else those around it.
func (d defaults) within(n *document.Node) defaults {
	for _, from := range []*document.Node{n.Get("global"), n.Get("defaults"), n} {
		if registry := registryIn(from); registry != nil {
			d = defaults{registry: registry}
		}
		d.hub = cmp.Or(defaultIn(from, "hub"), d.hub)
		d.tag = cmp.Or(defaultIn(from, "tag"), d.tag)
		d.variant = cmp.Or(defaultIn(from, "variant"), d.variant)
	}
	return d
}

// defaultIn leaves out a text that is too long for a part, since each image around it would copy it.
func defaultIn(n *document.Node, key string) *document.Node {
	if value := field(n, key); len(value.Text()) <= maxReference {
		return value
	}
	return nil
}

func registryIn(n *document.Node) *document.Node {
	for _, key := range registryKeys {
		value := defaultIn(n, key)
		// A base with no path is more often a domain.
		if startsNames(value.Text()) && (key != "base" || strings.Contains(value.Text(), "/")) {
			return value
		}
	}
	return nil
}

// fill gives an image with no host the registry around it, and then the tag too if it has none.
func (d defaults) fill(p parts) parts {
	_, shape := shapeOf(cmp.Or(p.repository, p.name).Text())
	if d.registry == nil || p.registry != nil || shape != bare {
		return p
	}
	p.registry = d.registry
	if p.digest.Text() == "" {
		p.tag = cmp.Or(p.tag, d.tag)
	}
	return p
}

func (d defaults) underHub(name string) string {
	text := strings.TrimSuffix(d.hub.Value, "/") + "/" + name + ":" + d.tag.Value
	if d.variant == nil || strings.HasSuffix(text, "-"+d.variant.Value) {
		return text
	}
	return text + "-" + d.variant.Value
}

// readUnderHub takes an image that is a bare name, if a hub and a tag around it complete it.
func (f *finder) readUnderHub(image *document.Node, p place) bool {
	name, d := image.Text(), p.defaults
	if d.hub == nil || d.tag == nil || name == "" || name == "auto" || strings.ContainsAny(name, "/:@") {
		return false
	}
	ref, shape := shapeOf(d.underHub(name))
	if shape < short {
		return false
	}
	f.offer(Use{Reference: ref, whole: trimmed(image), prefix: d.hub}, p)
	return true
}
