package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// Extend appends the images that a file lacks, and leaves the rest of its text as it is.
func Extend(existing []byte, r Request, lookupEnv func(string) (string, bool)) (Result, error) {
	cfg, err := config.Read(bytes.NewReader(existing), r.File, lookupEnv)
	if err != nil {
		return Result{}, err
	}
	if err := checkAgrees(r, cfg); err != nil {
		return Result{}, err
	}
	e := &entries{Request: r, owners: map[string]config.Reference{}, ownPlatforms: len(r.Platforms.Required) > 0 || r.Platforms.Others}
	e.Mirror, e.Flatten = cfg.Mirror, cfg.Flatten
	if err := e.learn(cfg); err != nil {
		return Result{}, err
	}
	if err := e.addAll(); err != nil || e.added == 0 {
		return Result{Content: existing, Notes: e.notes}, err
	}
	if bytes.HasPrefix(existing, []byte{0xff, 0xfe}) || bytes.HasPrefix(existing, []byte{0xfe, 0xff}) {
		existing, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), existing) // it has been read once
	}
	for _, insert := range []func([]byte, *config.Config) []byte{e.insertLines, e.insertNodes} {
		content := insert(existing, cfg)
		if extended, err := config.Read(bytes.NewReader(content), r.File, lookupEnv); err == nil && len(extended.Images) == len(cfg.Images)+e.added {
			return Result{content, e.added, e.notes}, nil
		}
	}
	return Result{}, fmt.Errorf("%s is left as it is, because these could not be put under its images; add them by hand:\n%s", r.File, e.indented("  "))
}

func checkAgrees(r Request, cfg *config.Config) error {
	same := func(typed, loaded string) bool {
		absolute, _ := filepath.Abs(typed)
		return typed == "" || typed == loaded || absolute == loaded
	}
	if r.Mirror != (config.Mirror{}) && (r.Mirror.Host != cfg.Mirror.Host || r.Mirror.Prefix != cfg.Mirror.Prefix || !same(r.Mirror.Layout, cfg.Mirror.Layout)) ||
		r.Flatten && !cfg.Flatten || r.Key != "" && (cfg.Signing == nil || !same(r.Key, cfg.Signing.Key)) {
		return errors.New("--add only adds images, and --mirror, --key or --flatten differs from the file: leave the flag out, or edit the file")
	}
	return nil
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
		if prefix, name := path.Split(t.Source.Repository); name == "kube-apiserver" && t.Source.Host != "" && !kubernetes.IsRegistry(t.Source.Host) {
			standIn = config.Mirror{Host: t.Source.Host, Prefix: strings.TrimSuffix(prefix, "/")}
		}
	}
	if e.Upstream == (config.Mirror{}) {
		e.Upstream = standIn
	}
	e.listed = func(source config.Reference) bool {
		repository := source
		repository.Tag = ""
		// A cluster that uses the mirror already lists the mirror's own names.
		published := func(name string) bool {
			return cfg.Mirror.At(name).String() == strings.TrimSuffix(source.String(), "@"+source.Digest.String())
		}
		return slices.ContainsFunc(targets, func(t config.Target) bool { return t.Source == source || slices.ContainsFunc(t.Names, published) }) ||
			slices.ContainsFunc(cfg.Images, func(image config.Image) bool {
				// What `latest` keeps changes with upstream, so it is no promise of this tag.
				return image.Source == repository && image.Tags.IsSelector() && image.Tags.Latest == 0 && len(image.Tags.Select([]string{source.Tag})) > 0
			})
	}
	return err
}

var (
	itemStart = regexp.MustCompile(`^( *)-(\s|$)`)
	keyStart  = regexp.MustCompile(`^( *)[^\s#]`)
)

// insertLines adds to a list that is written with dashes.
func (e *entries) insertLines(existing []byte, cfg *config.Config) []byte {
	ending := "\n"
	if bytes.Contains(existing, []byte("\r\n")) {
		ending = "\r\n"
	}
	lines := strings.Split(strings.TrimRight(string(existing), "\x1a\x00"), ending)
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
	return []byte(strings.Join(slices.Insert(lines, last+1, added...), ending))
}

// insertNodes serves the other ways to write a list. It keeps comments, though not spacing.
func (e *entries) insertNodes(existing []byte, _ *config.Config) []byte {
	var file, added yaml.Node
	if yaml.Unmarshal(existing, &file) != nil || yaml.Unmarshal([]byte(e.indented("")), &added) != nil || len(file.Content) == 0 {
		return nil
	}
	for top, i := file.Content[0].Content, 0; i+1 < len(top); i += 2 {
		if top[i].Value != "images" {
			continue
		}
		if top[i+1].Kind != yaml.SequenceNode {
			top[i+1] = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{top[i+1]}}
		}
		list := top[i+1]
		if list.LineComment != "" { // a list with dashes has no line of its own
			top[i].LineComment, list.LineComment = list.LineComment, ""
		}
		list.Style, list.Content = 0, append(list.Content, added.Content[0].Content...)
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	if encoder.SetIndent(2); encoder.Encode(&file) != nil {
		return nil
	}
	return out.Bytes()
}
