package patch

import (
	"archive/tar"
	"archive/zip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

func absolute(member string) string { return path.Clean("/" + member) }

// extract takes one regular file out of a tar or zip archive, all of which must be sound.
func extract(ctx context.Context, dir, archive, member string) (found saved, err error) {
	const maxShown = 5
	var others []string
	err = walkArchive(ctx, archive, func(name string, content io.Reader) error {
		switch {
		case absolute(name) == absolute(member):
			return found.replace(ctx, dir, content)
		case path.Base(name) == path.Base(member): // the likeliest to be meant
			others = append([]string{name}, others...)
		default:
			others = append(others, name)
		}
		others = others[:min(len(others), maxShown)]
		return nil
	})
	switch {
	case ctx.Err() != nil:
		return found, context.Cause(ctx)
	case errors.As(err, new(*fs.PathError)): // this machine's disk, which says nothing about the archive
		return found, err
	case errors.As(err, new(*limits.Error)):
		return found, fault.Refuse("%w: unpack it yourself, and name the file", err)
	case err != nil:
		return found, fault.Refuse("it cannot be read as a zip, or a plain, gzip, zstd or bzip2 tar (%w): "+
			"if it is damaged, replace it; if it is the file itself, remove `path`", err)
	case found.name == "":
		return found, fault.Refuse("the archive has no regular file %s: set `path` to one of its files, such as %s",
			member, strings.Join(others, ", "))
	}
	return found, nil
}

// walkArchive visits each regular file of an archive, and then has seen every checksum in it.
func walkArchive(ctx context.Context, archive string, visit func(name string, content io.Reader) error) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	var head [4]byte
	if _, err := file.ReadAt(head[:], 0); err == nil && string(head[:]) == "PK\x03\x04" {
		return walkZip(ctx, archive, visit)
	}
	options := compression.Options{What: "an archive", Bzip2: true, StrictGzip: true}
	return compression.WalkTar(ctx, file, options, func(h *tar.Header, content io.Reader) error {
		if h.Typeflag != tar.TypeReg {
			return nil
		}
		return visit(h.Name, content)
	})
}

func walkZip(ctx context.Context, archive string, visit func(name string, content io.Reader) error) error {
	zipped, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer zipped.Close() //nolint:errcheck // it was only read
	// The reader holds each member to the size that it states.
	var size int64
	for _, member := range zipped.File {
		size += int64(min(member.UncompressedSize64, limits.UnpackedBytes+1))
		if err := limits.Check("an archive's unpacked size in bytes", size, limits.UnpackedBytes); err != nil {
			return err
		}
		if !member.Mode().IsRegular() {
			continue
		}
		if err := visitZipped(ctx, member, visit); err != nil {
			return err
		}
	}
	return nil
}

func visitZipped(ctx context.Context, member *zip.File, visit func(name string, content io.Reader) error) error {
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if err := visit(member.Name, content); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, compression.Cancellable(ctx, content))
	return err
}
