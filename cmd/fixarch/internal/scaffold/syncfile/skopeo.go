package syncfile

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

const (
	byList   = "images"
	byRegexp = "images-by-tag-regex"
	bySemver = "images-by-semver"
)

func isSkopeo(root *document.Node) bool {
	return slices.ContainsFunc(root.Pairs, func(registry document.Pair) bool {
		settings := registry.Value
		return settings.Get(byList) != nil || settings.Get(byRegexp) != nil || settings.Get(bySemver) != nil
	})
}

func (r *reader) readSkopeo(root *document.Node) {
	r.out.Tool = "skopeo"
	r.out.Mirror = r.Mirror
	r.out.KeepHost = r.KeepHost
	if r.Mirror == (config.Mirror{}) {
		r.problems = append(r.problems, errors.New("a skopeo file does not say where its images go: "+
			"give skopeo's destination as --mirror, and add --keep-host if skopeo ran with --scoped"))
		return
	}
	for _, registry := range root.Pairs {
		if strings.EqualFold(registry.Key.Value, "warning") && registry.Value.Kind == document.Scalar {
			r.note(registry.Key, "this line is left out, because it names no registry")
			continue
		}
		for _, settings := range r.mappings(registry.Value, registry.Key.Value) {
			r.noteRest(settings, byList, byRegexp, bySemver, "tls-verify", "cert-dir")
			r.readSkopeoTLS(registry.Key, settings)
			for _, key := range []string{byList, byRegexp, bySemver} {
				for _, images := range r.mappings(settings.Get(key), key) {
					r.readSkopeoImages(registry.Key.Value, key, images)
				}
			}
		}
	}
}

func (r *reader) readSkopeoImages(registry, key string, images *document.Node) {
	for _, pair := range images.Pairs {
		source, err := config.ParseReference(registry + "/" + pair.Key.Value)
		if err != nil || source.Host == "" || source.Tag != "" || source.Digest != "" {
			r.fail(pair.Key, "%q is not a repository: write its tags after it", registry+"/"+pair.Key.Value)
			continue
		}
		// Without --scoped, skopeo keeps only the last element of the path.
		image := config.Image{Source: source, Names: []string{path.Base(source.Repository)}}
		if r.KeepHost {
			image.Names = []string{withHost(source)}
		}
		values := r.texts(pair.Value)
		switch {
		case len(values) == 0:
			image.Tags = r.allTags()
		case key == byList:
			image.Tags.List = r.skopeoTags(image, values)
		case len(values) > 1:
			r.fail(pair.Value, "%s takes one value for each repository", key)
		case key == bySemver:
			image.Tags = r.skopeoRange(values[0])
		default:
			if pattern, ok := r.pattern(values[0]); ok {
				image.Tags.Match = r.inFull(values[0], pattern)
			}
		}
		if image.Tags.IsSelector() || len(image.Tags.List) > 0 {
			r.out.Images = append(r.out.Images, image)
		}
	}
}

// skopeoTags gives the tags of a list, and adds an entry for each digest in it.
func (r *reader) skopeoTags(image config.Image, values []*document.Node) (tags []string) {
	for _, n := range values {
		separator := ":"
		if strings.Contains(n.Value, ":") {
			separator = "@"
		}
		ref, err := config.ParseReference(image.Source.String() + separator + n.Value)
		switch {
		case err != nil:
			r.fail(n, "%q is neither a tag nor a digest", n.Value)
		case ref.Digest != "":
			r.out.Images = append(r.out.Images, config.Image{Source: ref, Names: image.Names})
			r.note(n, pinnedTag)
		default:
			tags = append(tags, ref.Tag)
		}
	}
	return tags
}

func (r *reader) readSkopeoTLS(name, settings *document.Node) {
	ref, err := config.ParseReference(name.Value + "/image")
	if err != nil {
		return // each of its images says so
	}
	if verify := settings.Get("tls-verify"); verify != nil && !isTrue(verify) {
		r.note(verify, "`tls-verify: false` has no counterpart: "+alwaysVerifies, ref.Host)
	}
	folder := settings.Get("cert-dir")
	if folder.Text() == "" {
		return
	}
	files, err := r.ReadDir(folder.Value)
	if err != nil {
		r.note(folder, "cert-dir cannot be read (%v): name the certificates of %s under `registries`", err, ref.Host)
	}
	registry := config.Registry{Host: ref.Host}
	for _, file := range files {
		path := filepath.Join(folder.Value, file.Name())
		switch suffix := filepath.Ext(path); {
		case suffix == ".crt" && registry.CA == "":
			registry.CA = path
		case suffix == ".cert" && registry.ClientCert == "":
			registry.ClientCert = path
			registry.ClientKey = strings.TrimSuffix(path, suffix) + ".key"
		case suffix == ".crt" || suffix == ".cert":
			r.note(folder, "%s is left out: a registry has one `ca` file, which may hold several certificates, "+
				"and one `client-cert`", file.Name())
		}
	}
	r.addRegistry(name, registry)
}
