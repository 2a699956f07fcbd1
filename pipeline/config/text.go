package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
)

var (
	variablePattern = regexp.MustCompile(`\$?\$\{[^}]*\}?`)
	variableParts   = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-([^${}]*))?\}$`)
)

// text gives a scalar as it was typed, with variables expanded.
func (d *decoder) text(n *document.Node, key string) (text string, ok bool) {
	switch {
	case n.Kind == document.Mapping && !n.IsBare():
		d.fail(n, "%s must be text: put quotes around a value that starts with {", key)
		return "", false
	case n.Kind == document.Mapping || n.Kind == document.Sequence:
		d.fail(n, "%s must be one value, not a list or a map: check the indentation, "+
			"and that no space follows a colon inside it", key)
		return "", false
	case strings.ContainsRune(n.Value, utf8.RuneError):
		d.fail(n, "%s holds a character that is not UTF-8: save the file as UTF-8", key)
		return "", false
	case strings.IndexAny(n.Value, "“”‘’") == 0 && n.IsBare():
		d.fail(n, "%s starts with a typographic quote: use \" or '", key)
		return "", false
	}
	before := len(d.problems)
	text = variablePattern.ReplaceAllStringFunc(n.Value, func(use string) string { return d.expand(n, use) })
	return text, len(d.problems) == before
}

func (d *decoder) expand(n *document.Node, use string) string {
	if strings.HasPrefix(use, "$$") {
		return use[1:]
	}
	parts := variableParts.FindStringSubmatch(use)
	if parts == nil {
		d.fail(n, "%q is not a variable: write ${NAME} or ${NAME:-default}, or $${ for the text ${", use)
		return ""
	}
	value, set := d.lookupEnv(parts[1])
	switch {
	case value == "" && parts[2] != "":
		return parts[3]
	case !set:
		d.fail(n, "the variable %s is not set: set it, or give a default as ${%[1]s:-value}", parts[1])
	}
	return value
}

// path makes a file's path absolute, starting at the config's folder.
func (d *decoder) path(name string) string {
	if rest, found := strings.CutPrefix(name, "~/"); found {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if name == "" || name == "-" || filepath.IsAbs(name) {
		return name
	}
	name = filepath.Join(d.dir, name)
	if absolute, err := filepath.Abs(name); err == nil {
		return absolute
	}
	return name
}

// pathOrURL is path for values that may also be a URL or a key's URI.
func (d *decoder) pathOrURL(name string) string {
	if strings.Contains(name, "://") || strings.HasPrefix(name, "git@") {
		return name
	}
	return d.path(name)
}

// oneOf fails unless the text is one of the choices.
func oneOf[T ~string](text T, choices []T) error {
	if slices.Contains(choices, text) {
		return nil
	}
	names := filter.Map(choices, func(choice T) string { return string(choice) })
	if len(names) > 6 {
		return fmt.Errorf("%q is not known: the nearest valid value is %q", text, nearest(string(text), names))
	}
	return fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
}

// nearest picks the choice that takes the fewest edits to reach.
func nearest(text string, choices []string) string {
	text = strings.ToLower(text[:min(len(text), 64)])
	return slices.MinFunc(choices, func(a, b string) int { return editDistance(text, a) - editDistance(text, b) })
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
