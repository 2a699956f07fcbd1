package syncfile

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/internal/selector"
	"github.com/fixarch/fixarch/pipeline/config"
)

// step is an image and where regsync puts it.
type step struct {
	at     *document.Node
	image  config.Image
	target config.Reference
}

func (r *reader) readRegsync(root *document.Node) {
	r.out.Tool = "regsync"
	if version := root.Get("version"); version != nil && version.Value != "1" && version.Value != "0" {
		r.fail(version, "only version 1 of regsync's format is known")
	}
	defaults := root.Get("defaults")
	r.noteRest(root, "version", "creds", "defaults", "sync")
	r.noteRest(defaults, "digestTags", "referrers")
	r.readCreds(r.mappings(root.Get("creds"), "an entry of creds"))
	var steps []step
	for _, entry := range r.mappings(root.Get("sync"), "an entry of sync") {
		for _, key := range []string{"digestTags", "referrers"} {
			r.out.Attachments = r.out.Attachments || isTrue(cmp.Or(entry.Get(key), defaults.Get(key)))
		}
		steps = append(steps, r.readEntry(entry)...)
	}
	r.place(steps)
}

func (r *reader) readEntry(entry *document.Node) (steps []step) {
	kind := entry.Get("type").Text()
	translated := []string{"source", "target", "type", "platform", "platforms", "digestTags", "referrers"}
	source, target, ok := r.sourceAndTarget(entry)
	switch {
	case !ok:
		return nil
	case strings.Contains(source, "://") || strings.Contains(target, "://"):
		r.note(entry, "this entry is left out, because it names a folder: write it by hand with oci:DIR")
		return nil
	case kind == "image":
		steps = r.imageSteps(entry, source, target)
	case kind == "repository":
		steps = r.repositorySteps(entry, source, target)
		translated = append(translated, "tags", "tagSets")
	case kind == "registry":
		steps = r.registrySteps(entry, source, target)
		translated = append(translated, "tags", "tagSets", "repos")
	default:
		r.fail(cmp.Or(entry.Get("type"), entry), "type must be image, repository or registry")
	}
	r.noteRest(entry, translated...)
	chosen := cmp.Or(entry.Get("platform"), entry.Get("platforms"))
	platforms := r.readPlatforms(r.texts(chosen))
	if len(platforms.IfPresent) > 0 {
		r.note(chosen, "fixarch publishes a manifest list of just these platforms, so the tag's digest will differ "+
			"from regsync's, while each platform keeps its own")
	}
	for i := range steps {
		steps[i].image.Platforms = platforms
	}
	return steps
}

func (r *reader) newStep(entry *document.Node, source, target string) (s step, ok bool) {
	var sourceErr, targetErr error
	s.at = entry
	s.image.Source, sourceErr = config.ParseReference(source)
	s.target, targetErr = config.ParseReference(target)
	switch {
	case sourceErr != nil:
		r.fail(entry.Get("source"), "%v", sourceErr)
	case targetErr != nil:
		r.fail(entry.Get("target"), "%v", targetErr)
	case s.image.Source.Host == "" || s.target.Host == "":
		r.fail(entry, "source and target must be in a registry")
	default:
		return s, true
	}
	return s, false
}

func (r *reader) imageSteps(entry *document.Node, source, target string) []step {
	s, ok := r.newStep(entry, source, target)
	if !ok {
		return nil
	}
	s.image.Source = workload.WithDefaultTag(s.image.Source)
	s.target = workload.WithDefaultTag(s.target)
	if s.target.Tag == "" {
		s.image.Source.Tag = ""
		s.image.Source.Digest = s.target.Digest
		r.note(entry, pinnedTag)
	}
	return []step{s}
}

const pinnedTag = "fixarch also gives this digest the tag pinned-sha256-HEX, so that the registry keeps it"

func (r *reader) repositorySteps(entry *document.Node, source, target string) (steps []step) {
	s, ok := r.newStep(entry, source, target)
	if !ok {
		return nil
	}
	if s.image.Source.Tag+s.target.Tag != "" {
		r.fail(entry, "a repository has no tag: remove it, or write `type: image`")
	}
	for _, set := range r.mappings(entry.Get("tagSets"), "an entry of tagSets") {
		s.image.Tags = r.regsyncTags(set)
		steps = append(steps, s)
	}
	for _, set := range r.mappings(entry.Get("tags"), "tags") {
		s.image.Tags = r.regsyncTags(set)
		if s.image.Tags.IsSelector() {
			steps = append(steps, s)
		}
	}
	if len(steps) == 0 {
		steps = []step{s}
	}
	for i := range steps {
		if !steps[i].image.Tags.IsSelector() {
			steps[i].image.Tags = r.allTags()
		}
	}
	return steps
}

// registrySteps translates `type: registry`. A list of plain names needs no catalogue, which many registries deny.
func (r *reader) registrySteps(entry *document.Node, source, target string) (steps []step) {
	repos := entry.Get("repos")
	r.noteRest(repos, "allow", "deny")
	narrowing := config.Repositories{
		Match: r.regsyncPatterns(repos.Get("allow")), Exclude: r.regsyncPatterns(repos.Get("deny")),
	}
	names := filter.Map(narrowing.Match, func(pattern string) string { return strings.ReplaceAll(pattern, `\.`, ".") })
	if len(names) > 0 && len(filter.Where(names, namespace.IsRepository)) == len(names) {
		for _, name := range filter.Without(names, selector.Compile(narrowing.Exclude).Match) {
			steps = append(steps, r.repositorySteps(entry, source+"/"+name, target+"/"+name)...)
		}
		return steps
	}
	// The steps are made for a sample, since no reference may have a star. Two elements keep Docker Hub's library out.
	const sample = "any/name"
	steps = r.repositorySteps(entry, source+"/"+sample, target+"/"+sample)
	for i := range steps {
		s := &steps[i]
		s.image.Source.Repository = strings.TrimSuffix(s.image.Source.Repository, sample) + "*"
		s.target.Repository = strings.TrimSuffix(s.target.Repository, sample) + "*"
		s.image.Repositories = narrowing
	}
	return steps
}

// templateData is what a template sees as its dot.
type templateData struct {
	Sync struct{ Source, Target, Type string }
}

func (r *reader) sourceAndTarget(entry *document.Node) (source, target string, ok bool) {
	before := len(r.problems)
	for _, key := range []string{"source", "target"} {
		if entry.Get(key).Text() == "" {
			r.fail(cmp.Or(entry.Get(key), entry), "%s needs one value: put quotes around one that starts with {", key)
		}
	}
	var data templateData
	data.Sync.Type = entry.Get("type").Text()
	data.Sync.Source = r.expand(entry.Get("source"), data)
	target = r.expand(entry.Get("target"), data)
	return data.Sync.Source, target, len(r.problems) == before
}

// expand fills in the Go template that regsync allows in some values. It is never given a credential.
func (r *reader) expand(n *document.Node, data templateData) string {
	if !strings.Contains(n.Text(), "{{") {
		return strings.TrimSpace(n.Text())
	}
	var unset []string
	functions := template.FuncMap{
		"env": func(name string) string {
			value, set := r.LookupEnv(name)
			if !set {
				unset = append(unset, name)
			}
			return value
		},
		"default": func(fallback, value string) string {
			unset = nil
			return cmp.Or(value, fallback)
		},
		"join": strings.Join, "split": strings.Split,
		"lower": strings.ToLower, "upper": strings.ToUpper, "trimSpace": strings.TrimSpace,
	}
	filled, err := execute(n.Value, functions, data)
	switch {
	case err != nil:
		r.fail(n, "this template cannot be filled in (%v): write its result in its place", err)
	case len(unset) > 0:
		r.fail(n, "the variable %s is not set: set it as it is for regsync", strings.Join(unset, ", "))
	}
	return strings.TrimSpace(filled)
}

func execute(source string, functions template.FuncMap, data templateData) (string, error) {
	parsed, err := template.New("value").Funcs(functions).Parse(source)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = parsed.Execute(&out, data)
	return out.String(), err
}

// place finds the mirror from regsync's targets, and each image's name under it.
func (r *reader) place(steps []step) {
	steps = r.forOneRegistry(steps)
	if len(steps) == 0 {
		return
	}
	r.out.Mirror = cmp.Or(r.Mirror, config.Mirror{Host: steps[0].target.Host, Prefix: commonPrefix(steps)})
	// --mirror replaces the targets' host. Its path is not repeated if they all start with it.
	prefix := r.out.Mirror.Prefix + "/"
	if slices.ContainsFunc(steps, func(s step) bool { return !strings.HasPrefix(s.target.Repository, prefix) }) {
		prefix = ""
	}
	everyHostIsKept := true
	for _, s := range steps {
		name := strings.TrimPrefix(s.target.Repository, prefix)
		everyHostIsKept = everyHostIsKept && name == withHost(s.image.Source)
		if s.target.Tag != s.image.Source.Tag {
			name += ":" + s.target.Tag
		}
		s.image.Names = []string{name}
		r.out.Images = append(r.out.Images, s.image)
	}
	r.out.KeepHost = r.KeepHost || everyHostIsKept
}

// forOneRegistry leaves out the steps that go to another registry than the one that --mirror chose.
func (r *reader) forOneRegistry(steps []step) (kept []step) {
	hosts := filter.SortedSet(filter.Map(steps, func(s step) string { return s.target.Host }))
	if len(hosts) <= 1 {
		return steps
	}
	if !slices.Contains(hosts, r.Mirror.Host) {
		other := slices.IndexFunc(steps, func(s step) bool { return s.target.Host != steps[0].target.Host })
		r.fail(steps[other].at, "the targets are on several registries (%s), and images.yaml has one mirror: "+
			"choose one of them with --mirror", strings.Join(hosts, ", "))
		return nil
	}
	for _, s := range steps {
		if s.target.Host == r.Mirror.Host {
			kept = append(kept, s)
		} else {
			r.note(s.at, "this entry is left out, because it goes to %s", s.target.Host)
		}
	}
	return kept
}

// commonPrefix is the path that all targets share, short of any part that they have from their source.
func commonPrefix(steps []step) string {
	var common []string
	for i, s := range steps {
		target := "/" + s.target.Repository
		folder := path.Dir(target)
		for _, own := range []string{s.image.Source.Repository, withHost(s.image.Source)} {
			if rest, found := strings.CutSuffix(target, "/"+own); found {
				folder = rest
			}
		}
		elements := strings.Split(strings.TrimPrefix(folder, "/"), "/")
		if i == 0 {
			common = elements
		}
		shared := 0
		for shared < min(len(common), len(elements)) && common[shared] == elements[shared] {
			shared++
		}
		common = common[:shared]
	}
	return path.Join(common...)
}

// withHost is a source's name under `keep-host`.
func withHost(source config.Reference) string {
	return (&config.Config{KeepHost: true}).Repositories(&config.Image{Source: source})[0]
}
