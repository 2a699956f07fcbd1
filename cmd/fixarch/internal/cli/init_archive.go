package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/schema"
	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/signing"
)

// initFromArchive writes a new images.yaml, its lock and its key: all of them, or none.
func (a *app) initFromArchive(ctx context.Context, f initFlags, request scaffold.Request) error {
	lockName := lockFile(f.config, "")
	for _, name := range []string{f.config, lockName} {
		if _, err := os.Lstat(name); err == nil {
			return usage("%s exists already: follow an update with --add, or name another file with --config", name)
		}
	}
	archive, err := a.readArchive(ctx, f, nil)
	if archive == nil {
		return err
	}
	if err := chooseSigner(ctx, f, archive); err != nil {
		return err
	}
	result, err := scaffold.FromArchive(request, archive.Mirror)
	if err != nil {
		return usage("--from-archive %s: %w", f.archive, err)
	}
	files, err := signerFile(filepath.Dir(f.config), archive.Signing)
	if err != nil {
		return err
	}
	for name, entry := range archive.Lock.Names {
		archive.Lock.Names[name] = entry.Dated(lock.Entry{}, time.Now())
	}
	files = append([]newFile{{f.config, result.Content, 0o644}, {lockName, archive.Lock.Bytes(), 0o644}}, files...)
	if err := createAll(files); err != nil {
		return usage("%w", err)
	}
	// Only editors read the schema, and one that is there will do.
	_ = safefile.Create(filepath.Join(filepath.Dir(f.config), scaffold.SchemaFile), schema.JSON(), 0o644)
	result.Notes = append(result.Notes, f.caNotes()...)
	return a.announce(result, fmt.Sprintf("Wrote %s. Images: %d.\n%s\n%s",
		strings.Join(namesOf(files), ", "), result.Added, signerNote(f, archive.Signing), nextInside(f)))
}

// readArchive gives no archive if it is faulty, and has then said so. own are the file's keys, or nil.
func (a *app) readArchive(ctx context.Context, f initFlags, own *config.Signing) (*pipeline.Archive, error) {
	options := pipeline.Options{Stdin: a.stdin, Keyring: &keyring{app: a}}
	how := pipeline.ImportOptions{From: f.archive, ArchiveKey: f.archiveKey}
	archive, err := pipeline.ReadArchive(ctx, own, options, how)
	if err != nil {
		return nil, err
	}
	if len(archive.Faults) == 0 {
		return archive, nil
	}
	const maxShown = 5
	a.reportAll(text.FirstFew(archive.Faults, maxShown))
	advice := "Export it again"
	switch signer := archive.Signing.Signer(); {
	case archive.Signing == nil:
		advice = "It says that it is unsigned"
	case signer != "" && own != nil:
		advice = fmt.Sprintf("It says that it is signed by %s. If that is the new one outside, "+
			"bring it across and name it under signing in %s", signer, f.config)
	case signer != "" && f.archiveKey != "":
		advice = "It says that it is signed by " + signer
	}
	a.report("nothing is written, because the archive does not pass its check. %s.", advice)
	a.code = exitFaulty
	return nil, nil
}

// chooseSigner puts the key that was demanded, and that has signed the archive, in place of the one that it brings.
func chooseSigner(ctx context.Context, f initFlags, archive *pipeline.Archive) error {
	switch {
	case archive.Signing == nil && f.archiveKey != "":
		return usage("%s has that key's signatures, and says that its mirror is unsigned: "+
			"export it again with an images.yaml that has `signing`", f.archive)
	case archive.Signing == nil:
		return nil
	case f.archiveKey != "":
		key, err := signing.PublicKey(ctx, f.archiveKey)
		archive.Signing.PublicKey = string(key)
		return err
	case archive.Signing.Signer() == "":
		return usage("%s is signed, and lacks the public key, which the export did not have: "+
			"name it with --archive-key", f.archive)
	}
	return nil
}

// signerFile is the key or the trusted root, unless the folder has that one already.
func signerFile(folder string, s *facts.Signing) ([]newFile, error) {
	if s == nil {
		return nil, nil
	}
	name, content := filepath.Join(folder, scaffold.PublicKeyFile), s.PublicKey
	if s.PublicKey == "" {
		name, content = filepath.Join(folder, scaffold.TrustedRootFile), s.TrustedRoot
	}
	existing, err := os.ReadFile(name)
	switch key := facts.Fingerprint(content); {
	case err != nil:
		return []newFile{{name, []byte(content), 0o644}}, nil
	case string(existing) == content, key != "" && key == facts.Fingerprint(string(existing)):
		return nil, nil
	}
	return nil, usage("%s exists already, and the archive is signed by %s: "+
		"move that file away, or name a file in another folder with --config", name, s.Signer())
}

func signerNote(f initFlags, s *facts.Signing) string {
	switch {
	case s == nil:
		return "The archive is unsigned, so nothing shows who made it."
	case f.archiveKey != "":
		return "The archive is signed by " + s.Signer() + ", as --archive-key demands."
	}
	return "The archive is signed by " + s.Signer() + ".\n" +
		"That came with the archive, so compare it with what the export printed."
}

func nextInside(f initFlags) string {
	return fmt.Sprintf("Next: give the archive to fixarch serve or to fixarch import%s, and run fixarch verify%[1]s",
		f.configFlag())
}

// followArchive is init --add --from-archive.
func (a *app) followArchive(ctx context.Context, f initFlags, request scaffold.Request) error {
	existing, err := a.readExisting(f)
	if err != nil {
		return err
	}
	cfg, err := config.Read(bytes.NewReader(existing), f.config, os.LookupEnv)
	if err != nil {
		return err
	}
	if !cfg.Imported {
		return usage("%s lacks `imported: true`, so it was not written from an archive: "+
			"bring its new version across, or leave --add out and name a new file with --config", f.config)
	}
	own := cfg.Signing
	if own != nil && (own.Key != "" || own.Keyless) && f.archiveKey != "" { // the site signs with a key of its own
		own = nil
	}
	archive, err := a.readArchive(ctx, f, own)
	if archive == nil {
		return err
	}
	update := scaffold.Update{Mirror: archive.Mirror, DropMissing: f.dropMissing}
	result, err := scaffold.Follow(existing, cfg, request, update, os.LookupEnv)
	if err != nil {
		return usage("--from-archive %s: %w", f.archive, err)
	}
	// A name that only the file has is missed by verify. One that only the lock has would be pruned.
	if !bytes.Equal(result.Content, existing) {
		if err := safefile.WriteBytes(f.config, result.Content); err != nil {
			return usage("%w", err)
		}
	}
	moved, err := followLock(lockFile(f.config, ""), cfg, archive.Lock)
	if err != nil {
		return usage("%w", err)
	}
	done := fmt.Sprintf("Images added to %s: %d. Names with a new digest in its lock: %d.\n",
		f.config, result.Added, moved)
	if cfg.Signing != nil && archive.Signing.Signer() != "" {
		done += "The archive has the signatures that " + cmp.Or(f.archiveKey, f.config) + " demands.\n"
	}
	return a.announce(result, done+nextInside(f))
}

func followLock(name string, cfg *config.Config, update *lock.File) (moved int, err error) {
	old, err := lock.Load(name)
	if err != nil {
		return 0, err
	}
	history := map[string]int{}
	targets, _ := cfg.Targets(nil) // the file has loaded
	for _, target := range targets {
		for _, name := range target.Names {
			history[name] = cfg.HistoryOf(target.Image)
		}
	}
	entries := map[string]lock.Entry{}
	for name, entry := range update.Names {
		entries[name] = entry.Ahead(old.Names[name], history[name]).Dated(old.Names[name], time.Now())
		if entries[name].Digest != old.Names[name].Digest {
			moved++
		}
	}
	_, err = lock.Update(name, old, entries, false)
	return moved, err
}

// caNotes tell of a CA that is not there yet, as when `serve` is about to make it.
func (f initFlags) caNotes() []string {
	if _, err := os.Stat(f.ca); f.ca != "" && errors.Is(err, fs.ErrNotExist) {
		return []string{f.ca + " does not exist yet, and commands on the file need it"}
	}
	return nil
}
