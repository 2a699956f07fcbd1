package scaffold

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Update is a later archive for the file of a mirror that archives fill.
type Update struct {
	facts.Mirror
	// DropMissing takes the names that the archive lacks out of the file.
	DropMissing bool
}

// Follow makes a file say what an update does. An entry that is right already keeps its text, as does all outside
// `images`. existing is the text of cfg.
func Follow(
	existing []byte, cfg *config.Config, r Request, u Update, lookupEnv func(string) (string, bool),
) (Result, error) {
	if err := cmp.Or(checkAgrees(r, cfg), u.checkAgrees(cfg)); err != nil {
		return Result{}, err
	}
	targets, err := cfg.Targets(nil)
	if err != nil {
		return Result{}, err
	}
	e := &entries{Request: Request{File: r.File, Mirror: cfg.Mirror, Flatten: cfg.Flatten, KeepHost: cfg.KeepHost}}
	change := u.compare(cfg, targets)
	for _, image := range change.written {
		if err := e.addArchived(image); err != nil {
			return Result{}, err
		}
	}
	result := Result{Content: existing, Added: change.added, Notes: u.notes(cfg, change.missing)}
	if e.added+len(change.removed) == 0 {
		return result, nil
	}
	content := text.Decode(existing)
	if e.added > 0 {
		content = e.insertLines(content, cfg)
	}
	content = removeEntries(content, change.removed)
	followed, err := config.Read(bytes.NewReader(content), r.File, lookupEnv)
	if err != nil || len(followed.Images) != len(cfg.Images)+e.added-len(change.removed) {
		return Result{}, fmt.Errorf("%s is left as it is, because its images could not be changed: "+
			"write each on lines of its own after a dash, or write a new file in another folder", r.File)
	}
	result.Content = text.EncodeLike(existing, content)
	return result, nil
}

func (u Update) checkAgrees(cfg *config.Config) error {
	nested := func(image facts.Image) bool {
		return slices.ContainsFunc(image.Names, func(name string) bool { return path.Base(name) != name })
	}
	if cfg.Flatten && slices.ContainsFunc(u.Images, nested) {
		return fmt.Errorf("it has nested names, and %s has `flatten`: remove that", cfg.File)
	}
	if u.Signing == nil || cfg.Signing == nil || cfg.Signing.Key != "" || cfg.Signing.Keyless {
		return nil
	}
	if place := cfg.Signing.Places(cfg.Mirror)[0]; !slices.Contains(u.Signing.SignedAs, place) {
		return fmt.Errorf("its signatures carry the names of %s, and %s expects those of %s: "+
			"if the mirror outside has moved, change signing.signed-as", u.Signing.SignedAs[0], cfg.File, place)
	}
	return nil
}

func (u Update) notes(cfg *config.Config, missing []string) (notes []string) {
	const maxShown = 20
	names := text.SomeOf(missing, maxShown)
	switch {
	case len(missing) == 0:
	case u.DropMissing:
		notes = append(notes, "these names are taken out, so `fixarch prune` deletes them: "+names)
	default:
		notes = append(notes, "the archive lacks these names, which stay until you add --drop-missing: "+names)
	}
	if u.Signing != nil && cfg.Signing == nil {
		notes = append(notes, fmt.Sprintf("the archive is signed, and %s checks no signature: "+
			"to check them, write a new file in another folder", cfg.File))
	}
	return notes
}

// change is how a file's images differ from an update's.
type change struct {
	// removed has the first line of each entry that goes.
	removed []int
	// written has the update's images that the file lacks, which added counts, and what stays of the entries that go.
	written []facts.Image
	added   int
	// missing are the file's names that the update lacks.
	missing []string
}

func (u Update) compare(cfg *config.Config, targets []config.Target) (c change) {
	arriving := map[string]*facts.Image{}
	for i, image := range u.Images {
		for _, name := range image.Names {
			arriving[name] = &u.Images[i]
		}
	}
	lacks := func(name string) bool { return arriving[name] == nil }
	kept := map[string]bool{}
	for _, entry := range filter.GroupBy(targets, func(t config.Target) *config.Image { return t.Image }) {
		outdated := slices.ContainsFunc(entry, func(t config.Target) bool {
			return slices.ContainsFunc(t.Names, func(name string) bool {
				return lacks(name) && u.DropMissing || !lacks(name) && !says(t, *arriving[name])
			})
		})
		if outdated {
			c.removed = append(c.removed, entry[0].Image.Line)
		}
		for _, t := range entry {
			missing := filter.Where(t.Names, lacks)
			c.missing = append(c.missing, missing...)
			if outdated && len(missing) > 0 && !u.DropMissing {
				c.written = append(c.written, facts.ImageOf(t.Image, t.Source, missing))
			}
			for _, name := range t.Names {
				kept[name] = !outdated
			}
		}
	}
	selected := listedIn(cfg, nil)
	for _, image := range u.Images {
		image.Names = filter.Without(image.Names, func(name string) bool { return kept[name] })
		if source, _ := config.ParseReference(image.Source); len(image.Names) > 0 && !selected(source) {
			c.written = append(c.written, image)
			c.added++
		}
	}
	return c
}

// says reports whether a target has an image's source and settings. It may accept more findings.
func says(t config.Target, image facts.Image) bool {
	own := facts.ImageOf(t.Image, t.Source, nil)
	source, _ := config.ParseReference(image.Source)
	// The file has made a path on disk absolute.
	sameSource := own.Source == image.Source ||
		source.Host == "" && t.Source.Host == "" && path.Base(own.Source) == path.Base(image.Source)
	unaccepted := func(a facts.Allowance) bool {
		return !slices.ContainsFunc(own.Allow, func(b facts.Allowance) bool {
			return a.Code == b.Code && a.Path == b.Path
		})
	}
	return sameSource && own.Copy == image.Copy && own.Recipe == image.Recipe &&
		!slices.ContainsFunc(image.Allow, unaccepted)
}

// removeEntries takes out the items of a list with dashes that start on some lines, which are in order.
func removeEntries(content []byte, starts []int) []byte {
	lines := strings.SplitAfter(string(content), "\n")
	for _, start := range slices.Backward(starts) {
		if start > len(lines) || !itemStart.MatchString(lines[start-1]) {
			return nil
		}
		margin := itemStart.FindStringSubmatch(lines[start-1])[1]
		end := start
		for i := start; i < len(lines); i++ {
			key := keyStart.FindStringSubmatch(lines[i])
			if key != nil && len(key[1]) <= len(margin) {
				break
			}
			if key != nil {
				end = i + 1
			}
		}
		lines = slices.Delete(lines, start-1, end)
	}
	return []byte(strings.Join(lines, ""))
}
