package store

import (
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
)

// verifiedBlob hands over a blob's last bytes only once the digest is right, so
// nothing that copies from it can complete with wrong content.
type verifiedBlob struct {
	io.ReadCloser
	blob     ocispec.Descriptor
	from     config.Reference
	digester digest.Digester
	read     int64
	err      error
	confirm  Confirm
}

// Confirm gives an error if the wrong content that was read is not what the store holds.
type Confirm func(got digest.Digest, size int64) error

// Verified checks a blob as it is read. confirm may be nil.
func Verified(body io.ReadCloser, blob ocispec.Descriptor, from config.Reference, confirm Confirm) io.ReadCloser {
	digester := blob.Digest.Algorithm().Digester()
	return &verifiedBlob{ReadCloser: body, blob: blob, from: from, digester: digester, confirm: confirm}
}

func (v *verifiedBlob) Read(p []byte) (int, error) {
	if v.err != nil {
		return 0, v.err
	}
	n, err := v.ReadCloser.Read(p)
	v.digester.Hash().Write(p[:n])
	v.read += int64(n)
	switch {
	case v.read == v.blob.Size && v.digester.Digest() == v.blob.Digest:
		v.err = io.EOF
		return n, nil
	case v.read == v.blob.Size:
		v.err = v.corrupt("its content has the digest " + v.digester.Digest().String())
	case v.read > v.blob.Size || errors.Is(err, io.EOF):
		v.err = v.corrupt(fmt.Sprintf("it is not the %d bytes that the manifest says", v.blob.Size))
	default:
		v.err = err
		return n, err
	}
	return 0, v.err
}

func (v *verifiedBlob) corrupt(how string) error {
	if v.confirm != nil {
		if err := v.confirm(v.digester.Digest(), v.read); err != nil {
			return err
		}
	}
	return fmt.Errorf("the blob %s in %s is %w: %s; the copy there must be replaced",
		v.blob.Digest, v.from, ErrCorrupt, how)
}
