package workload

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Use is one place in a file that names an image.
type Use struct {
	// Reference is as the file has it, with no default tag.
	Reference config.Reference
	// whole is the reference where it is one text. Otherwise parts has it.
	whole document.Excerpt
	parts parts
	// prefix is the hub or registry that the image takes from a mapping around it, or nil.
	prefix *document.Node
}

// parts is an image that is written as several keys, as Helm's values do. A part that is absent is nil.
type parts struct {
	registry, repository, name *document.Node
	tag, digest                *document.Node
	// bareDigest is true under the key `sha`, whose value may lack the algorithm.
	bareDigest bool
}

func (u Use) place() document.Excerpt {
	if u.whole.Node != nil {
		return u.whole
	}
	return cmp.Or(u.parts.name, u.parts.repository).Whole()
}

// text is the image as the file spells it.
func (u Use) text() string {
	if u.whole.Node != nil {
		return u.whole.Text()
	}
	return u.parts.String()
}

// Line is where the image stands in the file.
func (u Use) Line() int { return u.place().Line() }

// field gives the first of the keys that has a text.
func field(n *document.Node, keys ...string) *document.Node {
	for _, key := range keys {
		if value := n.Get(key); value.Text() != "" {
			return value
		}
	}
	return nil
}

func partsOf(n *document.Node, underImageKey bool) parts {
	p := parts{
		registry:   field(n, "registry", "imageRegistry", "imagePrefix", "hub"),
		repository: field(n, "repository", "repo", "imageRepository"),
		name:       field(n, "image"),
		tag:        field(n, "tag", "imageTag"),
		digest:     field(n, "digest", "imageDigest"),
	}
	if underImageKey && p.name == nil {
		p.name = field(n, "name")
	}
	if p.tag == nil && (underImageKey || p.name != nil && p.repository != nil) {
		p.tag = field(n, "version")
	}
	if sha := field(n, "sha"); p.digest == nil && sha != nil {
		p.digest = sha
		p.bareDigest = !strings.Contains(sha.Value, ":")
	}
	if empty := n.Get("digest"); p.digest == nil && empty != nil && empty.Kind == document.Scalar {
		p.digest = empty
	}
	return p
}

func (p parts) present() []*document.Node {
	all := []*document.Node{p.registry, p.repository, p.name, p.tag, p.digest}
	return slices.DeleteFunc(all, func(part *document.Node) bool { return part == nil })
}

func (p parts) String() string {
	var path []string
	for _, part := range []*document.Node{p.registry, p.repository, p.name} {
		if part != nil {
			path = append(path, strings.Trim(part.Value, "/"))
		}
	}
	text := strings.Join(path, "/")
	if p.tag != nil {
		text += ":" + p.tag.Value
	}
	if p.bareDigest {
		return text + "@sha256:" + p.digest.Value
	}
	return strings.TrimSuffix(text+"@"+p.digest.Text(), "@")
}

// readParts takes an image that is written as several keys, and gives the values that it has used.
func (f *finder) readParts(n *document.Node, at place) []*document.Node {
	if !mayMention(at.key) && field(n, "image", "repository", "repo", "imageRepository") == nil {
		return nil
	}
	underImageKey := namesImage(at.key)
	// An item of a list needs a name as its label. An entry has its key for that, so its name completes an owner's.
	repository := n.Get("repository").Text()
	isOwner := at.isEntry && !strings.Contains(repository, "/") && repository != n.Get("name").Text()
	p := partsOf(n, underImageKey || isImageList(at.key) && (repository == "" || isOwner))
	// A name with a tag of its own lacks at most a registry. Its other neighbours are about something else.
	switch _, shape := shapeOf(p.name.Text()); {
	case shape == full:
		p = parts{name: p.name}
	case shape >= word:
		p = parts{registry: p.registry, name: p.name}
	case shape == untagged:
		p.registry, p.repository = nil, nil
	}
	if p.name == nil && p.repository == nil {
		return nil
	}
	isImage := underImageKey || isImageList(at.key) || field(n, "image", "imageRepository") != nil
	use := Use{parts: p}
	if filled := at.defaults.fill(p); isImage && filled != p {
		p = filled
		use = Use{parts: p, prefix: p.registry}
	}
	text := p.String()
	ref, shape := shapeOf(text)
	reason := noTag
	switch {
	case shape >= word && isImage:
		use.Reference = ref
		if !underImageKey {
			at.key = "image" // the mapping's own key names a component, which may be called anything
		}
		f.offer(use, at)
		return p.present()
	case shape >= short && p.tag != nil:
		reason = notAnImage
	case template.MatchString(text) && isImage && p.repository != nil:
		reason = hasVariable
	case shape == other || !isImage:
		return nil
	case p.repository == nil && p.registry == nil && n.Get("image") != nil && n.Get("version") == nil:
		return nil // a plain `image` key
	case p.repository == nil && shape == bare && !underImageKey:
		return nil // an item's name
	}
	f.list(use, reason)
	return p.present()
}
