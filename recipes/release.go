package recipes

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/redact"
)

// releaseArchive describes upstream's download for one version and architecture.
type releaseArchive struct {
	file, checksums    string
	programs, optional []string
}

// netBindService is cap_net_bind_service=+ep as the kernel stores it.
const netBindService = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// fetch downloads and checks the archive, and leaves its programs in the
// context as programs.tar.
func (r *releaseArchive) fetch(ctx context.Context, client *http.Client, b *Build) error {
	fill := strings.NewReplacer("{version}", b.version, "{arch}", b.Platform.Architecture)
	folder := b.settings.Releases + "/v" + b.version + "/"
	name := fill.Replace(r.file)
	want, err := fetchChecksum(ctx, client, folder+fill.Replace(r.checksums), name)
	// Without a checksum file that all platforms share, it is the whole release that is missing.
	if strings.Contains(r.checksums, "{arch}") {
		err = unsupportedIfAbsent(err)
	}
	if err != nil {
		return err
	}
	body, err := download(ctx, client, folder+name)
	if err != nil {
		return unsupportedIfAbsent(err)
	}
	defer body.Close()
	if err := os.MkdirAll(b.ContextDir, 0o700); err != nil {
		return err
	}
	out, err := os.Create(filepath.Join(b.ContextDir, "programs.tar"))
	if err != nil {
		return err
	}
	digester := digest.SHA256.Digester()
	archive := io.TeeReader(body, digester.Hash())
	repackErr := errors.Join(r.repack(ctx, out, archive, b.bindsLowPorts), out.Close())
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return fmt.Errorf("downloading %s: %w", name, err)
	}
	if got := digester.Digest(); got != want {
		return fmt.Errorf("%s has the checksum %s, but upstream's checksum file says %s: "+
			"the download is damaged or was replaced", name, got.Encoded(), want.Encoded())
	}
	if repackErr != nil {
		return fmt.Errorf("unpacking %s: %w", name, repackErr)
	}
	return nil
}

// repack writes the archive's programs as a tar of their own.
func (r *releaseArchive) repack(ctx context.Context, out io.Writer, archive io.Reader, bindsLowPorts bool) error {
	programs := tar.NewWriter(out)
	wanted := slices.Concat(r.programs, r.optional)
	take := func(header *tar.Header, content io.Reader) error {
		at := slices.Index(wanted, path.Base(header.Name))
		if at < 0 || header.Typeflag != tar.TypeReg {
			return nil
		}
		program := &tar.Header{Name: wanted[at], Mode: 0o755, Size: header.Size}
		if bindsLowPorts {
			program.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": netBindService}
		}
		wanted = slices.Delete(wanted, at, at+1)
		if err := programs.WriteHeader(program); err != nil {
			return err
		}
		_, err := io.Copy(programs, content)
		return err
	}
	if err := compression.WalkTar(ctx, archive, compression.Options{What: "an archive"}, take); err != nil {
		return err
	}
	for _, name := range r.programs {
		if slices.Contains(wanted, name) {
			return fmt.Errorf("it holds no %s", name)
		}
	}
	return programs.Close()
}

func fetchChecksum(ctx context.Context, client *http.Client, address, name string) (digest.Digest, error) {
	body, err := download(ctx, client, address)
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, 1<<20))
	if err != nil {
		return "", fmt.Errorf("downloading %s: %w", redact.URL(address), err)
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) == 2 && path.Base(strings.TrimPrefix(fields[1], "*")) == name {
			return digest.NewDigestFromEncoded(digest.SHA256, strings.ToLower(fields[0])), nil
		}
	}
	return "", fmt.Errorf("%w: %s lists no %s; %s", ErrUnsupported, redact.URL(address), name, noArchiveAdvice)
}

const noArchiveAdvice = "if upstream has no archive for this platform, set `from: source` in the recipe"

var errAbsent = errors.New("404 Not Found")

// unsupportedIfAbsent lets an optional platform be left out where upstream has no archive for it.
func unsupportedIfAbsent(err error) error {
	if errors.Is(err, errAbsent) {
		return fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return err
}

func download(ctx context.Context, client *http.Client, address string) (io.ReadCloser, error) {
	failed := func(cause error, advice string) error {
		return fmt.Errorf("downloading %s: %w; %s", redact.URL(address), cause, advice)
	}
	const checkSetting = "check `releases` in the recipe"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, failed(errors.New("it is not a URL"), checkSetting)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, failed(redact.Request(err), "in an air gap, set `releases` in the recipe")
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	_ = response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, failed(errAbsent, noArchiveAdvice)
	}
	return nil, failed(errors.New(response.Status), checkSetting)
}
