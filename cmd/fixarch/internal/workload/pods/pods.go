// Package pods reads how Kubernetes objects and Compose files start their containers, and who owns each pod.
package pods

import (
	"io"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Collector gathers the workloads of several files. Its zero value is ready for use.
type Collector struct {
	objects []object
	// named has the references that stand elsewhere than as a container's image.
	named map[string]bool
}

// Read is workload.Parse, and also gathers the file's workloads. Its name is - for standard input.
func (c *Collector) Read(name string, from io.Reader) ([]config.Reference, []workload.Skipped, error) {
	if name == "-" {
		name = ""
	}
	found, err := workload.Read(from, func(list workload.List) extract { return extractOf(name, list) }, (*extract).add)
	if found.IsPlain {
		c.Name(found.References...)
	}
	c.objects = append(c.objects, found.Extract.objects...)
	c.Name(found.Extract.named...)
	return found.References, found.Skipped, err
}

// extract is what is kept of some documents.
type extract struct {
	objects []object
	// named are the references that are no container's image.
	named []config.Reference
	// replicas has the position of the first of each set of pods that differ only in their names.
	replicas map[replica]int
}

// replica is all that counts of a pod under its owner.
type replica struct {
	owner        identity
	templateHash string
	isPast       bool
	spec         string
}

// add only counts a pod that is like an earlier one, so that memory does not grow with the replicas.
func (e *extract) add(next extract) {
	if e.replicas == nil {
		e.replicas = map[replica]int{}
	}
	e.named = append(e.named, next.named...)
	for _, o := range next.objects {
		if o.kind == "Pod" && o.owner != (identity{}) {
			key := replica{o.owner, o.templateHash, o.isPast, o.key}
			if first, found := e.replicas[key]; found {
				e.objects[first].pods++
				continue
			}
			e.replicas[key] = len(e.objects)
		}
		e.objects = append(e.objects, o)
	}
}

func extractOf(name string, list workload.List) (e extract) {
	f := file{
		name: name, images: map[*document.Node]string{}, started: map[*document.Node]bool{},
		seen: map[*document.Node]bool{},
	}
	for _, use := range list.Uses {
		f.images[use.Value()] = workload.WithDefaultTag(use.Reference).String()
	}
	for _, root := range list.Roots {
		e.objects = append(e.objects, f.objectsIn(root, "")...)
		e.objects = append(e.objects, f.servicesIn(root)...)
	}
	for _, use := range list.Uses {
		if !f.started[use.Value()] {
			e.named = append(e.named, use.Reference)
		}
	}
	return e
}

// Name notes references that are asked for as images, whatever containers make of them.
func (c *Collector) Name(refs ...config.Reference) {
	if c.named == nil {
		c.named = map[string]bool{}
	}
	for _, ref := range refs {
		c.named[workload.WithDefaultTag(ref).String()] = true
	}
}

// List gives the workloads in the order in which they first appear.
func (c *Collector) List() pod.List {
	list := pod.List{Workloads: underOwners(c.objects), OnlyStarted: map[string]bool{}}
	for _, w := range list.Workloads {
		for _, spec := range w.Specs {
			for _, container := range spec.Containers {
				list.OnlyStarted[container.Image] = !c.named[container.Image]
			}
		}
	}
	return list
}

// file reads one file's documents.
type file struct {
	name string
	// images has the reference of each value that was taken as an image, and started those that are a container's.
	images  map[*document.Node]string
	started map[*document.Node]bool
	// seen keeps aliases from multiplying the objects.
	seen map[*document.Node]bool
}

func (f file) placeOf(n *document.Node) pod.Place { return pod.Place{File: f.name, Line: n.Line()} }

// newContainer gives false for one whose image was not taken.
func (f file) newContainer(name string, image *document.Node) (pod.Container, bool) {
	if image == nil || f.images[image] == "" {
		return pod.Container{}, false
	}
	f.started[image] = true
	c := pod.Container{Name: name, Image: f.images[image], Place: f.placeOf(image), Lines: map[pod.Setting]int{}}
	return c, true
}

// note records the line of a setting, from the first of some keys that a mapping has.
func note(c pod.Container, setting pod.Setting, n *document.Node, keys ...string) {
	for _, key := range keys {
		if n.Get(key) == nil {
			continue
		}
		for _, pair := range n.Pairs {
			if pair.Key.Value == key {
				c.Lines[setting] = pair.Key.Line()
			}
		}
		return
	}
}

func texts(n *document.Node) []string { return filter.Map(n.List(), (*document.Node).Text) }

func pairs(n *document.Node) []document.Pair {
	if n == nil {
		return nil
	}
	return n.Pairs
}
