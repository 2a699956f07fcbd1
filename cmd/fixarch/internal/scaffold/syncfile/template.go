package syncfile

import (
	"cmp"
	"strings"
	"text/template"

	"github.com/fixarch/fixarch/internal/document"
)

// templateData is what a template sees as its dot.
type templateData struct {
	Sync struct{ Source, Target, Type string }
}

func (r *reader) sourceAndTarget(entry *document.Node) (source, target string, ok bool) {
	before := len(r.problems)
	for _, key := range []string{"source", "target"} {
		if entry.Get(key).Text() == "" {
			r.fail(cmp.Or(entry.Get(key), entry), "%s needs one value: put quotes around one that starts with {", key)
		}
	}
	var data templateData
	data.Sync.Type = entry.Get("type").Text()
	data.Sync.Source = r.expand(entry.Get("source"), data)
	target = r.expand(entry.Get("target"), data)
	return data.Sync.Source, target, len(r.problems) == before
}

// expand fills in the Go template that regsync allows in some values. It is never given a credential.
func (r *reader) expand(n *document.Node, data templateData) string {
	if !strings.Contains(n.Text(), "{{") {
		return strings.TrimSpace(n.Text())
	}
	var unset []string
	functions := template.FuncMap{
		"env": func(name string) string {
			value, set := r.LookupEnv(name)
			if !set {
				unset = append(unset, name)
			}
			return value
		},
		"default": func(fallback, value string) string {
			unset = nil
			return cmp.Or(value, fallback)
		},
		"join": strings.Join, "split": strings.Split,
		"lower": strings.ToLower, "upper": strings.ToUpper, "trimSpace": strings.TrimSpace,
	}
	filled, err := execute(n.Value, functions, data)
	switch {
	case err != nil:
		r.fail(n, "this template cannot be filled in (%v): write its result in its place", err)
	case len(unset) > 0:
		r.fail(n, "the variable %s is not set: set it as it is for regsync", strings.Join(unset, ", "))
	}
	return strings.TrimSpace(filled)
}

func execute(source string, functions template.FuncMap, data templateData) (string, error) {
	parsed, err := template.New("value").Funcs(functions).Parse(source)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = parsed.Execute(&out, data)
	return out.String(), err
}
