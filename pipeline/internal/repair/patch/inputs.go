package patch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/platforms"
)

// format changes whenever the same inputs would give other files, or another config.
const format = 1

// wrongFile has the errors that are the fault of a `file` setting. Any other is the machine's.
var wrongFile = []error{fs.ErrNotExist, fs.ErrPermission, syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP}

// Inputs is a hash of all that a patched image depends on, apart from the images that are named by tag.
// It reads the patch's local files, and contacts nobody. from is the image to patch.
func Inputs(
	ctx context.Context, settings *config.Patch, paths portable.Paths,
	platform platforms.Platform, from digest.Digest, env map[string]string,
) (digest.Digest, error) {
	text := fmt.Sprintf("%d %s %s %q %q", format, platform.Normal(), from, paths.Patch(settings), env)
	for _, f := range settings.Files {
		if f.File == "" {
			continue
		}
		// Opening a pipe waits for a writer, past any signal.
		if info, err := os.Stat(f.File); err == nil && info.Mode().Type() == fs.ModeNamedPipe {
			return "", fault.Refuse("%s: %s is a pipe, which cannot be read twice: name a file", f.Target, f.File)
		}
		content, err := hashFile(ctx, f.File)
		if slices.ContainsFunc(wrongFile, func(reason error) bool { return errors.Is(err, reason) }) {
			return "", fault.Refuse("%s: %w; check `file` in the patch", f.Target, err)
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", f.Target, err)
		}
		text += " " + content.String()
	}
	return digest.FromString(text), nil
}

func hashFile(ctx context.Context, name string) (digest.Digest, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return hash(ctx, file)
}
