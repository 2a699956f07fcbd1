package patch

import (
	"fmt"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/platforms"
)

// format changes whenever the same inputs would be patched differently.
const format = 1

// Inputs covers all that a patched image depends on, apart from the images that are named by tag.
// It reads the patch's local files, and contacts nobody. from is the image to patch.
func Inputs(
	settings *config.Patch,
	paths portable.Paths,
	platform platforms.Platform,
	from digest.Digest,
	env map[string]string,
) (digest.Digest, error) {
	text := fmt.Sprintf("%d %s %s %q %q", format, platform.Normal(), from, paths.Patch(settings), env)
	for _, f := range settings.Files {
		if f.File == "" {
			continue
		}
		content, err := hashFile(f.File)
		if err != nil {
			return "", fault.Refuse("%s: %w; check `file` in the patch", f.Target, err)
		}
		text += " " + content.String()
	}
	return digest.FromString(text), nil
}

func hashFile(name string) (digest.Digest, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return digest.FromReader(file)
}
