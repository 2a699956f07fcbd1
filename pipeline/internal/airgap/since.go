package airgap

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Earlier is what the site was given last: an archive, or a lock.
type Earlier struct {
	name   string
	images []earlierImage
	// lock is nil for an archive.
	lock *lock.File
}

type earlierImage struct {
	name string
	from store.Reader
	ref  string
	// foreignLayers means that the site was given those too.
	foreignLayers bool
}

// OpenEarlier reads a lock, or checks an archive. Its errors are the user's to correct.
func OpenEarlier(file string, archives Archives, mirror resolve.Mirror) (e *Earlier, err error) {
	whole, split := parts.Whole(file)
	e = &Earlier{name: filepath.Base(whole)}
	if info, err := os.Stat(file); !split && (err != nil || !info.Mode().IsRegular()) {
		e.name = "the earlier export" // a pipe's name tells nobody anything
	}
	if !split && file != "-" {
		if e.lock, err = readIfLock(file); err != nil {
			return nil, err
		}
	}
	if e.lock != nil {
		for name, entry := range e.lock.Names {
			if !isValidName(name) {
				return nil, fmt.Errorf("the lock holds the invalid name %q", name)
			}
			from := mirror.Open(mirror.Address.At(name))
			e.images = append(e.images, earlierImage{name, from, entry.Digest.String(), entry.ForeignLayers})
			if d := entry.OriginalDigest(); d != "" {
				e.images = append(e.images, earlierImage{config.OriginalName(name), from, d.String(), entry.ForeignLayers})
			}
		}
	} else {
		archive := config.Reference{Archive: file}
		packed, _, err := readArchive(archive, archives)
		if err != nil {
			return nil, err
		}
		refs, err := archives.Images(archive)
		if err != nil {
			return nil, err
		}
		for _, ref := range refs {
			entry := packed.Names[nameOf(ref)]
			e.images = append(e.images, earlierImage{nameOf(ref), archives.Reader(ref), ref.Tag, entry.ForeignLayers})
		}
	}
	slices.SortFunc(e.images, func(a, b earlierImage) int { return strings.Compare(a.name, b.name) })
	return e, nil
}

// readIfLock gives nil for a file that is not JSON.
func readIfLock(name string) (*lock.File, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := bufio.NewReader(text.NewReader(file))
	if head, _ := content.Peek(16); !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			return nil, errors.New("the pipe holds no lock: give an archive as a file, or as - on standard input")
		}
		return nil, nil
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return nil, err
	}
	return lock.Parse(data)
}

// Base lists the layers of the earlier images. A lock has only their digests, so those are read from the mirror.
func (e *Earlier) Base(
	ctx context.Context, finder *attach.Finder, jobs *sched.Room,
) (_ pack.Base, notes []string, _ error) {
	layers, failures := make([][]digest.Digest, len(e.images)), make([]error, len(e.images))
	sched.Jobs(jobs, e.images, nil, func(i int, earlier earlierImage) {
		layers[i], failures[i] = e.layersOf(ctx, finder, earlier)
	})
	base := pack.Base{Name: e.name, Layers: map[digest.Digest][]string{}}
	var gone []string
	for i, earlier := range e.images {
		if err := failures[i]; e.lock != nil && (errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied)) {
			gone = append(gone, earlier.name)
		} else if err != nil {
			return base, nil, fmt.Errorf("reading what %s had as %s: %w", e.name, earlier.name, err)
		}
		repository, _ := config.SplitName(earlier.name)
		for _, layer := range layers[i] {
			// The images are sorted, so those of one repository follow one another.
			if names := base.Layers[layer]; names == nil || !strings.HasPrefix(names[len(names)-1], repository+":") {
				base.Layers[layer] = append(names, earlier.name)
			}
		}
	}
	if len(gone) > 0 {
		notes = []string{fmt.Sprintf("The mirror no longer has what %s records for %s, so the update may repeat "+
			"those layers. An earlier archive as --since does not need the mirror.", e.name, strings.Join(gone, ", "))}
	}
	return base, notes, nil
}

func (e *Earlier) layersOf(
	ctx context.Context, finder *attach.Finder, earlier earlierImage,
) (layers []digest.Digest, err error) {
	root, err := image.LoadAll(ctx, earlier.from, earlier.ref)
	if err != nil {
		return nil, err
	}
	root = root.WithForeignLayers(earlier.foreignLayers)
	nodes := root.Leaves()
	if e.lock == nil { // a lock does not say what was attached to an image at the time
		if nodes, err = withAttachments(ctx, finder, root); err != nil {
			return nil, err
		}
	}
	for _, n := range nodes {
		for _, blob := range n.Blobs() {
			if blob.Digest != n.ConfigBlob.Digest {
				layers = append(layers, blob.Digest)
			}
		}
	}
	return layers, nil
}

// withAttachments lists the manifests of a tree, and of all that is attached to it.
func withAttachments(ctx context.Context, finder *attach.Finder, root *image.Node) ([]*image.Node, error) {
	found, err := finder.FindAll(ctx, slices.Collect(root.All()))
	nodes := root.Leaves()
	for _, attachment := range slices.Concat(slices.Collect(maps.Values(found))...) {
		nodes = append(nodes, attachment.Node.Leaves()...)
	}
	return nodes, err
}
