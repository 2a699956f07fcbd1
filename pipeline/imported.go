package pipeline

import (
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// refuseImported stops a command that reads upstream, on a mirror that only archives fill.
func refuseImported(cfg *config.Config) error {
	if !cfg.Imported {
		return nil
	}
	return run.Usage("%s says that archives fill this mirror: publish outside, "+
		"and give the new archive to `fixarch import` or `fixarch serve`", cfg.File)
}

// adviseInside replaces the next steps that need upstream or the private key, where the config has neither.
func adviseInside(cfg *config.Config, command string, findings []finding.Finding) {
	ofMirror := []finding.Code{finding.MissingTag, finding.MovedTag, finding.MissingSignature, finding.MissingContent}
	for i, f := range findings {
		next := &findings[i].Next
		switch {
		case cfg.Imported && f.Code == finding.LayerOutside:
			*next = "Set `foreign-layers: copy` outside, and bring a new archive."
		case command == "import", !f.Counts():
		case !cfg.Imported:
			if f.Code == finding.MissingSignature && !run.CanSign(cfg.Signing) {
				*next = "Run `fixarch publish --recheck` where the private key is. If this mirror was imported, " +
					"its signatures carry the first mirror's names: give that mirror as `signing.signed-as`."
			}
		case command == "export" && f.Code == finding.MissingPlatform:
			*next = "Choose the images that these nodes need with --only, or add the platform outside."
		case command == "audit" && f.Code == finding.MissingTag:
			*next = "Add it outside, and follow the new archive with `fixarch init --add --from-archive FILE`."
		case slices.Contains(ofMirror, f.Code):
			*next = fmt.Sprintf("Load the archive that has it with `fixarch import FILE --config %s`, or give that to "+
				"`fixarch serve`. If the mirror has a newer one, run `fixarch init --add --from-archive FILE`.",
				cfg.File)
		case f.Code != finding.RunAsNonRoot:
			*next = "Repair it outside and bring a new archive, or accept it with `allow`."
			findings[i].Patch = ""
		}
	}
}
