package workload

import (
	"cmp"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

// hubDefaults complete a bare image name, as in Istio's values: HUB/NAME:TAG-VARIANT. Any of them may be nil.
type hubDefaults struct{ hub, tag, variant *document.Node }

// within gives the defaults inside a mapping: its own, else those under its key `global`, else those around it.
func (d hubDefaults) within(n *document.Node) hubDefaults {
	nearest := func(key string, around *document.Node) *document.Node {
		return cmp.Or(field(n, key), field(n.Get("global"), key), around)
	}
	return hubDefaults{nearest("hub", d.hub), nearest("tag", d.tag), nearest("variant", d.variant)}
}

func (d hubDefaults) complete(name string) string {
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
	ref, shape := shapeOf(d.complete(name))
	if shape < short {
		return false
	}
	f.offer(Use{Reference: ref, whole: trimmed(image), hub: d.hub}, p)
	return true
}

// newHubs gives the new value of each hub that can lead all of its images to their new names. It is "" for any other,
// whose images each get a whole reference in place of the bare name.
func newHubs(uses []Use, to map[config.Reference]config.Reference) map[*document.Node]string {
	hubs := map[*document.Node]string{}
	for _, use := range uses {
		if use.hub == nil {
			continue
		}
		old := use.Reference
		rest := "/" + use.whole.Text() + strings.TrimPrefix(old.String(), old.Host+"/"+old.Repository)
		hub, fits := strings.CutSuffix(to[old].String(), rest)
		if earlier, shared := hubs[use.hub]; !fits || shared && earlier != hub {
			hub = ""
		}
		hubs[use.hub] = hub
	}
	return hubs
}
