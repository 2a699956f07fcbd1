package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
)

// Opener gives a blob's content from its start.
type Opener func() (io.ReadCloser, error)

// FromBytes opens data in memory.
func FromBytes(data []byte) Opener {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// IsLayer tells an image's files from configs, signatures and the like.
func IsLayer(blob ocispec.Descriptor) bool { return strings.Contains(blob.MediaType, ".tar") }

// LargeBlob is a size at which the link counts for more than the round trips.
const LargeBlob = 2 << 20

// MaxDamagedReads bounds the tries at content that is damaged on its way.
const MaxDamagedReads = 4

// RetryDamaged calls read again, a few times, while it fails with ErrDamaged or ErrYielded.
func RetryDamaged(read func() error) error {
	err := read()
	for tries := 1; tries < MaxDamagedReads && (errors.Is(err, ErrDamaged) || errors.Is(err, ErrYielded)); tries++ {
		err = read()
	}
	return err
}

// ReadBlob reads a whole blob, whose size the caller has checked.
func ReadBlob(ctx context.Context, from Reader, blob ocispec.Descriptor) (content []byte, err error) {
	err = RetryDamaged(func() error {
		content, err = readBlobOnce(ctx, from, blob)
		return err
	})
	return content, err
}

func readBlobOnce(ctx context.Context, from Reader, blob ocispec.Descriptor) ([]byte, error) {
	body, err := from.Blob(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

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

// ErrYielded ends the reading of a download that has fallen silent, so that others can have what the reader holds.
// The content may be opened again, and then comes without such a pause.
var ErrYielded = errors.New("the download fell silent")

// Follower is content that is read while it is downloaded.
type Follower interface {
	// YieldIf makes Read fail with ErrYielded if it waits for a silent download while needed is true.
	YieldIf(needed func() bool)
	// From gives another reader of the same download, which starts at an offset.
	From(offset int64) io.ReadCloser
}

// Section reads a part of content that open has given, and leaves content as it is. Only a Follower can be read
// again, so any other is opened anew.
func Section(content io.Reader, open Opener, offset, size int64) (io.ReadCloser, error) {
	if follower, ok := content.(Follower); ok {
		rest := follower.From(offset)
		return section{io.LimitReader(rest, size), rest}, nil
	}
	rest, err := open()
	if err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, rest, offset); err != nil {
		return nil, errors.Join(err, rest.Close())
	}
	return section{io.LimitReader(rest, size), rest}, nil
}

type section struct {
	io.Reader
	rest io.ReadCloser
}

func (s section) Close() error { return s.rest.Close() }

// YieldIf does nothing to content that never keeps its reader waiting.
func YieldIf(body io.Reader, needed func() bool) {
	if part, ok := body.(section); ok {
		body = part.rest
	}
	if follower, ok := body.(Follower); ok {
		follower.YieldIf(needed)
	}
}

// RetryYielded repeats a write that yielded.
func RetryYielded(write func() error) error {
	for {
		if err := write(); !errors.Is(err, ErrYielded) {
			return err
		}
	}
}
