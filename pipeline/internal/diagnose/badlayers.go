package diagnose

import (
	"fmt"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// The most layers that Docker stacks, and that overlayfs does.
const maxDockerLayers, maxOverlayLayers = 125, 500

const badLayerWarningNext = "Nothing, if none of your nodes is like that. Otherwise ask the publisher to build it " +
	"again, or rebuild it with a `recipe`."

// badLayers says what keeps a Linux image's layers from being unpacked. What containerd refuses is an error, and
// what only others do is a warning, of which there is one for each kind.
func badLayers(child Child, os string) (problems []Problem) {
	if os == "windows" || child.Evidence.WindowsLayout || isStoredArtifact(child) {
		return nil
	}
	warned := map[scan.FaultKind]bool{}
	for i, layer := range child.Layers {
		for _, f := range layer.Faults {
			message := fmt.Sprintf("in layer %d (%s), %s", i+1, layer.Digest, describeLayerFault(f))
			if f.Refused() {
				problems = append(problems, refusals(f, message)...)
			} else if !warned[f.Kind] {
				warned[f.Kind] = true
				problems = append(problems, layerWarning(f.Path, message+othersOfKind(child.Layers, f.Kind)))
			}
		}
	}
	return append(problems, tooManyLayers(len(child.Layers))...)
}

// refusals gives the faults that are not listed a problem without a path, so that no `allow` for one path hides them.
func refusals(f scan.Fault, message string) []Problem {
	problems := []Problem{{Code: finding.BadLayer, Path: f.Path, Message: message + ", so containerd cannot unpack it"}}
	if f.More == 0 {
		return problems
	}
	more := fmt.Sprintf("%s; the layers have %d more of that kind", message, f.More)
	return append(problems, Problem{Code: finding.BadLayer, Message: more})
}

func layerWarning(path, message string) Problem {
	return Problem{Code: finding.BadLayer, Path: path, Message: message, Uncertain: true, Next: badLayerWarningNext}
}

func othersOfKind(layers []Layer, kind scan.FaultKind) string {
	count := 0
	for _, layer := range layers {
		for _, f := range layer.Faults {
			if f.Kind == kind {
				count += 1 + f.More
			}
		}
	}
	if count == 1 {
		return ""
	}
	return fmt.Sprintf(" (and %d more of that kind)", count-1)
}

func tooManyLayers(count int) []Problem {
	const message = "the image has %d layers, and %s takes at most %d"
	switch {
	case count > maxOverlayLayers:
		return []Problem{{Code: finding.BadLayer, Message: fmt.Sprintf(message, count, "overlayfs", maxOverlayLayers)}}
	case count > maxDockerLayers:
		return []Problem{layerWarning("", fmt.Sprintf(message, count, "Docker", maxDockerLayers))}
	}
	return nil
}

func describeLayerFault(f scan.Fault) string {
	switch f.Kind {
	case scan.DanglingHardlink:
		return fmt.Sprintf("%s is a hard link to %s, which is no earlier file of that layer", f.Path, f.Detail)
	case scan.UnderFile:
		return fmt.Sprintf("%s is under %s, which is no folder in that layer", f.Path, f.Detail)
	case scan.UnderLowerFile:
		return fmt.Sprintf("the folder %s has no entry, and %s is no folder in a lower layer", f.Path, f.Detail)
	case scan.UnderLinkLoop:
		return fmt.Sprintf("%s is under %s, whose symbolic links form a loop", f.Path, f.Detail)
	case scan.EntryAndWhiteout:
		return f.Path + " is there already when its whiteout comes"
	case scan.LostFolder:
		return "a later entry takes away the folder " + f.Path
	case scan.TrailingBytes:
		return "bytes follow the gzip stream"
	case scan.RepeatedPath:
		return f.Path + " has more than one entry, which podman, CRI-O and Docker refuse"
	case scan.OddEntry:
		return fmt.Sprintf("%s %s, so podman and CRI-O cannot unpack it", f.Path, f.Detail)
	case scan.ForeignAttribute:
		return fmt.Sprintf("%s has the attribute %s, which is in none of Linux's namespaces and which Docker refuses",
			f.Path, f.Detail)
	case scan.HighOwner:
		return fmt.Sprintf("%s belongs to %s, which rootless podman, rootless Docker and other user namespaces "+
			"of 65,536 IDs cannot map", f.Path, f.Detail)
	}
	return f.Path + " " + f.Detail
}
