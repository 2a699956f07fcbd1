package report

import (
	"fmt"
	"strings"

	"github.com/fixarch/fixarch/pipeline"
)

// patchNotes say, in a sentence each, what the image's patches change and from where.
func patchNotes(image *pipeline.Image) (notes []string) {
	for _, p := range image.Platforms {
		if p.Patch == nil || !image.Changed || repairedEarlier(image) {
			continue
		}
		say := func(format string, args ...any) {
			notes = append(notes, p.Platform+": "+fmt.Sprintf(format, args...)+".")
		}
		if p.Patch.Sibling != "" {
			say("it is made from the image for %s", p.Patch.Sibling)
		}
		if base := p.Patch.Base; base != nil {
			say("its base is %s (%s), in place of %s for %s",
				base.To, shortDigest(base.ToDigest), base.From, base.FromPlatform)
		}
		for _, f := range p.Patch.Files {
			say("%s is %s", f.Path, origin(f))
		}
	}
	return notes
}

func origin(f pipeline.PatchedFile) string {
	switch {
	case f.Kind == "":
		return f.Change
	case f.Kind != "go":
		return fmt.Sprintf("%s, from %s (%s)",
			f.Change, strings.TrimPrefix(f.SourcePath+" in "+f.Source, " in "), shortDigest(f.SourceDigest))
	}
	text := "built from " + f.Source
	if f.Commit != "" {
		text += " at commit " + f.Commit
	}
	text += " with " + f.Toolchain
	if f.Proof != "" {
		text += "; the proof is " + f.Proof
	}
	return text
}
