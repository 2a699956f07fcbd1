package pods

import (
	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

// idleUse names an image in a container that nothing is going to start.
type idleUse struct {
	reference config.Reference
	workload.Skipped
}

// noteEnded finds a pod's ephemeral containers that have ended. They stay in its spec, and are never started again.
func (f file) noteEnded(n *document.Node) {
	ended := map[string]bool{}
	for _, status := range n.Get("status").Get("ephemeralContainerStatuses").List() {
		ended[status.Get("name").Text()] = status.Get("state").Get("terminated") != nil
	}
	for _, container := range n.Get("spec").Get("ephemeralContainers").List() {
		if ended[container.Get("name").Text()] {
			f.noteIdle(container, "its ephemeral container has ended")
		}
	}
}

// noteRetired takes the templates of a ReplicaSet that its Deployment has scaled to nothing.
func (f file) noteRetired(specs []*document.Node) {
	for _, spec := range specs {
		for _, key := range containerKeys {
			for _, container := range spec.Get(key).List() {
				f.noteIdle(container, "its ReplicaSet is kept only for a rollback")
			}
		}
	}
}

func (f file) noteIdle(container *document.Node, reason string) {
	if image := container.Get("image"); image != nil && !image.Anchored && !container.Anchored {
		f.idle[image] = reason
	}
}
