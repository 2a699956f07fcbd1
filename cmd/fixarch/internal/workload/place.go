package workload

import (
	"cmp"
	"slices"

	"github.com/fixarch/fixarch/internal/document"
)

var (
	// valueKeys say nothing of what they hold, so their values go by the name beside or above them.
	valueKeys = []string{"value", "values", "default", "defaultValue", "options", "enum"}
	// objections has the keys under which no image is pulled, at any depth.
	objections = map[string]string{
		"output": isWritten, "example": isExample, "examples": isExample, "_example": isExample,
		"Pulled": "it is the chart that Helm has pulled",
	}
)

// place is what surrounds a value.
type place struct {
	// key is the nearest key above the value, or the name of its variable.
	key string
	// isService marks a Compose service, and inSecret all that is in a Secret.
	isService, inSecret bool
	// isEntry marks a mapping's value, as against a list's item.
	isEntry bool
	// isParameter marks the value of a pipeline's parameter.
	isParameter bool
	// needsTag marks a value whose tag could stand where the finder does not see it.
	needsTag bool
	// objection says why an image here is listed and not taken. It is "" in most places.
	objection string
	defaults  defaults
	embedding int
}

func (p place) under(key string) place {
	return place{
		key:       key,
		inSecret:  p.inSecret,
		objection: cmp.Or(p.objection, objections[key]),
		defaults:  p.defaults,
		embedding: p.embedding,
	}
}

// of gives the place of one of a mapping's values.
func (p place) of(n *document.Node, pair document.Pair) place {
	name, needsTag := pair.Key.Value, false
	switch isValue := slices.Contains(valueKeys, name); {
	case isValue && n.Get("name").Text() != "":
		name = n.Get("name").Value
	case isValue && mentionsImage(p.key):
		name, needsTag = p.key, true
	case isImageList(p.key) && name != "name" &&
		(pair.Value.Kind == document.Scalar || pair.Value.Get("repository") != nil):
		name = p.key
	}
	inner := p.under(name)
	inner.needsTag = needsTag
	inner.isEntry = pair.Value.Kind == document.Mapping
	inner.isParameter = slices.Contains(parameterKeys, p.key)
	return inner
}
