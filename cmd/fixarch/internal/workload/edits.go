package workload

import (
	"cmp"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Edits gives the changes that make each place name the image that `to` has for its own.
func (l List) Edits(to map[config.Reference]config.Reference) (edits []document.Edit, err error) {
	prefixes := newPrefixes(l.Uses, to)
	for _, use := range l.Uses {
		if prefix := prefixes[use.prefix]; prefix != "" && to[use.Reference] != use.Reference {
			edits = append(edits, document.Edit{Excerpt: trimmed(use.prefix), New: prefix})
			continue
		}
		changes, err := use.Edits(to[use.Reference])
		if err != nil {
			return nil, err
		}
		edits = append(edits, changes...)
	}
	return edits, nil
}

// newPrefixes gives the new value of each shared prefix that can lead all of its images to their new names. It is ""
// for any other, whose images are changed one by one.
func newPrefixes(uses []Use, to map[config.Reference]config.Reference) map[*document.Node]string {
	prefixes := map[*document.Node]string{}
	for _, use := range uses {
		if use.prefix == nil {
			continue
		}
		prefix, fits := strings.CutSuffix(to[use.Reference].String(), "/"+use.afterPrefix())
		if earlier, shared := prefixes[use.prefix]; !fits || shared && earlier != prefix {
			prefix = ""
		}
		prefixes[use.prefix] = prefix
	}
	return prefixes
}

// afterPrefix is the rest of an image that has a shared prefix, with its tag and digest.
func (u Use) afterPrefix() string {
	if u.whole.Node != nil {
		return u.whole.Text() + strings.TrimPrefix(u.Reference.String(), u.Reference.Host+"/"+u.Reference.Repository)
	}
	own := u.parts
	own.registry = nil
	return own.String()
}

// Edits gives the changes that make the place name another image.
func (u Use) Edits(to config.Reference) ([]document.Edit, error) {
	if to == u.Reference {
		return nil, nil
	}
	if u.whole.Node != nil {
		return []document.Edit{{Excerpt: u.whole, New: to.String()}}, nil
	}
	var edits []document.Edit
	values := u.parts.spread(to)
	for _, part := range u.parts.present() {
		if part == u.parts.tag && part.Anchored && values[part] != part.Value {
			return nil, document.Errorf(part.Line(), "this tag has to change, and its anchor would "+
				`change other values too: write the tag out, or add digest: "" beside it`)
		}
		edits = append(edits, document.Edit{Excerpt: part.Whole(), New: values[part]})
	}
	return edits, nil
}

// spread shares a reference out among the parts that the file has. One that it lacks joins the part before it.
func (p parts) spread(to config.Reference) map[*document.Node]string {
	values := map[*document.Node]string{}
	rest := to.Host + "/" + to.Repository
	if p.registry != nil {
		values[p.registry] = to.Host
		rest = to.Repository
	}
	last := cmp.Or(p.name, p.repository)
	if p.name != nil && p.repository != nil {
		cut := strings.LastIndex(rest, "/")
		if strings.HasSuffix(rest, "/"+p.name.Value) {
			cut = len(rest) - len(p.name.Value) - 1
		}
		values[p.repository] = rest[:max(cut, 0)]
		rest = rest[cut+1:]
	}
	values[last] = rest
	if p.tag != nil {
		last = p.tag
		values[last] = to.Tag
	} else if to.Tag != "" {
		values[last] += ":" + to.Tag
	}
	switch {
	case to.Digest == "":
	case p.bareDigest:
		values[p.digest] = to.Digest.Encoded()
	case p.digest != nil:
		values[p.digest] = to.Digest.String()
	default:
		values[last] += "@" + to.Digest.String()
	}
	return values
}
