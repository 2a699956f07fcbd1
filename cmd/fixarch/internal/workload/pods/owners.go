package pods

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
)

// identity names an object.
type identity struct{ kind, namespace, name string }

// object is a pod, or something that has a template for pods.
type object struct {
	identity
	place pod.Place
	specs []pod.Spec
	// pods counts the pods that it stands for, and key is that of their spec.
	pods int
	key  string
	// owner is zero for an object that has none. templateHash is the label that a Deployment gives its pods.
	owner        identity
	templateHash string
	// isPast marks a pod that has ended, and a Job that is one run of its owner.
	isPast bool
}

// madeByOwners are the kinds that count under their owner.
var madeByOwners = []string{"Pod", "ReplicaSet", "ReplicationController", "Job"}

// scheduledJob matches the name that a CronJob gives a Job: its own, and the minutes since 1970. A date starts with 20.
var scheduledJob = regexp.MustCompile(`^(.+)-(2[5-9]|[3-9]\d)\d{6}$`)

// topOf follows an object's owners. Where a ReplicaSet or a Job is not listed, its name tells who made it.
func topOf(o object, listed map[identity]object) identity {
	for range madeByOwners {
		if !slices.Contains(madeByOwners, o.kind) || o.owner == (identity{}) {
			break
		}
		owner, isListed := listed[o.owner]
		if !isListed {
			return makerOf(o.owner, o.templateHash)
		}
		o = owner
	}
	return o.identity
}

func makerOf(id identity, templateHash string) identity {
	if name, found := strings.CutSuffix(id.name, "-"+templateHash); found && id.kind == "ReplicaSet" {
		return identity{"Deployment", id.namespace, name}
	}
	if match := scheduledJob.FindStringSubmatch(id.name); match != nil && id.kind == "Job" {
		return identity{"CronJob", id.namespace, match[1]}
	}
	return id
}

// underOwners makes one workload of each owner and all that it has made.
func underOwners(objects []object) (workloads []pod.Workload) {
	listed := map[identity]object{}
	for _, o := range slices.Backward(objects) {
		listed[o.identity] = o
	}
	live := filter.Without(objects, func(o object) bool { return len(o.specs) == 0 })
	for _, group := range filter.GroupBy(live, func(o object) identity { return topOf(o, listed) }) {
		top := topOf(group[0], listed)
		// The owner's own template comes first, since that is where a change is made.
		isTop := func(o object) bool { return o.identity == top }
		group = append(filter.Where(group, isTop), filter.Without(group, isTop)...)
		w := pod.Workload{Kind: top.kind, Namespace: top.namespace, Name: top.name, Place: group[0].place}
		for _, o := range group {
			w.Pods += o.pods
		}
		specs := specsOf(group, top)
		w.Specs = filter.Map(filter.GroupBy(specs, keyOf), func(same []pod.Spec) pod.Spec { return same[0] })
		workloads = append(workloads, w)
	}
	return workloads
}

// specsOf has the specs with which a workload's pods will start. Its owner comes first, if that is listed.
func specsOf(group []object, top identity) (specs []pod.Spec) {
	if present := filter.Without(group, func(o object) bool { return o.isPast }); len(present) > 0 {
		group = present
	}
	for _, o := range group {
		for _, spec := range o.specs {
			// A DaemonSet gives each pod one node's name in place of its own affinity.
			if group[0].kind == "DaemonSet" && o.kind == "Pod" {
				spec.Nodes = group[0].specs[0].Nodes
			}
			if o.kind == "Pod" && o.identity != top {
				spec.Pod = o.name
			}
			specs = append(specs, spec)
		}
	}
	return specs
}

// keyOf is the same for specs that differ only in where they stand.
func keyOf(spec pod.Spec) string {
	key := fmt.Appendf(nil, "%q %#v", spec.Unjudged, spec.Nodes)
	for _, c := range spec.Containers {
		key = fmt.Appendf(key, " %q %s %s", c.Name, c.Image, c.Start.Key())
	}
	return string(key)
}
