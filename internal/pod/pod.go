// Package pod describes workloads as values: how each of their containers is started, and on which nodes.
package pod

import (
	"cmp"
	"slices"
)

// List is the workloads of some manifests.
type List struct {
	Workloads []Workload
	// OnlyStarted has the references that the manifests name nowhere but as a container's image.
	OnlyStarted map[string]bool
}

// Workload is what owns pods, or a pod without an owner, or a Compose service.
type Workload struct {
	Kind, Namespace, Name string
	Place
	// Pods counts those of its pods that the manifests list.
	Pods int
	// Specs has each different spec of its pods once.
	Specs []Spec
}

// Place is a line of a manifest. File is empty for standard input.
type Place struct {
	File string
	Line int
}

// Spec is one kind of pod.
type Spec struct {
	Containers []Container
	// Pod names the first pod that has it, if that is listed under its owner.
	Pod string
	// Unjudged says in words what is not known, such as the image of a container.
	Unjudged []string
	Nodes    Nodes
}

// Container is an ordinary, init or ephemeral container.
type Container struct {
	Name string
	// Image is a whole reference, as config.Reference spells it.
	Image string
	Start Start
	// Place is that of its image, and Settings has those of its settings.
	Place
	Settings map[Setting]Place
}

// Setting is the part of a container that a finding is about. A Check's Name is one too.
type Setting string

// The settings that every container may have.
const (
	OfCommand      Setting = "command"
	OfUser         Setting = "user"
	OfWorkingDir   Setting = "working folder"
	OfNonRoot      Setting = "runAsNonRoot"
	OfCapabilities Setting = "capabilities"
)

// IsCheck reports whether the setting is a probe, a hook or a health check.
func (s Setting) IsCheck() bool {
	return !slices.Contains([]Setting{"", OfCommand, OfUser, OfWorkingDir, OfNonRoot, OfCapabilities}, s)
}

// PlaceOf gives the place of a setting, or the container's own if the manifest does not have it.
func (c Container) PlaceOf(setting Setting) Place {
	return cmp.Or(c.Settings[setting], c.Place)
}
