package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// NoteLostPins adds a note to each image in a report whose pinned digest a repair leaves off the mirror.
func NoteLostPins(cfg *config.Config, report *pipeline.Report) {
	if report.Command == "audit" || cfg.Imported { // there, the file does not say what the archives brought
		return
	}
	targets, _ := cfg.Targets(nil) // a config whose names clash has no report
	for _, target := range targets {
		entry := target.Image
		pin := target.Source.Digest
		if pin == "" || entry.Verbatim() || cfg.KeepsOriginals(entry) || keepsPin(cfg, entry) {
			continue
		}
		for _, image := range report.Images {
			// A plan has no digest before a rebuild, and verify calls a repaired image healthy.
			replaced := image.Status == pipeline.Mended ||
				image.Status == pipeline.Healthy && image.Digest != "" && image.Digest != pin
			// verify and export call an image by its name on the mirror.
			named := strings.HasSuffix(image.Source, pin.String()) || strings.HasSuffix(image.Source, target.Names[0])
			if replaced && named && image.Line == entry.Line {
				image.Notes = append(image.Notes, fmt.Sprintf("The pinned digest %s is not on the mirror, because "+
					"the repair changes it. Point the workloads that pin it at the new digest with "+
					"`fixarch rewrite`, or keep the old one too with `originals: true`.", pin))
			}
		}
	}
}

// keepsPin reports whether an entry's pinned digest is on the mirror whether or not it is repaired.
func keepsPin(cfg *config.Config, entry *config.Image) bool {
	source := entry.Source
	repositories := cfg.Repositories(entry)
	isOwn := func(repository string) bool { return slices.Contains(repositories, repository) }
	if name, inside := cfg.Mirror.NameOf(source); inside && isOwn(name) {
		return true // a repair in place keeps the original
	}
	return slices.ContainsFunc(cfg.Images, func(other config.Image) bool {
		copiesPin := other.Verbatim() && other.Source.Digest == source.Digest
		return copiesPin && slices.ContainsFunc(cfg.Repositories(&other), isOwn)
	})
}
