// Package pods reads how Kubernetes objects and Compose files start their containers, and who owns each pod.
package pods

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Collector gathers the workloads of several files. Its zero value is ready for use.
type Collector struct {
	objects  []object
	services []service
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
	e := found.Extract
	if errors.Is(err, workload.ErrNoImage) && len(e.services) > 0 && len(c.services) > 0 {
		err = nil // it adds to the services of another file
	}
	c.objects, c.services = append(c.objects, e.objects...), append(c.services, e.services...)
	c.Name(e.named...)
	for _, same := range filter.GroupBy(e.idle, func(use idleUse) config.Reference { return use.reference }) {
		if !e.pulled[same[0].reference] {
			found.Skipped = append(found.Skipped, same[0].Skipped)
		}
	}
	refs := filter.Where(found.References, func(ref config.Reference) bool { return found.IsPlain || e.pulled[ref] })
	if err == nil && len(refs) == 0 && len(e.idle) > 0 {
		err = workload.ErrNoImage
	}
	return refs, found.Skipped, err
}

// extract is what is kept of some documents.
type extract struct {
	objects  []object
	services []service
	// named are the references that are no container's image.
	named []config.Reference
	// pulled has the references of all uses but the idle ones.
	idle   []idleUse
	pulled map[config.Reference]bool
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

// add only counts a pod that is like an earlier one, so that replicas take little memory.
func (e *extract) add(next extract) {
	if e.replicas == nil {
		e.replicas, e.pulled = map[replica]int{}, map[config.Reference]bool{}
	}
	e.services, e.named = append(e.services, next.services...), append(e.named, next.named...)
	e.idle = append(e.idle, next.idle...)
	maps.Copy(e.pulled, next.pulled)
	for _, o := range next.objects {
		if o.kind == "Pod" && o.owner != (identity{}) {
			key := replica{o.owner, o.templateHash, o.isPast, o.key}
			if first, found := e.replicas[key]; found {
				e.objects[first].pods++
				o.specs, o.key = nil, "" // it may still own others
			} else {
				e.replicas[key] = len(e.objects)
			}
		}
		e.objects = append(e.objects, o)
	}
}

func extractOf(name string, list workload.List) (e extract) {
	f := file{
		name: name, images: map[*document.Node]string{}, started: map[*document.Node]bool{},
		seen: map[*document.Node]bool{}, idle: map[*document.Node]string{},
	}
	for _, use := range list.Uses {
		f.images[use.Value()] = workload.WithDefaultTag(use.Reference).String()
	}
	for _, root := range list.Roots {
		e.objects = append(e.objects, f.objectsIn(root, "")...)
		e.services = append(e.services, f.servicesIn(root)...)
	}
	e.pulled = map[config.Reference]bool{}
	for _, use := range list.Uses {
		ref := workload.WithDefaultTag(use.Reference)
		if reason := f.idle[use.Value()]; reason != "" {
			skipped := workload.Skipped{Line: use.Line(), Text: use.Value().Value, Reason: reason}
			e.idle = append(e.idle, idleUse{ref, skipped})
			continue
		}
		e.pulled[ref] = true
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

// List gives the workloads in the order in which they first appear, with the services of Compose files last.
func (c *Collector) List() pod.List {
	services := objectsOf(c.services)
	// An image whose start is not known has to be judged as it is.
	for _, o := range services {
		if spec := o.specs[0]; len(spec.Unjudged) > 0 && len(spec.Containers) > 0 {
			c.named[spec.Containers[0].Image] = true
		}
	}
	list := pod.List{Workloads: underOwners(slices.Concat(c.objects, services)), OnlyStarted: map[string]bool{}}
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
	// idle says of a container's image why nothing is going to start it.
	idle map[*document.Node]string
	// seen keeps aliases from multiplying the objects.
	seen map[*document.Node]bool
}

func (f file) placeOf(n *document.Node) pod.Place { return pod.Place{File: f.name, Line: n.Line()} }

// newContainer gives false for one whose image was not taken.
func (f file) newContainer(name string, image *document.Node) (pod.Container, bool) {
	c := pod.Container{Name: name, Place: pod.Place{File: f.name}, Settings: map[pod.Setting]pod.Place{}}
	if image == nil || f.images[image] == "" {
		return c, false
	}
	f.started[image] = true
	c.Image, c.Place = f.images[image], f.placeOf(image)
	return c, true
}

// nothingKnown is a start that gives no finding of its own.
var nothingKnown = pod.Start{Command: []string{pod.Unknown}, User: "0", Mounts: []string{"/"}}

// note records the line of a setting, from the first of some keys that a mapping has.
func note(c pod.Container, setting pod.Setting, n *document.Node, keys ...string) {
	for _, key := range keys {
		if n.Get(key) == nil {
			continue
		}
		for _, pair := range n.Pairs {
			if pair.Key.Value == key {
				c.Settings[setting] = pod.Place{File: c.File, Line: pair.Key.Line()}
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
