package pods

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/pod"
)

// objectsIn reads a document, or a list of objects. kind is for the items of a list, which the API server gives none.
func (f file) objectsIn(n *document.Node, kind string) (objects []object) {
	if n.Anchored && f.seen[n] {
		return nil
	}
	if n.Anchored {
		f.seen[n] = true
	}
	kind = cmp.Or(n.Get("kind").Text(), kind)
	if items := cmp.Or(n.Get("items"), n.Get("objects"), n); items.Kind == document.Sequence {
		for _, item := range items.Items {
			objects = append(objects, f.objectsIn(item, strings.TrimSuffix(kind, "List"))...)
		}
		return objects
	}
	// A policy's templates are patterns for other pods.
	if kind == "" || strings.HasSuffix(kind, "Policy") {
		return nil
	}
	// An owner without a spec still says who owns its pods.
	if o := f.readObject(n, kind); len(o.specs) > 0 || kind == "ReplicaSet" {
		return []object{o}
	}
	return nil
}

// wholeKinds make their pods from the template alone. Another kind's operator may add to it.
var wholeKinds = strings.Fields(`Pod PodTemplate Deployment ReplicaSet ReplicationController StatefulSet DaemonSet Job
	CronJob Rollout DeploymentConfig`)

func (f file) readObject(n *document.Node, kind string) object {
	metadata := n.Get("metadata")
	name := cmp.Or(metadata.Get("name"), metadata.Get("generateName"))
	o := object{
		identity: identity{kind, metadata.Get("namespace").Text(), name.Text()}, place: f.placeOf(cmp.Or(name, n)),
		templateHash: metadata.Get("labels").Get("pod-template-hash").Text(),
	}
	for _, owner := range metadata.Get("ownerReferences").List() {
		// A node stands in as the owner of its static pods.
		isNode := owner.Get("kind").Text() == "Node"
		if !isNode && (o.owner == identity{} || owner.Get("controller").Text() == "true") {
			o.owner = identity{owner.Get("kind").Text(), o.namespace, owner.Get("name").Text()}
		}
	}
	phase := n.Get("status").Get("phase").Text()
	o.isPast = kind == "Job" && o.owner != identity{} || kind == "Pod" && (phase == "Succeeded" || phase == "Failed")
	specs := []*document.Node{n.Get("spec")}
	if kind != "Pod" {
		specs = templatesIn(cmp.Or(n.Get("spec"), n), map[*document.Node]bool{})
	}
	if kind == "ReplicaSet" && o.owner != (identity{}) && n.Get("spec").Get("replicas").Text() == "0" {
		f.noteRetired(specs)
		return o
	}
	f.noteEnded(n)
	for _, spec := range specs {
		read := f.readSpec(spec, !slices.Contains(wholeKinds, kind))
		// With no image at all it is only a part of a pod, as in a patch.
		if len(read.Containers) > 0 || slices.ContainsFunc(spec.Get("containers").List(), hasImage) {
			o.specs = append(o.specs, read)
		}
	}
	if kind == "Pod" && len(o.specs) > 0 {
		o.pods, o.key = 1, keyOf(o.specs[0])
	}
	return o
}

func hasImage(container *document.Node) bool { return container.Get("image") != nil }

// templatesIn finds the pod specs under a node. Containers directly in a custom resource's spec are only what its
// operator adds to its own, so they are not among them.
func templatesIn(n *document.Node, seen map[*document.Node]bool) (specs []*document.Node) {
	if seen[n] || n.Kind == document.Scalar {
		return nil
	}
	seen[n] = true
	if spec := n.Get("spec"); len(spec.Get("containers").List()) > 0 {
		return []*document.Node{spec}
	}
	for _, item := range n.Items {
		specs = append(specs, templatesIn(item, seen)...)
	}
	for _, pair := range n.Pairs {
		specs = append(specs, templatesIn(pair.Value, seen)...)
	}
	return specs
}

var containerKeys = []string{"initContainers", "containers", "ephemeralContainers"}

func (f file) readSpec(n *document.Node, mayMountMore bool) pod.Spec {
	spec, noExec := pod.Spec{Nodes: nodesOf(n)}, withoutExec(n)
	for _, key := range containerKeys {
		for _, item := range n.Get(key).List() {
			if f.idle[item.Get("image")] != "" {
				continue
			}
			name := item.Get("name").Text()
			c, found := f.newContainer(name, item.Get("image"))
			if !found {
				spec.Unjudged = append(spec.Unjudged, "the image of the container "+name)
				continue
			}
			c.Start.MayMountMore = mayMountMore
			c.Start.Mounts, c.Start.NoExec = mountsIn(item, noExec)
			spec.Containers = append(spec.Containers, asKubeletStarts(c, item, n.Get("securityContext")))
		}
	}
	// A volume's image is pulled for the node's platform, and nothing of it is started.
	for _, volume := range n.Get("volumes").List() {
		if c, found := f.newContainer(volume.Get("name").Text(), volume.Get("image").Get("reference")); found {
			c.Start = nothingKnown
			spec.Containers = append(spec.Containers, c)
		}
	}
	return spec
}

// isOSLabel has the labels that say a node's platform.
var isOSLabel = map[string]bool{
	"kubernetes.io/os": true, "beta.kubernetes.io/os": true,
	"kubernetes.io/arch": false, "beta.kubernetes.io/arch": false,
}

// nodesOf reads what a spec demands of a node's platform. Any other demand is taken to be met.
func nodesOf(spec *document.Node) (nodes pod.Nodes) {
	demand := func(setting string, terms ...pod.Term) {
		isAlwaysMet := func(t pod.Term) bool { return len(t) == 0 }
		if len(terms) > 0 && !slices.ContainsFunc(terms, isAlwaysMet) {
			nodes = append(nodes, pod.Demand{Setting: setting, Terms: terms})
		}
	}
	var selector pod.Term
	for _, pair := range pairs(spec.Get("nodeSelector")) {
		selector = withRequirement(selector, pair.Key.Value, "In", []string{pair.Value.Text()})
	}
	demand("nodeSelector", selector)
	if os := spec.Get("os").Get("name").Text(); os != "" {
		demand("os", pod.Term{{IsOS: true, Values: []string{os}}})
	}
	var terms []pod.Term
	required := spec.Get("affinity").Get("nodeAffinity").Get("requiredDuringSchedulingIgnoredDuringExecution")
	for _, n := range required.Get("nodeSelectorTerms").List() {
		var term pod.Term
		for _, e := range n.Get("matchExpressions").List() {
			term = withRequirement(term, e.Get("key").Text(), e.Get("operator").Text(), texts(e.Get("values")))
		}
		terms = append(terms, term)
	}
	demand("node affinity", terms...)
	return nodes
}

func withRequirement(term pod.Term, label, operator string, values []string) pod.Term {
	isOS, isPlatform := isOSLabel[label]
	if !isPlatform || !slices.Contains([]string{"In", "NotIn", "DoesNotExist"}, operator) {
		return term
	}
	return append(term, pod.Requirement{IsOS: isOS, Not: operator == "NotIn", Values: values})
}
