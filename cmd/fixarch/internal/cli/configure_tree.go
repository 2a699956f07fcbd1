package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/clients"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/internal/text"
)

// tree is what configure --to does in a folder, which may be a node's own root.
type tree struct {
	folder  string
	replace bool

	created, changed []newFile
	said, warnings   []string
}

// writeTree looks at every file before it writes any.
func (a *app) writeTree(settings clients.Settings, folder string, replace bool) error {
	t := &tree{folder: folder, replace: replace}
	var problems []error
	for _, c := range settings.Copies {
		problems = append(problems, t.addCopy(c))
	}
	for _, f := range settings.Files {
		problems = append(problems, t.add(f, 0o644))
	}
	if err := errors.Join(problems...); err != nil {
		return usage("nothing is written:\n%w", err)
	}
	if err := createAll(t.created); err != nil {
		return usage("%w", err)
	}
	for _, f := range t.changed {
		if err := safefile.WriteBytes(f.name, f.content); err != nil {
			return usage("%w", err)
		}
	}
	for _, warning := range t.warnings {
		a.report("warning: %s", warning)
	}
	for _, line := range t.said {
		if _, err := fmt.Fprintln(a.stdout, text.Inert(line)); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) addCopy(c clients.Copy) error {
	content, err := os.ReadFile(c.From)
	if err == nil {
		content, err = c.Of(content)
	}
	if err != nil {
		return err
	}
	file := clients.File{Path: c.Path, Content: string(content)}
	if !c.Secret {
		return t.add(file, 0o644)
	}
	t.warnings = append(t.warnings, fmt.Sprintf("%s is the private key %s, so nodes may do all that it allows",
		t.nameOf(file), c.From))
	return t.add(file, 0o600)
}

func (t *tree) nameOf(f clients.File) string {
	return filepath.Join(t.folder, filepath.FromSlash(f.Path))
}

func (t *tree) add(f clients.File, mode os.FileMode) error {
	file := newFile{t.nameOf(f), []byte(f.Content), mode}
	existing, err := os.ReadFile(file.name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		t.created = append(t.created, file)
		t.said = append(t.said, "Wrote "+file.name)
	case err != nil:
		return err
	case bytes.Equal(existing, file.content):
		t.said = append(t.said, "Left "+file.name+" as it is")
	case f.Merge != nil:
		return t.merge(f, existing)
	case t.replace:
		t.changed = append(t.changed, file)
		t.said = append(t.said, "Replaced "+file.name)
	default:
		return fmt.Errorf("%s exists with other content: add --replace to write over it, or name an empty folder",
			file.name)
	}
	return nil
}

// merge keeps a copy of the file as it was, which nobody more may read than the file.
func (t *tree) merge(f clients.File, existing []byte) error {
	name := t.nameOf(f)
	merged, notes, err := f.Merge(existing)
	if err != nil {
		return fmt.Errorf("%s cannot take the mirror's settings, because %w", name, err)
	}
	for _, note := range notes {
		t.warnings = append(t.warnings, name+": "+note)
	}
	if bytes.Equal(merged, existing) {
		t.said = append(t.said, "Left "+name+" as it is")
		return nil
	}
	backup := unusedName(name + ".before-fixarch")
	t.created = append(t.created, newFile{backup, existing, 0o600})
	t.changed = append(t.changed, newFile{name: name, content: merged})
	t.said = append(t.said,
		fmt.Sprintf("Merged into %s, and kept the old file as %s. Restart its service.", name, backup))
	return nil
}

func unusedName(wanted string) string {
	name := wanted
	for n := 2; ; n++ {
		if _, err := os.Lstat(name); err != nil {
			return name
		}
		name = fmt.Sprint(wanted, ".", n)
	}
}
