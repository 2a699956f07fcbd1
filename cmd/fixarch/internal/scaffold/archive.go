package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
)

// These hold what checks an archive's signatures, beside the file.
const (
	PublicKeyFile   = "cosign.pub"
	TrustedRootFile = "trusted_root.json"
)

// FromArchive makes the file of a mirror that archives fill. Every text of the archive's is quoted.
func FromArchive(r Request, m facts.Mirror) (Result, error) {
	r.Flatten, r.KeepHost = m.Flatten, m.KeepHost
	e := &entries{Request: r}
	for _, image := range m.Images {
		if err := e.addArchived(image); err != nil {
			return Result{}, err
		}
	}
	if e.added == 0 {
		return Result{}, errors.New("the archive holds no image")
	}
	header := `# yaml-language-server: $schema=` + SchemaFile + `
# Written from an archive. "fixarch init --add --from-archive FILE" follows an update.
version: 1

# The registry that nodes pull from.
mirror: ` + r.mirrorValue() + `

# Archives fill it, through "fixarch import" or "fixarch serve". No source is contacted.
imported: true
`
	sections := []string{header, r.naming(), r.checkingSection(m.Signing), r.accessSection()}
	result, err := e.result(append(sections, "images:\n"+e.indented("  ")))
	return result, ofArchive(err)
}

// ofArchive words a mistake in a file that has not been written.
func ofArchive(err error) error {
	if bad, ok := errors.AsType[*config.Error](err); ok {
		return fmt.Errorf("its facts do not make a valid images.yaml: %s", bad.Problems[0].Message)
	}
	return err
}

// signedAs is "" if the signatures carry the mirror's own names too.
func (r Request) signedAs(s *facts.Signing) string {
	if r.mirrorAsTyped == "" && slices.Contains(s.SignedAs, r.Mirror.String()) {
		return ""
	}
	// Beside another place, "source" lacks the names that stand in for it.
	return s.SignedAs[max(0, slices.IndexFunc(s.SignedAs, func(place string) bool { return place != "source" }))]
}

func (r Request) checkingSection(s *facts.Signing) string {
	if s == nil {
		return ""
	}
	lines := []string{"public-key: " + PublicKeyFile}
	if s.PublicKey == "" {
		lines = []string{
			"identity: " + archived(s.Identity), "issuer: " + archived(s.Issuer), "trusted-root: " + TrustedRootFile,
		}
	}
	if !slices.Equal(s.Formats, []string{"sig"}) {
		lines = append(lines, "formats: "+list(s.Formats, archived))
	}
	if place := r.signedAs(s); place != "" {
		lines = append(lines,
			"# The signatures carry the names that the images had outside.", "signed-as: "+archived(place))
	}
	return "signing:\n  " + strings.Join(lines, "\n  ") + "\n"
}

// archived spells an archive's text on one line, and with nothing in it that a terminal or an editor acts on.
func archived(value string) string { return scalar(text.OneLine(value)) }

func (e *entries) addArchived(image facts.Image) error {
	source, err := config.ParseReference(image.Source)
	if err != nil || text.OneLine(image.Source) != image.Source {
		return fmt.Errorf("its facts hold the invalid source %q", image.Source)
	}
	var lines []string
	if !e.hasUsualNames(source, image) {
		lines = append(lines, "names: "+list(image.Names, archived))
	}
	if image.Copy {
		lines = append(lines, "strategy: copy")
	}
	if image.Recipe != "" {
		lines = append(lines, "recipe: "+archived(image.Recipe))
	}
	if len(image.Allow) > 0 {
		lines = slices.Concat(lines, []string{"allow:"}, filter.Map(image.Allow, allowanceLine))
	}
	e.write(source, lines)
	return nil
}

func allowanceLine(a facts.Allowance) string {
	path := ""
	if a.Path != "" {
		path = "path: " + quoted(text.OneLine(a.Path)) + ", "
	}
	reason := cmp.Or(text.Flat(a.Reason), "accepted outside")
	return fmt.Sprintf("  - {code: %s, %sreason: %s}", archived(a.Code), path, quoted(reason))
}

func (e *entries) hasUsualNames(source config.Reference, image facts.Image) bool {
	if source.Host == "" || source.Host == e.Mirror.Host {
		return false
	}
	alone := config.Config{Mirror: e.Mirror, Flatten: e.Flatten, KeepHost: e.KeepHost}
	alone.Images = []config.Image{{Source: source, Recipe: &config.Recipe{Name: image.Recipe}}}
	targets, err := alone.Targets(nil)
	return err == nil && len(targets) == 1 && slices.Equal(targets[0].Names, image.Names)
}
