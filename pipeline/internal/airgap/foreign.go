package airgap

import (
	"fmt"

	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// leftOutside has a finding for each layer of a tree that an archive does not take.
func leftOutside(root *image.Node) (findings []finding.Finding) {
	for _, leaf := range root.Leaves() {
		for _, layer := range leaf.LayersOutside() {
			message := fmt.Sprintf("the layer %s (%s) is not in the archive", layer.Digest, text.Size(layer.Size))
			if len(layer.URLs) > 0 {
				message += ", so a node would fetch it from " + redact.URL(layer.URLs[0])
			}
			findings = append(findings, finding.New(finding.LayerOutside, leaf.Platform().String(), "", message))
		}
	}
	return findings
}
