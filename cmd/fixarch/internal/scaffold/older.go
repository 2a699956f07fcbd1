package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
)

var (
	// carriedKeys say how an image is repaired and checked, which is likely to hold for its next tag.
	carriedKeys = []string{
		"platforms", "platform-tags", "patch", "recipe", "env", "run", "verify", "overwrite", "history",
	}
	// decidedKeys accept a fault or claim a name, which their user decides for each tag.
	decidedKeys = []string{"names", "strategy", "allow"}

	versionNumber = regexp.MustCompile(`v?\d+(\.\d+)*`)
)

// olderEntry is an entry of an existing file, as it was typed.
type olderEntry struct {
	image *config.Image
	node  *document.Node
}

// olderEntries has the last entries of one repository: the last with each key, and the last for each form of tag.
type olderEntries struct {
	withKey, ofForm map[string]*olderEntry
}

// anyForm is the form of the tags that a selector chooses.
const anyForm = "*"

// formOf is a tag without its numbers, so that 1.4-alpine is like 2.0.1-alpine, and unlike 1.4.
func formOf(tag string) string { return versionNumber.ReplaceAllString(tag, "0") }

func repositoryOf(ref config.Reference) config.Reference {
	ref.Tag, ref.Digest = "", ""
	return ref
}

func tagsOf(image *config.Image) []string {
	if image.Source.Tag != "" {
		return []string{image.Source.Tag}
	}
	return image.Tags.List
}

// olderIn sorts a file's entries by repository. cfg was read from that very file.
func olderIn(content []byte, cfg *config.Config) (map[config.Reference]olderEntries, error) {
	file := document.New(content)
	file.KeepValues = true
	root, err := file.Single(file.MaxValues())
	if err != nil {
		return nil, err
	}
	all := map[config.Reference]olderEntries{}
	for i, node := range root.Get("images").List() {
		entry := &olderEntry{&cfg.Images[i], node}
		forms := filter.Map(tagsOf(entry.image), formOf)
		if entry.image.Tags.IsSelector() {
			forms = []string{anyForm}
		}
		if len(forms) == 0 {
			continue
		}
		repository := repositoryOf(entry.image.Source)
		if _, known := all[repository]; !known {
			all[repository] = olderEntries{map[string]*olderEntry{}, map[string]*olderEntry{}}
		}
		for _, form := range forms {
			all[repository].ofForm[form] = entry
		}
		for _, pair := range node.Pairs {
			if pair.Value.Kind != document.Null {
				all[repository].withKey[pair.Key.Value] = entry
			}
		}
	}
	return all, nil
}

// model is the entry that a new tag follows, or nil.
func (o olderEntries) model(tag string) *olderEntry {
	return cmp.Or(o.ofForm[formOf(tag)], o.ofForm[anyForm])
}

// follow adds the settings of an older tag to those of a new one, in place of what init would write. Every setting of
// an older tag that the new one does not get has a note.
func (e *entries) follow(source config.Reference, own settings) {
	older := e.older[repositoryOf(source)]
	var carried []string
	for _, key := range slices.Concat(carriedKeys, decidedKeys) {
		from := older.withKey[key]
		if from == nil || key == "platforms" && e.hasPlatforms() || key == "names" && own[key] != nil {
			continue
		}
		switch lines := spellSetting(key, from.node.Get(key)); {
		case own.has(key, lines):
		case from == older.model(source.Tag) && from.mayGive(key, source):
			own[key] = lines
			carried = append(carried, "`"+key+"`")
		default:
			e.notes = append(e.notes, fmt.Sprintf("%s does not get the `%s` of %s, which may not fit it: "+
				"copy that if it does", source, key, from))
		}
	}
	if len(carried) > 0 {
		e.notes = append(e.notes, fmt.Sprintf("%s gets the settings of %s (%s): check them with `fixarch plan`",
			source, older.model(source.Tag), strings.Join(carried, ", ")))
	}
}

func (o *olderEntry) String() string {
	return fmt.Sprintf("%s on line %d", o.image.Source, o.image.Line)
}

// mayGive reports whether a setting is free of all that belongs to the entry's own version.
func (o *olderEntry) mayGive(key string, to config.Reference) bool {
	value := o.node.Get(key)
	switch {
	case !slices.Contains(carriedKeys, key), key == "recipe" && value.Get("source") != nil:
		return false
	case key == "platform-tags" && to.Digest != "":
		return false
	}
	versions := filter.Map(tagsOf(o.image), numberIn)
	return !hasText(key, value, func(name, text string) bool {
		mustFollowTag := key == "platform-tags" && name != "" ||
			slices.Contains([]string{"file", "url", "context"}, name) || name == "source" && strings.Contains(text, "#")
		followsTag := strings.Contains(text, "{tag}") || strings.Contains(text, "{version}")
		return mustFollowTag && !followsTag || strings.Contains(text, "sha256") || namesVersion(text, versions)
	})
}

// hasText reports whether any key or scalar in a value matches. A scalar comes with the name of the key above it.
func hasText(name string, n *document.Node, matches func(name, text string) bool) bool {
	inPair := func(pair document.Pair) bool {
		return matches("", pair.Key.Value) || hasText(pair.Key.Value, pair.Value, matches)
	}
	inItem := func(item *document.Node) bool { return hasText(name, item, matches) }
	return n.Kind == document.Scalar && matches(name, n.Value) ||
		slices.ContainsFunc(n.Pairs, inPair) || slices.ContainsFunc(n.Items, inItem)
}

// numberIn gives the first number in a text, without its v.
func numberIn(text string) string { return strings.TrimPrefix(versionNumber.FindString(text), "v") }

// namesVersion reports whether a text has one of some version numbers.
func namesVersion(text string, versions []string) bool {
	isOne := func(number string) bool { return slices.Contains(versions, numberIn(number)) }
	return slices.ContainsFunc(versionNumber.FindAllString(text, -1), isOne)
}
