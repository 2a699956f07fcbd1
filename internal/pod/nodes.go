package pod

import (
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/platforms"
)

// Nodes says where a pod may be scheduled: on a node that meets every demand.
type Nodes []Demand

// Demand is one setting of a pod, such as its nodeSelector. A node must meet any one of its terms.
type Demand struct {
	Setting string
	Terms   []Term
}

// Term is met by a node that meets all its requirements.
type Term []Requirement

// Requirement lists the values that a node's os or architecture must have, or with Not must not have.
type Requirement struct {
	IsOS, Not bool
	Values    []string
}

func (r Requirement) admits(node platforms.Platform) bool {
	value := node.Architecture
	if r.IsOS {
		value = node.OS
	}
	return slices.Contains(r.Values, value) != r.Not
}

func (t Term) admits(node platforms.Platform) bool {
	return !slices.ContainsFunc(t, func(r Requirement) bool { return !r.admits(node) })
}

// Excluding names the setting that keeps the pod off a platform's nodes, or gives "".
func (n Nodes) Excluding(node platforms.Platform) string {
	for _, demand := range n {
		if !slices.ContainsFunc(demand.Terms, func(t Term) bool { return t.admits(node) }) {
			return demand.Setting
		}
	}
	return ""
}

// Admits reports whether the pod may be scheduled on a platform's nodes.
func (n Nodes) Admits(node platforms.Platform) bool { return n.Excluding(node) == "" }

// Named lists the platforms that the pod asks for by name. One that names only half means Linux, or amd64 for
// another os.
func (n Nodes) Named() (named []platforms.Platform) {
	systems, architectures := n.values(true), n.values(false)
	if len(systems) == 0 {
		systems = []string{"linux"}
	}
	for _, os := range systems {
		if len(architectures) == 0 && os != "linux" {
			named = append(named, platforms.Platform{OS: os, Architecture: "amd64"})
		}
		for _, architecture := range architectures {
			named = append(named, platforms.Platform{OS: os, Architecture: architecture})
		}
	}
	return filter.Where(named, func(p platforms.Platform) bool { return p.Valid() && n.Admits(p) })
}

func (n Nodes) values(ofOS bool) (values []string) {
	for _, demand := range n {
		for _, r := range slices.Concat(demand.Terms...) {
			if r.IsOS == ofOS && !r.Not {
				values = append(values, r.Values...)
			}
		}
	}
	return filter.Distinct(values)
}
