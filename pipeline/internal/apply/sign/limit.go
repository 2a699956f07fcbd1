package sign

import (
	"slices"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

// withinLimit cuts what a .sig or .att manifest lacks to the room that it has. One layer too many would make cosign
// reject all the others. It refuses the image if a layer of its own is cut.
func (s *subjectWork) withinLimit(suffix string, present int, missing []signedLayer) ([]signedLayer, error) {
	room, tag := attach.MaxLayers-present, digesttag.Of(s.subject.Digest, suffix)
	switch {
	case room < 0:
		return nil, fault.Refuse("the tag %s of %s has %d signatures with upstream's, and cosign rejects them all "+
			"past %d: delete that tag and publish fewer tags of this digest, or set `attachments: false`",
			tag, s.to.Name(), present, attach.MaxLayers)
	case len(missing) <= room:
		return missing, nil
	case slices.ContainsFunc(missing[room:], func(layer signedLayer) bool { return !layer.forAnother }):
		return nil, fault.Refuse("%s@%s would have more than %d signatures, and cosign would then reject them all: "+
			"give some of the tags that share this digest another repository with `names`, "+
			"or set `signing.formats: [bundle]`", s.to.Name(), s.subject.Digest, attach.MaxLayers)
	}
	return missing[:room], nil
}
