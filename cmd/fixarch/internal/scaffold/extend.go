package scaffold

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// Extend appends the images that a file lacks, and leaves the rest of its text as it is.
func Extend(existing []byte, r Request, lookupEnv func(string) (string, bool)) (Result, error) {
	cfg, err := config.Read(bytes.NewReader(existing), r.File, lookupEnv)
	if err != nil {
		return Result{}, err
	}
	if cfg.Imported {
		return Result{}, fmt.Errorf("archives fill the mirror of %s: add the images outside, "+
			"and follow the new archive with --add --from-archive", r.File)
	}
	if err := checkAgrees(r, cfg); err != nil {
		return Result{}, err
	}
	e := &entries{Request: r, owners: map[string]config.Reference{}, filePlatforms: cfg.Platforms}
	e.Mirror = cfg.Mirror
	e.Flatten = cfg.Flatten
	e.KeepHost = cfg.KeepHost
	if err := e.learn(cfg); err != nil {
		return Result{}, err
	}
	if e.older, err = olderIn(existing, cfg); err != nil {
		return Result{}, err
	}
	if err := e.addAll(); err != nil || e.added == 0 {
		return Result{Content: existing, Notes: e.notes}, err
	}
	for _, insert := range []func([]byte, *config.Config) []byte{e.insertLines, e.insertNodes} {
		content := insert(text.Decode(existing), cfg)
		extended, err := config.Read(bytes.NewReader(content), r.File, lookupEnv)
		if err == nil && len(extended.Images) == len(cfg.Images)+e.added {
			return Result{text.EncodeLike(existing, content), e.added, e.notes}, nil
		}
	}
	return Result{}, fmt.Errorf("%s is left as it is, because these could not be put under its images; "+
		"add them by hand:\n%s", r.File, e.indented("  "))
}

func checkAgrees(r Request, cfg *config.Config) error {
	same := func(typed, loaded string) bool {
		absolute, _ := filepath.Abs(typed)
		return typed == "" || typed == loaded || absolute == loaded
	}
	sameMirror := r.Mirror.Host == cfg.Mirror.Host && r.Mirror.Prefix == cfg.Mirror.Prefix &&
		same(r.Mirror.Layout, cfg.Mirror.Layout)
	var access config.Registry
	for _, registry := range cfg.Registries {
		if registry.Host == cfg.Mirror.Host {
			access = registry
		}
	}
	var flag string
	switch {
	case r.Mirror != (config.Mirror{}) && !sameMirror:
		flag = "--mirror"
	case r.Key != "" && (cfg.Signing == nil || !same(r.Key, cfg.Signing.Key)):
		flag = "--key"
	case !same(r.CA, access.CA):
		flag = "--ca"
	case r.PlainHTTP && !access.PlainHTTP:
		flag = "--plain-http"
	case r.Flatten && !cfg.Flatten:
		flag = "--flatten"
	case r.KeepHost && !cfg.KeepHost:
		flag = "--keep-host"
	default:
		return nil
	}
	return fmt.Errorf("--add only adds images, and %s differs from the file: leave it out, or edit the file", flag)
}

// learn notes what the file has, and follows it in where Kubernetes' images come from.
func (e *entries) learn(cfg *config.Config) error {
	targets, err := cfg.Targets(nil)
	var standIn config.Mirror
	for _, t := range targets {
		for i, name := range t.Names {
			if i == 0 || len(t.Image.Names) > 0 {
				e.owners[name] = t.Source
			}
		}
		prefix, name := path.Split(t.Source.Repository)
		if name == "kube-apiserver" && t.Source.Host != "" && !kubernetes.IsRegistry(t.Source.Host) {
			standIn = config.Mirror{Host: t.Source.Host, Prefix: strings.TrimSuffix(prefix, "/")}
		}
	}
	e.Upstream = cmp.Or(e.Upstream, standIn)
	e.listed = listedIn(cfg, targets)
	return err
}

// listedIn gives a test for the sources that a file has already.
func listedIn(cfg *config.Config, targets []config.Target) func(config.Reference) bool {
	sources, published := map[config.Reference]bool{}, map[config.Reference]bool{}
	for _, t := range targets {
		sources[t.Source] = true
		// A cluster that uses the mirror already lists the mirror's own names, and perhaps its digests.
		for _, name := range t.Names {
			published[cfg.Mirror.At(name)] = true
			published[repositoryOf(cfg.Mirror.At(name))] = true
		}
	}
	selectors := map[config.Reference][]config.Tags{}
	for _, image := range cfg.Images {
		// What `latest` keeps changes with upstream, so it is no promise of a tag.
		if image.Tags.IsSelector() && image.Tags.Latest == 0 {
			selectors[image.Source] = append(selectors[image.Source], image.Tags)
		}
	}
	namespaces := filter.Where(cfg.Images, func(i config.Image) bool { return i.IsNamespace() && i.Tags.Latest == 0 })
	return func(source config.Reference) bool {
		tagged, repository := source, source
		tagged.Digest = ""
		repository.Tag = ""
		selects := func(tags config.Tags) bool { return len(tags.Select([]string{source.Tag})) > 0 }
		covers := func(entry config.Image) bool {
			members := namespace.Members(cfg, &entry, []string{source.Repository})
			return entry.Source.Host == source.Host && len(members) > 0 && selects(members[0].Tags)
		}
		return sources[source] || published[tagged] || slices.ContainsFunc(namespaces, covers) ||
			slices.ContainsFunc(selectors[repository], selects)
	}
}

var (
	itemStart = regexp.MustCompile(`^( *)-(\s|$)`)
	keyStart  = regexp.MustCompile(`^( *)[^\s#]`)
)

// insertLines adds to a list that is written with dashes.
func (e *entries) insertLines(existing []byte, cfg *config.Config) []byte {
	newline := "\n"
	if bytes.Contains(existing, []byte("\r\n")) {
		newline = "\r\n"
	}
	lines := strings.Split(strings.TrimRight(string(existing), "\x1a\x00"), newline)
	last := min(cfg.Images[len(cfg.Images)-1].Line, len(lines)) - 1
	for last > 0 && !itemStart.MatchString(lines[last]) {
		last--
	}
	match := itemStart.FindStringSubmatch(lines[max(last, 0)])
	if match == nil {
		return nil
	}
	margin := match[1]
	for i := last + 1; i < len(lines); i++ {
		if key := keyStart.FindStringSubmatch(lines[i]); key != nil && len(key[1]) <= len(margin) {
			break
		}
		if strings.HasPrefix(lines[i], margin+" ") && strings.TrimSpace(lines[i]) != "" {
			last = i
		}
	}
	added := strings.Split(strings.TrimSuffix(e.indented(margin), "\n"), "\n")
	if last == len(lines)-1 {
		added = append(added, "")
	}
	return []byte(strings.Join(slices.Insert(lines, last+1, added...), newline))
}

// insertNodes serves the other ways to write a list. It keeps comments, though not spacing.
func (e *entries) insertNodes(existing []byte, _ *config.Config) []byte {
	var file, added yaml.Node
	err := errors.Join(yaml.Unmarshal(existing, &file), yaml.Unmarshal([]byte(e.indented("")), &added))
	if err != nil || len(file.Content) == 0 {
		return nil
	}
	root := file.Content[0].Content
	for i := 0; i+1 < len(root); i += 2 {
		if root[i].Value != "images" {
			continue
		}
		if root[i+1].Kind != yaml.SequenceNode {
			root[i+1] = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{root[i+1]}}
		}
		list := root[i+1]
		if list.LineComment != "" { // a list with dashes has no line of its own
			root[i].LineComment = list.LineComment
			list.LineComment = ""
		}
		list.Style = 0
		list.Content = append(list.Content, added.Content[0].Content...)
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if encoder.Encode(&file) != nil {
		return nil
	}
	return out.Bytes()
}
