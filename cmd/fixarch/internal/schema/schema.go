// Package schema derives the JSON Schema of images.yaml from the config's types.
package schema

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// node is the part of JSON Schema that is used. It is written by hand because
// most keys have several spellings, which reflection libraries do not derive.
type node struct {
	Schema      string           `json:"$schema,omitempty"`
	Title       string           `json:"title,omitempty"`
	Description string           `json:"description,omitempty"`
	Ref         string           `json:"$ref,omitempty"`
	Type        []string         `json:"type,omitempty"`
	Enum        []string         `json:"enum,omitempty"`
	Pattern     string           `json:"pattern,omitempty"`
	AnyOf       []*node          `json:"anyOf,omitempty"`
	Items       *node            `json:"items,omitempty"`
	Properties  map[string]*node `json:"properties,omitempty"`
	Required    []string         `json:"required,omitempty"`
	Others      json.RawMessage  `json:"additionalProperties,omitempty"`
	Definitions map[string]*node `json:"definitions,omitempty"`
}

// JSON is the schema.
func JSON() []byte {
	g := generator{}
	root := g.object(reflect.TypeFor[config.Config]())
	root.Schema = "http://json-schema.org/draft-07/schema#"
	root.Title = "fixarch images.yaml"
	root.Definitions = g
	root.Required = append(root.Required, "mirror")
	data, _ := json.MarshalIndent(root, "", "  ") //nolint:errchkjson // these types always encode
	return append(data, '\n')
}

// generator holds the definitions of the structs that it has met.
type generator map[string]*node

func typed(names ...string) *node { return &node{Type: names} }

func anyOf(choices ...*node) *node { return &node{AnyOf: choices} }

// text is any scalar: editors read 3.10 as a number, and fixarch as typed.
func text() *node { return typed("string", "number", "boolean") }

func orVariable(n *node) *node { return anyOf(n, &node{Type: []string{"string"}, Pattern: `\$\{`}) }

func oneOrMany(item *node) *node {
	return anyOf(&node{Type: []string{"array", "null"}, Items: item}, item)
}

func mapOf(value *node) *node {
	others, _ := json.Marshal(value) //nolint:errchkjson // as in JSON
	return &node{Type: []string{"object", "null"}, Others: others}
}

func words[T ~string](choices ...T) *node {
	return orVariable(&node{Enum: filter.Map(choices, func(choice T) string { return string(choice) })})
}

func (g generator) of(t reflect.Type, enum string) *node {
	switch t {
	case reflect.TypeFor[config.Reference](), reflect.TypeFor[config.Mirror](), reflect.TypeFor[platforms.Platform]():
		return typed("string")
	case reflect.TypeFor[config.Platforms]():
		return oneOrMany(typed("string"))
	case reflect.TypeFor[finding.Code]():
		return words(finding.Codes()...)
	case reflect.TypeFor[config.Tags]():
		return anyOf(oneOrMany(text()), g.object(t))
	case reflect.TypeFor[[]config.PatchFile]():
		return mapOf(anyOf(words("go", "remove"), g.of(t.Elem(), "")))
	case reflect.TypeFor[[]config.Checksum]():
		return anyOf(text(), mapOf(text()))
	case reflect.TypeFor[config.Env]():
		return mapOf(anyOf(text(), mapOf(text())))
	case reflect.TypeFor[[]config.PlatformTag](), reflect.TypeFor[map[string]string]():
		return mapOf(text())
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.of(t.Elem(), enum)
	case reflect.Slice:
		return oneOrMany(g.of(t.Elem(), enum))
	case reflect.Bool:
		return orVariable(typed("boolean"))
	case reflect.Int:
		return orVariable(typed("integer"))
	case reflect.Struct:
		g[t.Name()] = g.object(t)
		return &node{Ref: "#/definitions/" + t.Name()}
	default:
		if enum != "" {
			return words(strings.Split(enum, ",")...)
		}
		return text()
	}
}

func (g generator) object(t reflect.Type) *node {
	object := &node{Type: []string{"object", "null"}, Properties: map[string]*node{}, Others: json.RawMessage("false")}
	whole := object
	for field := range t.Fields() {
		name := field.Tag.Get("yaml")
		if name == "-" {
			continue
		}
		property := g.of(field.Type, field.Tag.Get("enum"))
		if field.Tag.Get("short") != "" {
			whole = anyOf(object, new(*property))
		}
		if field.Tag.Get("required") != "" {
			object.Required = append(object.Required, name)
		}
		if property.Ref != "" { // draft 7 ignores whatever stands beside a $ref
			property = anyOf(property)
		}
		property.Description = field.Tag.Get("doc")
		object.Properties[name] = property
	}
	return whole
}
