package airgap

import (
	"fmt"

	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

const adviceIfHeld = "A rollback or `overwrite: false` holds the name at a digest from before " +
	"`foreign-layers: copy`. End that, with `fixarch rollback --undo` for a rollback, and publish and export again. " +
	"To stay at the digest, pin the source to it before you publish."

// leftOutside has a finding for each layer of a tree that an archive does not take.
func (e *Export) leftOutside(root *image.Node) (findings []finding.Finding) {
	for _, leaf := range root.Leaves() {
		for _, layer := range leaf.LayersOutside() {
			message := fmt.Sprintf("the layer %s (%s) is not in the archive", layer.Digest, text.Size(layer.Size))
			if len(layer.URLs) > 0 {
				message += ", so a node would fetch it from " + redact.URL(layer.URLs[0])
			}
			f := finding.New(finding.LayerOutside, leaf.Platform().String(), "", message)
			if e.Resolver.Config.CopiesForeignLayers() {
				f.Next = adviceIfHeld
			}
			findings = append(findings, f)
		}
	}
	return findings
}
