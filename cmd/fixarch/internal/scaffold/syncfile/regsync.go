package syncfile

import (
	"cmp"
	"strings"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/document"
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
	if len(platforms.Required) > 0 {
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

// registrySteps translates `type: registry`. It can follow only a list of plain names, since fixarch does not read a
// registry's catalogue.
func (r *reader) registrySteps(entry *document.Node, source, target string) (steps []step) {
	allowed := r.texts(entry.Get("repos").Get("allow"))
	notDenied := config.Tags{Exclude: r.regsyncPatterns(entry.Get("repos").Get("deny"))}
	if len(allowed) == 0 {
		r.note(entry, "this entry is left out, because fixarch does not read a registry's catalogue: "+
			"name the repositories under repos.allow")
	}
	for _, pattern := range allowed {
		name := strings.ReplaceAll(pattern.Value, `\.`, ".")
		if strings.ContainsAny(name, `\*+?()[]{}|^$`) {
			r.note(pattern, "this pattern is left out, because fixarch does not read a registry's catalogue: "+
				"name each repository")
		} else if len(notDenied.Select([]string{name})) > 0 {
			steps = append(steps, r.repositorySteps(entry, source+"/"+name, target+"/"+name)...)
		}
	}
	return steps
}
