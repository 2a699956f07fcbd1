// Package config reads images.yaml, the file that lists what to mirror, into typed values. It reports every mistake
// with its line, parses image references, and works out the names that each source gets on the mirror.
package config

import (
	"path/filepath"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// Config is a whole images.yaml, with variables expanded and paths made absolute.
type Config struct {
	Version       int        `yaml:"version" doc:"The version of this file's format: 1."`
	Mirror        Mirror     `yaml:"mirror" doc:"Where images go: host[/prefix], or oci:DIR for an OCI layout on disk."`
	Replicas      []Mirror   `yaml:"replicas" doc:"More mirrors, filled from the same download and signed for their own names."`
	Imported      bool       `yaml:"imported" doc:"Archives fill the mirror, so nothing is published to it and no source is contacted."`
	History       *int       `yaml:"history" doc:"How many earlier digests of each name stay on the mirror. Default 2."`
	Originals     bool       `yaml:"originals" doc:"Keep upstream's own image as TAG-original beside each repaired or filtered one."`
	Flatten       bool       `yaml:"flatten" doc:"Keep only the last path element of each name, for registries without nesting."`
	KeepHost      bool       `yaml:"keep-host" doc:"Start each default name with the source's host."`
	Platforms     Platforms  `yaml:"platforms" doc:"The platforms that every image must have. 'others' keeps the rest too; 'if-present' requires none."`
	Attachments   *bool      `yaml:"attachments" doc:"Carry upstream signatures, attestations and SBOMs with unchanged digests. Default true."`
	Attestations  *bool      `yaml:"attestations" doc:"False: leave BuildKit's attestations out of each index, which changes its digest. Default true."`
	ForeignLayers string     `yaml:"foreign-layers" doc:"What to do with layers that a manifest has at urls, such as a Windows base. Default skip." enum:"skip,copy"`
	Signing       *Signing   `yaml:"signing" doc:"How the mirror is signed and checked. Absent: publish unsigned."`
	Builders      []Builder  `yaml:"builder" doc:"The BuildKit daemon, or several, each for its platforms."`
	Registries    []Registry `yaml:"registries" doc:"Settings per registry host."`
	Images        []Image    `yaml:"images" doc:"The images to mirror." required:"true"`

	// File is the path that the config was read from, as given.
	File string `yaml:"-"`
}

// Mirrors lists the mirror, and then its replicas.
func (c *Config) Mirrors() []Mirror { return append([]Mirror{c.Mirror}, c.Replicas...) }

// CopiesForeignLayers reports whether layers that have urls go on the mirror too.
func (c *Config) CopiesForeignLayers() bool { return c.ForeignLayers == "copy" }

const defaultHistory = 2

// HistoryOf is how many earlier digests each of an image's names keeps.
func (c *Config) HistoryOf(image *Image) int {
	switch {
	case image.History != nil:
		return *image.History
	case c.History != nil:
		return *c.History
	}
	return defaultHistory
}

// Image is one entry of images.
type Image struct {
	Source       Reference     `yaml:"source" doc:"A repository with a tag, a digest or both; a namespace, as HOST/PREFIX/*; oci:DIR[:name]; or an image archive." short:"true" required:"true"`
	Tags         Tags          `yaml:"tags" doc:"The source's tags: a list, or a selector."`
	Repositories Repositories  `yaml:"repositories" doc:"Which repositories of a namespace are mirrored. Default: all."`
	Names        []string      `yaml:"names" doc:"repository or repository:tag under the mirror. The tag may use {tag} and {version}."`
	Platforms    Platforms     `yaml:"platforms" doc:"The platforms that this image must have. 'others' keeps the rest too; 'if-present' requires none."`
	PlatformTags []PlatformTag `yaml:"platform-tags" doc:"One tag or full reference per platform, for upstreams that publish no index."`
	Strategy     Strategy      `yaml:"strategy" doc:"How far publish may go to repair the image." enum:"auto,relabel,rebuild,keep,copy"`
	Patch        *Patch        `yaml:"patch" doc:"How to repair without a Dockerfile: another base, or other files."`
	Recipe       *Recipe       `yaml:"recipe" doc:"How to rebuild: etcd, coredns, pause, or a Dockerfile of your own."`
	Env          Env           `yaml:"env" doc:"Variables to set in the config, for all platforms or under a platform's name."`
	Run          Command       `yaml:"run" doc:"The command that --run starts: a list of arguments, or one line."`
	Overwrite    *bool         `yaml:"overwrite" doc:"False: a tag that exists on the mirror never moves. Default true."`
	History      *int          `yaml:"history" doc:"How many earlier digests of each name stay on the mirror. Replaces the top level's."`
	Originals    *bool         `yaml:"originals" doc:"Whether upstream's own image is kept beside a repair. Replaces the top level's."`
	Attestations *bool         `yaml:"attestations" doc:"Whether BuildKit's attestations stay in the index. Replaces the top level's."`
	Verify       *Trust        `yaml:"verify" doc:"The key or keyless identity that must have signed the source."`
	Allow        []Allowance   `yaml:"allow" doc:"Findings that are accepted."`

	// Line is where the entry starts in the file.
	Line int `yaml:"-"`
	// Namespace is the source of the entry from which a run has made this one, if any.
	Namespace Reference `yaml:"-"`
}

// Strategy says how far publish may go to repair an image.
type Strategy string

// The strategies.
const (
	Auto    Strategy = "auto"
	Relabel Strategy = "relabel"
	Rebuild Strategy = "rebuild"
	Keep    Strategy = "keep"
	Copy    Strategy = "copy"
)

// Platforms is a choice of platforms. Its zero value means all that the source has.
type Platforms struct {
	Required []platforms.Platform
	Others   bool
	// IfPresent are kept where the source's index has them. They stand in place of the other two fields.
	IfPresent []platforms.Platform
}

// PlatformTag says where one platform comes from.
type PlatformTag struct {
	Platform platforms.Platform
	// Template is a tag or a full reference, with {tag}, {version} and {arch}.
	Template string
}

// Tags is a fixed list of tags, or a selector over the repository's tags.
type Tags struct {
	List    []string `yaml:"-"`
	Semver  string   `yaml:"semver" doc:"A version range, such as '>=1.11'."`
	Match   []string `yaml:"match" doc:"Regular expressions; a tag must match one of them in full."`
	Exclude []string `yaml:"exclude" doc:"Regular expressions; a tag that matches one in full is left out."`
	Latest  int      `yaml:"latest" doc:"Keep only this many of the highest versions."`
}

// Env is variables to set in an image's config, in the order written.
type Env []Variable

// Variable is one variable, for one platform or, with a zero Platform, for all.
type Variable struct {
	Platform    platforms.Platform
	Name, Value string
}

// Command is a program and its arguments.
type Command []string

// Recipe is a built-in recipe with its settings, or a Dockerfile.
type Recipe struct {
	Name      string `yaml:"name" doc:"A built-in recipe." short:"true" enum:"etcd,coredns,pause"`
	From      string `yaml:"from" doc:"Build from upstream's release archives, or from source." enum:"release,source"`
	Releases  string `yaml:"releases" doc:"The base URL of the release archives."`
	Source    string `yaml:"source" doc:"The program's source: a git URL with an optional #ref, or a folder."`
	Base      string `yaml:"base" doc:"The base image, or scratch."`
	Toolchain string `yaml:"toolchain" doc:"The compiler image."`

	Context    string            `yaml:"context" doc:"The build context of your own Dockerfile: a folder, or a git URL with an optional #ref[:folder]."`
	Dockerfile string            `yaml:"dockerfile" doc:"The Dockerfile's path inside the context."`
	Target     string            `yaml:"target" doc:"The stage to build."`
	Args       map[string]string `yaml:"args" doc:"Build arguments. Values may use {tag} and {version}."`
}

// Allowance accepts a finding.
type Allowance struct {
	Code   finding.Code `yaml:"code" doc:"The finding's code." required:"true"`
	Path   string       `yaml:"path" doc:"A glob for the file in the image. ** crosses folders."`
	Reason string       `yaml:"reason" doc:"Why this is fine. Reports show it." required:"true"`
}

// Trust names who must have signed something.
type Trust struct {
	Key         string `yaml:"key" doc:"A public key: a file, env://NAME or a KMS URI." short:"true"`
	Identity    string `yaml:"identity" doc:"The keyless signer: an email address or a workflow's URL. It may use {tag} and {version}."`
	Issuer      string `yaml:"issuer" doc:"The OIDC issuer of that identity."`
	TrustedRoot string `yaml:"trusted-root" doc:"A Sigstore trusted_root.json. Default: the public Sigstore's."`

	IdentityMatch string `yaml:"identity-match" doc:"In place of identity, a regular expression for the whole of it. It may use {tag} and {version}."`
	Hash          string `yaml:"hash" doc:"The hash that the key signs with. Default sha256." enum:"sha256,sha384,sha512"`
}

// Signing says how the mirror is signed and checked.
type Signing struct {
	Key             string   `yaml:"key" doc:"The private key: a file, env://NAME or a KMS URI."`
	Keyless         bool     `yaml:"keyless" doc:"Sign with GitHub Actions' OIDC token, alone or beside the key."`
	PublicKey       string   `yaml:"public-key" doc:"The key that checks signatures. Default: the .pub beside the key file."`
	Identity        string   `yaml:"identity" doc:"The keyless identity that checks signatures."`
	Issuer          string   `yaml:"issuer" doc:"The OIDC issuer of that identity."`
	SecondKey       string   `yaml:"second-key" doc:"Another private key, which signs beside the first during a change of keys."`
	SecondPublicKey string   `yaml:"second-public-key" doc:"The key that checks the second key's signatures. Default: the .pub beside it."`
	Identities      []string `yaml:"identities" doc:"More names to sign: host[/prefix] in place of the mirror's, or 'source' for the source's own name."`
	SignedAs        string   `yaml:"signed-as" doc:"Whose names the signatures carry, on a mirror that is not signed again: the first mirror's host[/prefix], or 'source' for a folder."`
	Formats         []string `yaml:"formats" doc:"The signature formats to write. Default sig." enum:"sig,bundle"`
	Fulcio          string   `yaml:"fulcio" doc:"The Fulcio address for keyless signing."`
	Rekor           string   `yaml:"rekor" doc:"The Rekor address. With a key, nothing is logged unless this is set."`
	TrustedRoot     string   `yaml:"trusted-root" doc:"A Sigstore trusted_root.json. Default: the public Sigstore's."`
}

// PublicKeyRef names the key that checks signatures: public-key, else the .pub
// beside the key file, else the KMS key itself. It is "" if there is none.
func (g *Signing) PublicKeyRef() string {
	switch {
	case g.PublicKey != "" || g.Key == "" || strings.HasPrefix(g.Key, "env://"):
		return g.PublicKey
	case strings.Contains(g.Key, "://"):
		return g.Key
	}
	return strings.TrimSuffix(g.Key, filepath.Ext(g.Key)) + ".pub"
}

// Places are where the names that are signed on a mirror start: host[/prefix], or "source" for the source's own name.
func (g *Signing) Places(mirror Mirror) []string {
	switch {
	case g.SignedAs != "":
		return append([]string{g.SignedAs}, g.Identities...)
	case mirror.Host != "":
		return append([]string{mirror.String()}, g.Identities...)
	case len(g.Identities) == 0:
		return []string{"source"}
	}
	return g.Identities
}

// Keys has the settings, and then the same for the second key if there is one.
func (g *Signing) Keys() []Signing {
	if g.SecondKey == "" {
		return []Signing{*g}
	}
	return []Signing{*g, {Key: g.SecondKey, PublicKey: g.SecondPublicKey, Rekor: g.Rekor}}
}

// Builder is one BuildKit daemon.
type Builder struct {
	Address    string               `yaml:"address" doc:"unix://, tcp://, docker-container://, kube-pod:// or ssh://." short:"true" required:"true"`
	Platforms  []platforms.Platform `yaml:"platforms" doc:"The platforms that this builder takes. Default: any."`
	CA         string               `yaml:"ca" doc:"The CA certificate of a tcp:// builder. Turns TLS on."`
	ClientCert string               `yaml:"client-cert" doc:"A client certificate for a tcp:// builder."`
	ClientKey  string               `yaml:"client-key" doc:"The client certificate's key."`
	ServerName string               `yaml:"server-name" doc:"The name in the builder's certificate, if not the address's host."`
}

// Registry is the settings of one host.
type Registry struct {
	Host        string   `yaml:"host" doc:"host or host:port." required:"true"`
	CA          string   `yaml:"ca" doc:"A PEM file of CA certificates, trusted beside the system's."`
	ClientCert  string   `yaml:"client-cert" doc:"A client certificate."`
	ClientKey   string   `yaml:"client-key" doc:"The client certificate's key."`
	PlainHTTP   bool     `yaml:"plain-http" doc:"Use HTTP without TLS, credentials included."`
	Concurrency int      `yaml:"concurrency" doc:"The most requests in flight to this host. Default 64."`
	PullFrom    []Mirror `yaml:"pull-from" doc:"host[/prefix] endpoints to fetch this host's images through, in order."`

	// ChunkSize is in bytes. 0 sends each blob whole, until the host finds one too large.
	ChunkSize int64 `yaml:"chunk-size" doc:"Upload larger blobs in chunks of this size, such as 16MiB."`
	// CreateRepositories needs pipeline.Options.CreateRepository.
	CreateRepositories bool `yaml:"create-repositories" doc:"On ECR, create a missing repository through its API."`
}
