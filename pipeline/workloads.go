package pipeline

import "github.com/fixarch/fixarch/pipeline/finding"

// Workload is the result for the pods of one owner, for a pod without one, or for a Compose service.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// File is empty for standard input.
	File string `json:"file,omitempty"`
	Line int    `json:"line"`
	// Pods counts those of its pods that were listed.
	Pods int `json:"pods,omitempty"`
	// Status is Healthy, Faulty, NotJudged, or Failed if one of its images could not be read.
	Status    Status            `json:"status"`
	Platforms []Placement       `json:"platforms"`
	Findings  []WorkloadFinding `json:"findings"`
}

// Placement says whether a workload starts on the nodes of one platform.
type Placement struct {
	Platform string         `json:"platform"`
	State    PlacementState `json:"state"`
	// Reason explains a state that may have no finding.
	Reason string `json:"reason,omitempty"`
}

// PlacementState is how a workload does on a platform.
type PlacementState string

// The states.
const (
	Starts PlacementState = "starts"
	// Fails means that a container has an error.
	Fails PlacementState = "fails"
	// Missing means that an image lacks the platform.
	Missing PlacementState = "missing"
	// Excluded means that the pods are not scheduled there.
	Excluded PlacementState = "excluded"
	// Unknown means that an image could not be read.
	Unknown PlacementState = "unknown"
)

// WorkloadFinding is a finding about one container.
type WorkloadFinding struct {
	finding.Finding
	// Pod names a listed pod that has the finding, unless its owner's template is listed and has it too.
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container"`
	// Image is the Source of one of the report's images.
	Image string `json:"image"`
	// File and Line are those of the setting that it is about, or of the container's image.
	File string `json:"file,omitempty"`
	Line int    `json:"line"`
	// Repair is the least that removes an error. docs/reports.md lists the values.
	Repair string `json:"repair,omitempty"`
}
