package workload

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
)

// maxEmbedding is how many documents deep a document may lie inside another's text.
const maxEmbedding = 3

var (
	// containerKeys hold a container or a list of them, in pods and in Tekton's and Argo's resources.
	containerKeys = []string{
		"containers", "initContainers", "ephemeralContainers", "container", "sidecars", "steps", "script",
	}
	commandKeys = []string{"args", "command", "entrypoint", "extraArgs", "env", "environment"}
	// recordKeys hold prose, or the cluster's record of an object.
	recordKeys = []string{"description", "managedFields", "kubectl.kubernetes.io/last-applied-configuration"}

	looksEmbedded = regexp.MustCompile(`(?m)\A\s*[{\[]|^[ \t-]*[\w"'./-]+:(\s|$)`)
)

type visit struct {
	node *document.Node
	place
}

// finder walks the documents, and decides from the keys around a value how to read it.
type finder struct {
	uses     []Use
	doubts   []doubt
	problems []error
	// visited keeps aliases from multiplying the work, and embedded gives each text one tree.
	visited  map[visit]bool
	embedded map[*document.Node][]*document.Node
	listed   map[Use]bool
	// isPart has the values that were read already, beside others of a like name.
	isPart     map[*document.Node]bool
	parameters parameters
	// items are those of a listing. Each is read as a document is, since a long listing is cut between any two.
	items *document.Node
	// valuesLeft may still be read. One under several keys is read once for each. Below 0, the walk ends.
	valuesLeft int
}

type doubt struct {
	at           document.Excerpt
	text, reason string
}

func find(file *document.File) (List, error) {
	roots, err := file.Documents()
	if err != nil {
		return List{}, err
	}
	if len(roots) == 1 && roots[0].Kind == document.Scalar {
		return List{}, document.Errorf(roots[0].StartLine(),
			"this is text, and not Kubernetes objects or a Compose file")
	}
	f := &finder{
		visited:    map[visit]bool{},
		embedded:   map[*document.Node][]*document.Node{},
		listed:     map[Use]bool{},
		isPart:     map[*document.Node]bool{},
		valuesLeft: file.MaxValues(),
	}
	for _, root := range roots {
		f.readRoot(root)
	}
	if f.valuesLeft < 0 {
		return List{}, document.ErrTooManyValues
	}
	return List{File: file, Roots: roots, Uses: f.uses, Skipped: f.skipped()}, errors.Join(f.problems...)
}

// skipped lists the doubts, except one about a value that an alias, or an image that shares it, has settled.
func (f *finder) skipped() (all []Skipped) {
	settled := map[document.Excerpt]bool{}
	for _, use := range f.uses {
		settled[use.place()] = true
		if use.prefix != nil {
			settled[trimmed(use.prefix)] = true
		}
	}
	for _, d := range f.doubts {
		if !settled[d.at] {
			settled[d.at] = true
			all = append(all, Skipped{Line: d.at.Line(), Text: d.text, Reason: d.reason})
		}
	}
	slices.SortStableFunc(all, func(a, b Skipped) int { return cmp.Compare(a.Line, b.Line) })
	return all
}

// readRoot reads a document, which may be only a list of references, or have one under `images` as kubeadm's does.
func (f *finder) readRoot(root *document.Node) {
	for _, item := range cmp.Or(root.Get("images"), root).Items {
		if item.Kind == document.Scalar && f.mayRead(item) {
			f.readListed(trimmed(item))
		}
	}
	f.parameters, f.items = newParameters(), root.Get("items")
	f.walk(root, place{})
	f.settleParameters()
}

func (f *finder) mayRead(n *document.Node) bool { return f.count(n.Weight()) }

// count reports whether the file is still within its limits.
func (f *finder) count(values int) bool {
	f.valuesLeft -= values
	return f.valuesLeft >= 0
}

func (f *finder) walk(n *document.Node, p place) {
	if !f.mayRead(n) {
		return
	}
	if n.Anchored {
		if f.visited[visit{n, p}] {
			return
		}
		f.visited[visit{n, p}] = true
	}
	if n.Kind == document.Sequence {
		f.readNamesakes(f.variablesOf(n), p)
	}
	switch {
	case f.isPart[n]:
	case n.Kind == document.Mapping:
		f.walkMapping(n, p)
	case slices.Contains(commandKeys, p.key) && !p.inSecret:
		f.readCommand(n, p)
	case n.Kind == document.Sequence:
		for _, item := range n.Items {
			f.walk(item, p)
			if n == f.items {
				f.settleParameters()
			}
		}
	case n.Kind == document.Scalar && !f.walkEmbedded(n, p):
		f.readValue(trimmed(n), p)
	}
}

func (f *finder) walkMapping(n *document.Node, p place) {
	p.inSecret = p.inSecret || n.Get("kind").Text() == "Secret"
	if global := n.Get("global"); global != nil && !f.count(len(global.Pairs)) {
		return
	}
	p.defaults = p.defaults.within(n)
	var done []*document.Node
	if !p.inSecret {
		done = f.readImageFields(n, p)
	}
	f.readNamesakes(settingsOf(n, done), p)
	isObject := n.Get("kind") != nil || n.Get("spec") != nil
	for _, pair := range n.Pairs {
		if !f.mayRead(pair.Key) {
			return
		}
		key, value := pair.Key.Value, pair.Value
		f.readKey(pair.Key, p)
		switch {
		case slices.Contains(done, value) || slices.Contains(recordKeys, key) || key == "status" && isObject:
		case key == "services" && p.key == "" && !isObject && value.Kind == document.Mapping:
			for _, service := range value.Pairs {
				f.walk(service.Value, place{key: key, isService: true, embedding: p.embedding})
			}
		default:
			f.walk(value, p.of(n, pair))
		}
	}
}

// readKey lists a key that looks like an image. YAML reads `image: {{ .Name }}` as a mapping with a mapping for a key.
func (f *finder) readKey(key *document.Node, p place) {
	f.listFull(key.Whole(), notAnImage)
	if len(key.Pairs) > 0 && namesImage(p.key) && !p.inSecret {
		f.doubt(key.Pairs[0].Key.Whole(), hasVariable)
	}
}

// readImageFields takes the image that a mapping as a whole describes, and gives the values that it has used.
func (f *finder) readImageFields(n *document.Node, p place) []*document.Node {
	image := n.Get("image")
	switch {
	case p.key == "image" && n.Get("reference").Text() != "":
		image = n.Get("reference") // an image volume
	case image.Text() == "" || !p.isService && !slices.Contains(containerKeys, p.key):
		if f.readUnderHub(image, p) {
			return []*document.Node{image}
		}
		return f.readParts(n, p)
	case p.isService && n.Get("build") != nil:
		f.doubt(trimmed(image), "Compose builds this image")
		return []*document.Node{image}
	case image.Value == "auto":
		f.doubt(trimmed(image), "Istio replaces this word when the pod is made")
		return []*document.Node{image}
	case n.Get("tag") != nil:
		return f.readParts(n, p)
	}
	f.readRequired(trimmed(image), p)
	return []*document.Node{image}
}

// walkEmbedded reports whether a text is YAML or JSON, and walks it if so.
func (f *finder) walkEmbedded(n *document.Node, p place) bool {
	if p.embedding >= maxEmbedding || !strings.ContainsAny(n.Value, " \n{[") || !looksEmbedded.MatchString(n.Value) {
		return false
	}
	roots, parsed := f.embedded[n]
	if !parsed {
		var err error
		// A text that does not parse is read line by line.
		if roots, err = n.Embedded(); errors.Is(err, document.ErrTooManyValues) {
			f.valuesLeft = -1
			return true
		}
		f.embedded[n] = roots
	}
	isText := func(root *document.Node) bool { return root.Kind == document.Scalar }
	if len(roots) == 0 || slices.ContainsFunc(roots, isText) {
		return false
	}
	inner := place{inSecret: p.inSecret, objection: p.objection, embedding: p.embedding + 1}
	if mentionsImage(p.key) {
		inner.key = p.key
	}
	for _, root := range roots {
		f.walk(root, inner)
	}
	return true
}

// offer takes an image, unless its place speaks against it.
func (f *finder) offer(use Use, p place) {
	switch objection := cmp.Or(p.objection, objectionTo(p.key)); {
	case objection != "":
		f.list(use, objection)
	case p.isParameter:
		f.parameters.given = append(f.parameters.given, parameter{p.key, use})
	default:
		f.take(use)
	}
}

func (f *finder) take(use Use) {
	if !f.listed[use] {
		f.uses = append(f.uses, use)
		f.listed[use] = true
	}
}

func (f *finder) list(use Use, reason string) {
	f.doubts = append(f.doubts, doubt{use.place(), use.text(), reason})
}

func (f *finder) doubt(at document.Excerpt, reason string) {
	f.doubts = append(f.doubts, doubt{at, at.Text(), reason})
}

func (f *finder) fail(at document.Excerpt, err error) {
	if len(f.problems) < maxProblems {
		f.problems = append(f.problems, document.Errorf(at.Line(), "%v", err))
	}
}
