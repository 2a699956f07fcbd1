package cli

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold/syncfile"
	"github.com/fixarch/fixarch/pipeline/config"
)

// translateSync is init --from-sync.
func (a *app) translateSync(f initFlags, request scaffold.Request) error {
	data, err := a.readFile(f.sync, "--from-sync")
	if err != nil {
		return err
	}
	translation, err := syncfile.Read(data, syncfile.Options{
		Mirror: request.Mirror, KeepHost: f.keepHost, LookupEnv: os.LookupEnv, ListFolder: listFolder,
	})
	if translation != nil {
		a.reportRemarks(f.sync, translation.Notes)
	}
	if err != nil {
		return usage("--from-sync %s: %w", f.sync, err)
	}
	result, err := scaffold.FromSync(request, translation)
	if bad, ok := errors.AsType[*config.Error](err); ok {
		return usage("--from-sync %s: its entries do not make a valid images.yaml: %s", f.sync, bad.Problems[0].Message)
	}
	if err := a.writeConfig(f, result); err != nil {
		return err
	}
	for name, content := range translation.Certificates {
		name = filepath.Join(filepath.Dir(f.config), name)
		if existing, _ := os.ReadFile(name); string(existing) == content {
			continue
		}
		if err := createFile(name, []byte(content), 0o644); err != nil {
			return usage("%s names a certificate that could not be written: %w", f.config, err)
		}
		a.report("wrote the certificate %s", name)
	}
	return nil
}

func listFolder(path string) (names []string, err error) {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
