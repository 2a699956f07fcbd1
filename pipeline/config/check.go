package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/fixarch/fixarch/internal/ecrhost"
	"github.com/fixarch/fixarch/pipeline/finding"
)

func (c *Config) finish(s section) {
	if c.Version > 1 {
		s.reject("version", "version %d needs a newer fixarch: this one reads version 1", c.Version)
	}
	if !s.has("mirror") {
		s.reject("mirror", `the file needs "mirror": host[/prefix], or oci:DIR for a folder`)
	}
	if s.has("images") && len(c.Images) == 0 && len(s.problems) == 0 {
		s.reject("images", "images lists no image")
	}
	c.checkReplicas(s)
	c.checkAttestations(s)
	if c.Flatten && c.KeepHost {
		s.reject("keep-host", "flatten would take the host out of each name again: remove one of the two")
	}
	if c.Signing != nil && c.Signing.isZero() {
		c.Signing = nil
	}
	hosts := map[string]bool{}
	for _, r := range c.Registries {
		if hosts[r.Host] && r.Host != "" {
			s.reject("registries", "the host %s is listed twice: merge its entries", r.Host)
		}
		hosts[r.Host] = true
	}
	for i := range c.Images {
		image := &c.Images[i]
		if p := image.Platforms; p.Required == nil && p.IfPresent == nil && !p.Others && !image.Verbatim() {
			image.Platforms = c.Platforms
		}
	}
	if len(s.problems) == 0 {
		c.checkNamespaces(s)
	}
	if len(s.problems) == 0 {
		_, s.problems = c.targets(nil)
	}
}

func (c *Config) checkReplicas(s section) {
	mirrors := c.Mirrors()
	for i, mirror := range mirrors {
		if slices.Index(mirrors, mirror) < i {
			s.reject("replicas", "replicas: %s is listed twice, or is the mirror itself: remove it", mirror)
		}
	}
	for i := range c.Images {
		image := &c.Images[i]
		for _, replica := range c.Replicas {
			if name, inside := replica.NameOf(image.Source); inside && slices.Contains(c.Repositories(image), name) {
				s.reject("replicas", "replicas: %s would overwrite its source %s, on line %d: make it the first mirror",
					replica, image.Source, image.Line)
			}
		}
	}
}

// Verbatim reports whether the image is published unchanged whatever is found:
// a digest with no tag, or strategy copy.
func (i *Image) Verbatim() bool {
	return i.Strategy == Copy || i.Source.Digest != "" && i.Source.Tag == ""
}

const changesACopy = "would change an image that is copied unchanged (strategy copy, or a digest with no tag): " +
	"remove one of the two"

func (i *Image) finish(s section) {
	i.Line = s.line
	i.Strategy = cmp.Or(i.Strategy, Auto)
	if i.Source != (Reference{}) {
		i.checkSource(s)
		i.checkNamespace(s)
		i.checkVerify(s)
	}
	for n, name := range i.Names {
		i.Names[n] = strings.Trim(name, "/")
		if err := checkName(i.Names[n], i.IsNamespace()); err != nil {
			s.reject("names", "names: %v", err)
		}
	}
	if i.Verbatim() {
		s.forbid(changesACopy, "patch")
	} else if s.has("patch") && i.Strategy != Auto {
		s.reject("patch", "strategy %s never applies a patch: remove one of the two", i.Strategy)
	}
	if i.Strategy == Rebuild && !s.has("recipe") {
		s.reject("strategy", "strategy rebuild needs a recipe")
	}
	if i.Verbatim() {
		s.forbid(changesACopy, "env", "platforms", "platform-tags")
	}
	if i.Verbatim() && i.Strategy != Auto && i.Strategy != Copy {
		s.reject("strategy", "a digest with no tag is copied unchanged: add a tag to the source, or remove strategy")
	}
}

func (i *Image) checkSource(s section) {
	source := &i.Source
	if source.Host == "" && source.Repository == "" && s.has("tags") {
		source.Repository, source.Tag = source.Tag, ""
	}
	switch {
	case s.has("tags") && (source.Tag != "" || source.Digest != ""):
		s.reject("tags", "source has a tag or digest already: remove it, or remove tags")
	case s.has("platform-tags") && source.Digest != "":
		s.reject("platform-tags", "one digest cannot pin several tags: put a digest on each reference in platform-tags")
	case source.Host != "" && source.Tag == "" && source.Digest == "" && !s.has("tags"):
		s.reject("source", "%s has no tag: add one, or list them under tags", source)
	case source.Host == "" && !s.has("names"):
		s.reject("source", "a source on disk needs names, such as `names: app:1.0`")
	}
}

func (t *Tags) finish(s section) {
	if _, err := semver.NewConstraint(t.Semver); t.Semver != "" && err != nil {
		s.reject("semver", "semver: %q is not a version range: write it like \">=1.11 <2\"", t.Semver)
	}
	s.checkPatterns(t.Match, t.Exclude)
	if len(s.lines) == 0 {
		s.reject("", "tags needs semver, match, exclude or latest")
	}
}

func (s section) checkPatterns(match, exclude []string) {
	for key, patterns := range map[string][]string{"match": match, "exclude": exclude} {
		for _, pattern := range patterns {
			if _, err := regexp.Compile(pattern); err != nil {
				s.reject(key, "%s takes regular expressions, such as 'v1\\..*': %v", key, err)
			}
		}
	}
}

func (r *Recipe) finish(s section) {
	switch {
	case !s.has("name") && !s.has("context"):
		s.reject("", "recipe needs a name (etcd, coredns or pause), or a context for a Dockerfile of your own")
		return
	case !s.has("name"):
		s.forbid("does not apply to a recipe with a context", "from", "releases", "source", "base", "toolchain")
	case r.Name == "pause":
		if r.From == "release" {
			s.reject("from", "pause has no release archives: remove from")
		}
		s.forbid("does not apply to the pause recipe, which builds from source",
			"context", "dockerfile", "target", "args", "releases")
	default:
		s.forbid("does not apply to a built-in recipe", "context", "dockerfile", "target", "args")
	}
	r.Releases = strings.TrimRight(r.Releases, "/")
	s.checkURL("releases", r.Releases)
	r.Source, r.Context = s.pathOrURL(r.Source), s.pathOrURL(r.Context)
	if r.Dockerfile != "" && !filepath.IsLocal(r.Dockerfile) {
		s.reject("dockerfile", "dockerfile is a path inside the context, such as build/Dockerfile")
	}
	for key, image := range map[string]*string{"base": &r.Base, "toolchain": &r.Toolchain} {
		if *image == "" || key == "base" && *image == "scratch" {
			continue
		}
		ref, err := ParseReference(*image)
		if err != nil {
			s.reject(key, "%s: %v", key, err)
		}
		ref.Layout, ref.Archive = s.path(ref.Layout), s.path(ref.Archive)
		*image = ref.String()
	}
}

func (a *Allowance) finish(s section) {
	if err := oneOf(a.Code, finding.Codes()); a.Code != "" && err != nil {
		s.reject("code", "code: %v", err)
	}
	if slices.Contains([]finding.Code{
		finding.UnsupportedFormat, finding.LimitExceeded, finding.MissingContent, finding.UntrustedSource,
		finding.RunFailed, finding.GateFailed, finding.MissingTag, finding.MovedTag, finding.MissingSignature,
	}, a.Code) {
		s.reject("code", "%s cannot be accepted: it means that the image could not be checked or is not whole", a.Code)
	}
	if !doublestar.ValidatePattern(a.Path) {
		s.reject("path", "path: %q is not a glob: write it like /usr/bin/box*", a.Path)
	}
}

// Accepts reports whether the allowance covers a finding.
func (a Allowance) Accepts(f finding.Finding) bool {
	return a.Code == f.Code &&
		(a.Path == "" || doublestar.MatchUnvalidated(strings.TrimPrefix(a.Path, "/"), strings.TrimPrefix(f.Path, "/")))
}

func (g *Signing) isZero() bool {
	return g.Key == "" && !g.Keyless && g.PublicKey == "" && g.Identity == ""
}

func (g *Signing) finish(s section) {
	g.Key = s.pathOrURL(g.Key)
	g.PublicKey = s.pathOrURL(g.PublicKey)
	g.TrustedRoot = s.path(g.TrustedRoot)
	g.SecondKey = s.pathOrURL(g.SecondKey)
	g.SecondPublicKey = s.pathOrURL(g.SecondPublicKey)
	switch {
	case g.SecondKey == "" && g.SecondPublicKey != "":
		s.reject("second-public-key", "second-public-key goes with second-key: give both")
	case g.SecondKey != "" && (g.Key == "" || g.Key == g.SecondKey):
		s.reject("second-key", "second-key signs beside key: give key too, and make them two different keys")
	}
	if g.isZero() && len(s.lines) > 0 && len(s.problems) == 0 {
		s.reject("key", "signing needs key or `keyless: true`; remove the section to publish unsigned")
	}
	if s.has("identity") != s.has("issuer") {
		s.reject("identity", "identity and issuer go together: give both")
	}
	if s.has("fulcio") && !s.has("keyless") {
		s.reject("fulcio", "fulcio is only used with `keyless: true`")
	}
	s.checkURL("fulcio", g.Fulcio)
	s.checkURL("rekor", g.Rekor)
	for i, identity := range g.Identities {
		g.Identities[i] = s.signedPlace("identities", identity)
	}
	if g.SignedAs != "" {
		g.SignedAs = s.signedPlace("signed-as", g.SignedAs)
	}
	if g.SignedAs != "" && (g.Key != "" || g.Keyless) {
		s.reject("signed-as", "signed-as is for signatures that were made elsewhere: remove it to sign here")
	}
	if len(g.Formats) == 0 {
		g.Formats = []string{"sig"}
	}
}

func (s section) signedPlace(key, text string) string {
	if text == "source" {
		return text
	}
	place, err := ParseMirror(text)
	if err != nil || place.Layout != "" {
		s.reject(key, "%s: %q is neither host[/prefix] nor the word source", key, text)
	}
	return place.String()
}

func (b *Builder) finish(s section) {
	scheme, _, _ := strings.Cut(b.Address, "://")
	schemes := []string{"unix", "tcp", "docker-container", "podman-container", "kube-pod", "ssh"}
	if err := oneOf(scheme, schemes); b.Address != "" && err != nil {
		s.reject("address", "address must start with a scheme and ://, and %v", err)
	}
	if scheme != "tcp" {
		s.forbid("applies only to a tcp:// builder", "ca", "client-cert", "server-name")
	}
	s.resolveTLS(&b.CA, &b.ClientCert, &b.ClientKey)
}

func (r *Registry) finish(s section) {
	if r.Host != "" {
		place, err := ParseMirror(r.Host)
		if err != nil {
			s.reject("host", "host: %v", err)
		} else if place.Prefix != "" || place.Layout != "" {
			s.reject("host", "host takes no path: write only the part before the first slash")
		}
		r.Host = place.Host
	}
	if r.PlainHTTP && (s.has("ca") || s.has("client-cert")) {
		s.reject("plain-http",
			"plain-http turns TLS off, so ca and client-cert would not be used: remove one or the other")
	}
	if r.CreateRepositories && r.Host != "" && !ecrhost.Is(r.Host) {
		s.reject("create-repositories", "create-repositories works only on ECR, whose hosts are like "+
			"ACCOUNT.dkr.ecr.REGION.amazonaws.com: remove it")
	}
	s.resolveTLS(&r.CA, &r.ClientCert, &r.ClientKey)
}

func (s section) resolveTLS(ca, cert, key *string) {
	*ca, *cert, *key = s.path(*ca), s.path(*cert), s.path(*key)
	if s.has("client-cert") != s.has("client-key") {
		s.reject("client-cert", "client-cert and client-key go together: give both")
	}
}

func (s section) checkURL(key, text string) {
	u, err := url.Parse(text)
	if text != "" && (err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http") {
		s.reject(key, "%s must be a URL that starts with https://", key)
	}
}
