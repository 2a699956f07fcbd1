package config

import (
	_ "crypto/sha256" // go-digest needs the hashes linked in
	_ "crypto/sha512"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/limits"
)

// Reference names an image or a repository: in a registry (Host), in an OCI
// layout (Layout) or in an image archive (Archive, "-" for standard input).
type Reference struct {
	Host, Layout, Archive string
	Repository, Tag       string
	Digest                digest.Digest
}

const hostLabel = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`

var errCredentials = errors.New("the address holds credentials: leave them out and use `docker login`")

var (
	tagPattern        = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	repositoryPattern = regexp.MustCompile(`^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*(/[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*)*$`)
	hostPattern       = regexp.MustCompile(`^(` + hostLabel + `(\.` + hostLabel + `)*|\[[a-fA-F0-9:]+\])(:\d+)?$`)
	imageIDPattern    = regexp.MustCompile(`^[a-f0-9]{64}$`)
	userInfoPattern   = regexp.MustCompile(`^(\w+://)?[^/@]*@[^/]*/`)
	archivePattern    = regexp.MustCompile(`^(-$|\.{0,2}[/\\]|[A-Za-z]:[/\\]|[^:]*\.(tar|tgz|tar\.gz|tar\.zst)(:|$))`)
	drivePattern      = regexp.MustCompile(`^[A-Za-z]:[/\\]`)
)

// ParseReference reads a registry reference, oci:DIR[:name], or the path of an
// image archive with an optional :name. It adds no default tag.
func ParseReference(text string) (Reference, error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, ":")
	switch {
	case len(text) > limits.PathBytes:
		return Reference{}, fmt.Errorf("a text of %d bytes is too long to be an image reference", len(text))
	case scheme == "oci" && !strings.HasPrefix(rest, "//"):
		ref, dir, err := parseLocal(rest)
		ref.Layout = dir
		return ref, err
	case scheme == "oci-archive" || scheme == "docker-archive":
		text = rest
	case !archivePattern.MatchString(text):
		return parseRemote(text)
	}
	ref, file, err := parseLocal(text)
	ref.Archive = file
	return ref, err
}

func parseLocal(text string) (ref Reference, place string, err error) {
	if at := strings.LastIndex(text, "@sha"); at >= 0 {
		text, ref.Digest = text[:at], digest.Digest(text[at+1:])
		if err := ref.Digest.Validate(); err != nil {
			return ref, "", fmt.Errorf("%q is not a digest: %w", ref.Digest, err)
		}
	}
	drive := drivePattern.FindString(text)
	place, name, _ := strings.Cut(text[len(drive):], ":")
	if drive+place == "" {
		return ref, "", errors.New("the path is missing: write it like oci:./mirror")
	}
	ref.Repository, ref.Tag = SplitName(name)
	if ref.Tag == "" {
		ref.Repository, ref.Tag = "", name
	}
	return ref, filepath.Clean(drive + place), nil
}

func parseRemote(text string) (Reference, error) {
	bare := strings.TrimRight(trimScheme(text), "/")
	if userInfoPattern.MatchString(bare) {
		return Reference{}, errCredentials
	}
	if strings.HasPrefix(text, "oci://") {
		bare = chartTag(bare)
	}
	ref, err := parseName(bare)
	if err != nil {
		return Reference{}, fmt.Errorf("%q is not an image reference (%w): write it like registry.k8s.io/pause:3.10",
			text, err)
	}
	return ref, nil
}

// parseName reads a registry reference. It leaves hosts, tags and Docker Hub's short names to go-containerregistry. The
// digest is split off first, because that library drops a tag beside one, and knows only SHA-256.
func parseName(text string) (ref Reference, err error) {
	if imageIDPattern.MatchString(text) {
		return ref, errors.New("it is an image ID, which only the machine that has the image knows")
	}
	text, hash, pinned := strings.Cut(text, "@")
	ref.Digest = digest.Digest(hash)
	if err := ref.Digest.Validate(); pinned && err != nil {
		return ref, err
	}
	if host, rest, found := strings.Cut(text, "/"); found && strings.ContainsAny(host, ".:") {
		text = canonicalHost(host) + "/" + rest
	} else if found && host != strings.ToLower(host) {
		// As in Docker, a first word with a capital letter can only be a host.
		return checkedName(rest, ref, name.WithDefaultRegistry(host))
	}
	return checkedName(text, ref)
}

// checkedName adds the rules of the Distribution API that the library does not check.
func checkedName(text string, ref Reference, options ...name.Option) (Reference, error) {
	parsed, err := name.NewTag(text, append(options, name.WithDefaultTag(""))...)
	if err != nil {
		return ref, err
	}
	ref.Host, ref.Repository, ref.Tag = parsed.RegistryStr(), parsed.RepositoryStr(), parsed.TagStr()
	if ref.Host == name.DefaultRegistry {
		ref.Host = "docker.io"
	}
	switch {
	case !hostPattern.MatchString(ref.Host):
		return ref, errors.New("the host is not valid")
	case !repositoryPattern.MatchString(ref.Repository):
		return ref, errors.New("the repository is not valid")
	case strings.HasSuffix(text, ":") || ref.Tag != "" && !tagPattern.MatchString(ref.Tag):
		return ref, errors.New("the tag is not valid")
	}
	return ref, nil
}

// chartVersion matches a version with build metadata at the end of a text, or before a digest.
var chartVersion = regexp.MustCompile(`((?:^|:)v?\d+\.\d+\.\d+[\w.-]*)\+([\w.-]+(?:@|$))`)

// chartTag spells a chart's version as Helm stores it, since a tag cannot hold a plus sign.
func chartTag(text string) string { return chartVersion.ReplaceAllString(text, "${1}_${2}") }

func trimScheme(text string) string {
	for _, scheme := range []string{"docker://", "https://", "oci://"} {
		text = strings.TrimPrefix(text, scheme)
	}
	return text
}

func canonicalHost(host string) string {
	switch host = strings.ToLower(host); host {
	case "index.docker.io", "registry-1.docker.io":
		return "docker.io"
	}
	return host
}

// SplitName splits "repository:tag". The tag is empty where there is none.
func SplitName(name string) (repository, tag string) {
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return name[:colon], name[colon+1:]
	}
	return name, ""
}

// String gives the form that ParseReference reads.
func (r Reference) String() string {
	text := r.Host + "/" + r.Repository
	if r.Host == "" {
		text = r.Archive
		if r.Layout != "" {
			text = "oci:" + r.Layout
		}
		if r.Repository != "" {
			text += ":" + r.Repository
		}
	}
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@" + r.Digest.String()
	}
	return text
}

// Mirror is a place that holds many repositories: a registry with an optional
// path prefix, or an OCI layout.
type Mirror struct {
	Host, Prefix string
	Layout       string
}

// ParseMirror reads host[/prefix] or oci:DIR.
func ParseMirror(text string) (Mirror, error) {
	bare := trimScheme(strings.TrimSpace(text))
	if dir, found := strings.CutPrefix(bare, "oci:"); found && dir != "" {
		return Mirror{Layout: filepath.Clean(dir)}, nil
	}
	if userInfoPattern.MatchString(bare + "/") {
		return Mirror{}, errCredentials
	}
	if strings.HasPrefix(bare, "http://") {
		return Mirror{}, fmt.Errorf("leave http:// out of %q: loopback needs no setting, "+
			"and any other host needs `plain-http: true` under registries", text)
	}
	host, prefix, _ := strings.Cut(bare, "/")
	m := Mirror{Host: canonicalHost(host), Prefix: strings.Trim(prefix, "/")}
	if !hostPattern.MatchString(m.Host) || !strings.ContainsAny(m.Host, ".:") && m.Host != "localhost" {
		return Mirror{}, fmt.Errorf("%q does not start with a registry host: "+
			"write it like registry.example.com/k8s, or oci:./mirror for a folder", text)
	}
	if m.Prefix != "" && !repositoryPattern.MatchString(m.Prefix) {
		return Mirror{}, fmt.Errorf("%q is not a repository path: "+
			"use lower-case letters, digits, '.', '_', '-' and '/', with no tag", m.Prefix)
	}
	return m, nil
}

// String gives the form that ParseMirror reads.
func (m Mirror) String() string {
	if m.Layout != "" {
		return "oci:" + m.Layout
	}
	return path.Join(m.Host, m.Prefix)
}

// At gives the reference of a "repository[:tag]" under the mirror.
func (m Mirror) At(name string) Reference {
	repository, tag := SplitName(name)
	return Reference{Host: m.Host, Layout: m.Layout, Repository: path.Join(m.Prefix, repository), Tag: tag}
}

// NameOf gives a reference's repository as it is called under the mirror, if it lies there.
func (m Mirror) NameOf(ref Reference) (repository string, inside bool) {
	repository = strings.TrimPrefix(ref.Repository, m.Prefix+"/")
	at := m.At(repository)
	return repository, at.Host == ref.Host && at.Layout == ref.Layout && at.Repository == ref.Repository
}
