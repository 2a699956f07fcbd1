package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// fetch gets a file's new content from an image, a URL or the disk.
func (p Patcher) fetch(ctx context.Context, f config.PatchFile) (c content, err error) {
	switch {
	case f.Image != "":
		return p.fromImage(ctx, f)
	case f.URL != "" && len(f.SHA256) == 0:
		return c, fault.Refuse("`sha256` has no checksum for %s: add one", p.Platform)
	case f.URL != "":
		c.record = lock.PatchFile{Kind: "url", Source: redact.URL(f.URL)}
		c.saved, err = p.download(ctx, f.URL)
	default:
		c.record = lock.PatchFile{Kind: "file", Source: p.Paths.Path(f.File)}
		c.saved, err = p.copyFile(ctx, f.File)
	}
	if err != nil {
		return c, fmt.Errorf("reading %s: %w", c.record.Source, err)
	}
	// This is no refusal, for which an optional platform would be left out: somebody must look into it.
	if len(f.SHA256) > 0 && f.SHA256[0].Hex != c.digest.Encoded() {
		return c, fmt.Errorf("%s has the checksum %s, but images.yaml says %s: it is damaged or was replaced",
			c.record.Source, c.digest.Encoded(), f.SHA256[0].Hex)
	}
	c.record.SourceDigest = c.digest
	c.record.SourcePath = f.Path
	if f.Path == "" {
		return c, nil
	}
	if c.saved, err = extract(ctx, p.Dir, c.name, f.Path); err != nil {
		return c, fmt.Errorf("%s: %w", c.record.Source, err)
	}
	return c, nil
}

func (p Patcher) fromImage(ctx context.Context, f config.PatchFile) (content, error) {
	root, err := p.load(ctx, f.Image, p.pins()[f.Image])
	if err != nil {
		return content{}, err
	}
	n, err := p.pick(ctx, root, f.Image)
	if err != nil {
		return content{}, err
	}
	v, err := p.view(ctx, n)
	if err != nil {
		return content{}, err
	}
	name := absolute(cmp.Or(f.Path, f.Target))
	var file scan.Entry
	err = v.look(ctx, func(files *scan.FileSystem) error {
		var exists bool
		if file, exists = files.Stat(name); !exists || file.Kind != scan.Regular {
			return fault.Refuse("%s has no file %s: name the file with `path`", f.Image, name)
		}
		return nil
	})
	if err != nil {
		return content{}, err
	}
	found, err := v.open(ctx, file)
	record := lock.PatchFile{Kind: "image", Source: f.Image, SourceDigest: root.Digest, SourcePath: name}
	return content{saved: found.saved, record: record}, err
}

// copyFile saves a local file, so that the bytes which are checked are the ones which are used.
func (p Patcher) copyFile(ctx context.Context, name string) (saved, error) {
	file, err := os.Open(name)
	if err != nil {
		return saved{}, err
	}
	defer file.Close()
	return save(ctx, p.Dir, file)
}

func (p Patcher) download(ctx context.Context, address string) (saved, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return saved{}, errors.New("it is not a URL")
	}
	// Else Go would unpack an archive that a server marks as gzip-encoded, and its checksum would differ.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := p.Network.Downloads().Do(request)
	if err != nil {
		return saved{}, redact.Request(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return saved{}, fmt.Errorf("%s; check `url` in the patch", response.Status)
	}
	return save(ctx, p.Dir, response.Body)
}
