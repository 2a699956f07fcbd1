package config

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Repositories narrows a namespace. A pattern may match a repository's whole path, or what the star stands for.
type Repositories struct {
	Match   []string `yaml:"match" doc:"Regular expressions; a repository must match one of them in full."`
	Exclude []string `yaml:"exclude" doc:"Regular expressions; a repository that matches one in full is left out."`
}

func (r *Repositories) finish(s section) { s.checkPatterns(r.Match, r.Exclude) }

// IsNamespace reports whether the source is HOST/PREFIX/*. Such an entry has no targets: a run adds one entry for each
// of its repositories.
func (i *Image) IsNamespace() bool {
	return i.Source.Host != "" && path.Base(i.Source.Repository) == "*"
}

// IsMember reports whether a run has made the entry for a repository of a namespace.
func (i *Image) IsMember() bool { return i.Namespace != Reference{} }

// parseSource is ParseReference, and also reads a namespace.
func parseSource(text string) (Reference, error) {
	ref, err := ParseReference(text)
	if err == nil || errors.Is(err, errCredentials) || !strings.Contains(text, "*") {
		return ref, err
	}
	prefix, found := strings.CutSuffix(text, "/*")
	place, err := ParseMirror(prefix)
	if !found || err != nil || place.Host == "" {
		return Reference{}, fmt.Errorf("%q is not a namespace: write it like registry.example.com/team/*, "+
			"and choose from it with `tags` and `repositories`", text)
	}
	return place.At("*"), nil
}

func (i *Image) checkNamespace(s section) {
	if !i.IsNamespace() {
		s.forbid("applies only to a namespace, such as `source: registry.example.com/team/*`", "repositories")
		return
	}
	for _, name := range i.Names {
		if repository, _ := SplitName(name); strings.Count(repository, "*") != 1 {
			s.reject("names", "names: %q needs one * in the place of each repository, as in team/*", name)
		}
	}
}

// checkNamespaces refuses two of different hosts that may give one repository the same name. The lock has no hosts, so
// nothing could tell later from which of them it came.
func (c *Config) checkNamespaces(s section) {
	var earlier []*Image
	for i := range c.Images {
		image := &c.Images[i]
		if !image.IsNamespace() {
			continue
		}
		for _, other := range earlier {
			if other.Source.Host != image.Source.Host && (c.covers(other, image) || c.covers(image, other)) {
				s.failAt(image.Line, "%s and %s on line %d may both have a repository of one name: "+
					"set `keep-host: true`, or give one of them other names", image.Source, other.Source, other.Line)
			}
		}
		earlier = append(earlier, image)
	}
}

// covers reports whether the outer namespace has the inner one's paths, and would give them the same names.
func (c *Config) covers(outer, inner *Image) bool {
	rest, inside := strings.CutPrefix(inner.Source.Repository, strings.TrimSuffix(outer.Source.Repository, "*"))
	return inside && slices.ContainsFunc(c.Repositories(outer), func(name string) bool {
		if name = strings.Replace(name, "*", rest, 1); c.Flatten {
			name = path.Base(name)
		}
		return slices.Contains(c.Repositories(inner), name)
	})
}
