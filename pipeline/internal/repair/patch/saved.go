package patch

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/limits"
)

// saved is a file in the patch's folder. Its name is never one that an image or an archive chose.
type saved struct {
	name   string
	digest digest.Digest
}

func save(ctx context.Context, dir string, content io.Reader) (saved, error) {
	file, err := os.CreateTemp(dir, "file-")
	if err != nil {
		return saved{}, err
	}
	sum, err := hash(ctx, io.TeeReader(content, file))
	return saved{file.Name(), sum}, errors.Join(err, file.Close())
}

// replace is save for a member that an archive may hold many times. The last one counts, and only it takes up room.
func (s *saved) replace(ctx context.Context, dir string, content io.Reader) (err error) {
	if s.name != "" {
		_ = os.Remove(s.name)
	}
	*s, err = save(ctx, dir, content)
	return err
}

// hash reads one file of a patch to its end.
func hash(ctx context.Context, content io.Reader) (digest.Digest, error) {
	digester := digest.SHA256.Digester()
	size, err := io.Copy(digester.Hash(), io.LimitReader(compression.Cancellable(ctx, content), limits.PatchBytes+1))
	if err != nil {
		return "", err
	}
	return digester.Digest(), limits.Check("the size in bytes of a patch's file", size, limits.PatchBytes)
}
