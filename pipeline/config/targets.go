package config

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/recipes"
)

// Target is one source image and the names that it gets under the mirror.
type Target struct {
	Image  *Image
	Source Reference
	// Names are "repository:tag", without the mirror's address.
	Names []string
}

// Targets lists every source image with its names. selected has the tags that
// each selector chose; an image whose selector is not in it is left out.
// Two sources for one name give an *Error.
func (c *Config) Targets(selected map[*Image][]string) ([]Target, error) {
	targets, problems := c.targets(selected)
	if len(problems) > 0 {
		return nil, &Error{File: c.File, Problems: problems}
	}
	return targets, nil
}

func (c *Config) targets(selected map[*Image][]string) ([]Target, []Problem) {
	var targets []Target
	var names int
	for i := range c.Images {
		image := &c.Images[i]
		if image.IsNamespace() {
			continue
		}
		names += max(1, len(image.Tags.List)+len(selected[image])) * max(1, len(image.Names))
		if names > maxNames {
			return nil, []Problem{{image.Line, fmt.Sprintf("with this image the file is over the limit of %d names "+
				"on the mirror: split it, or choose fewer tags", maxNames)}}
		}
		if image.Tags.List == nil && !image.Tags.IsSelector() {
			targets = append(targets, Target{Image: image, Source: image.Source})
		}
		for _, tag := range slices.Concat(image.Tags.List, selected[image]) {
			source := image.Source
			source.Tag = tag
			targets = append(targets, Target{Image: image, Source: source})
		}
	}
	var problems []Problem
	owners := map[string]*Target{}
	// A namespace's members come after the entries that were written out, and a recipe's extra names last, so that
	// they yield.
	for _, pass := range []struct{ members, extra bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		for i := range targets {
			t := &targets[i]
			if t.Image.IsMember() != pass.members {
				continue
			}
			for _, name := range c.names(t, pass.extra) {
				owner, taken := owners[name]
				switch err := checkFullName(name); {
				case err != nil:
					problems = append(problems, Problem{t.Image.Line, err.Error()})
				case !taken:
					owners[name] = t
					t.Names = append(t.Names, name)
				case pass.members && owner.Source.Host == t.Source.Host &&
					owner.Source.Repository == t.Source.Repository:
				case pass.members && t.Source == c.Mirror.At(name): // it has found the other entry's copy
				case !pass.extra && !sameWork(owner, t):
					problems = append(problems, Problem{t.Image.Line, fmt.Sprintf(
						"%s would be published as %s, and so would %s on line %d: give one of them other names",
						t.Source, name, owner.Source, owner.Image.Line)})
				}
			}
		}
	}
	problems = slices.Concat(problems, c.clashesBetweenMirrors(targets), c.clashesWithOriginals(targets, owners))
	return slices.DeleteFunc(targets, func(t Target) bool { return len(t.Names) == 0 }), problems
}

// clashesBetweenMirrors finds the tags that two images would write, because one mirror lies under another's prefix.
func (c *Config) clashesBetweenMirrors(targets []Target) (problems []Problem) {
	if len(c.Replicas) == 0 {
		return nil
	}
	owners := map[Reference]*Target{}
	for _, mirror := range c.Mirrors() {
		for i, t := range targets {
			for _, name := range t.Names {
				owner := cmp.Or(owners[mirror.At(name)], &targets[i])
				owners[mirror.At(name)] = owner
				if owner.Source != t.Source {
					problems = append(problems, Problem{t.Image.Line, fmt.Sprintf(
						"%s would be published as %s, and so would %s on line %d: give the replica a prefix of its own",
						t.Source, mirror.At(name), owner.Source, owner.Image.Line)})
				}
			}
		}
	}
	return problems
}

// Repositories lists the repositories under the mirror that an image may write
// to, whatever its tags are.
func (c *Config) Repositories(image *Image) []string {
	t := &Target{Image: image, Source: image.Source}
	t.Source.Tag = "1"
	repositories := append(c.names(t, false), c.names(t, true)...)
	for i, name := range repositories {
		repositories[i], _ = SplitName(name)
	}
	return filter.SortedSet(repositories)
}

// sameWork reports whether two targets differ at most in how they came to be listed.
func sameWork(a, b *Target) bool {
	settings := func(t *Target) Image {
		image := *t.Image
		image.Source = t.Source
		image.Tags = Tags{}
		image.Names = nil
		image.Line = 0
		return image
	}
	return reflect.DeepEqual(settings(a), settings(b))
}

func (c *Config) names(t *Target, extra bool) []string {
	tag := t.Source.Tag
	if tag == "" && t.Source.Digest != "" {
		tag = "pinned-" + digesttag.Of(t.Source.Digest, "")
	}
	var names []string
	switch {
	case len(t.Image.Names) > 0 && !extra:
		for _, name := range t.Image.Names {
			repository, template := SplitName(name)
			names = append(names, repository+":"+expandTag(cmp.Or(template, "{tag}"), tag))
		}
	case len(t.Image.Names) > 0:
	case !extra:
		names = []string{c.defaultRepository(t.Source) + ":" + tag}
	case t.Image.Recipe != nil && t.Source.Tag != "":
		for _, name := range recipes.Names(t.Image.Recipe.Name, tag) {
			names = append(names, c.hostFolder(t.Source)+name)
		}
	}
	if c.Flatten {
		return filter.Map(names, path.Base)
	}
	return names
}

// defaultRepository is the source's path. For a source inside the mirror, it is its path under the mirror.
func (c *Config) defaultRepository(source Reference) string {
	if name, inside := c.Mirror.NameOf(source); inside {
		return name
	}
	return c.hostFolder(source) + source.Repository
}

// notInPath matches what a host may hold and a path may not, such as the colon before a port.
var notInPath = regexp.MustCompile(`[:\[\]]+`)

// hostFolder is what keep-host puts before a default name.
func (c *Config) hostFolder(source Reference) string {
	if _, inside := c.Mirror.NameOf(source); inside || !c.KeepHost || source.Host == "" {
		return ""
	}
	return strings.Trim(notInPath.ReplaceAllString(source.Host, "-"), "-") + "/"
}

// expandTag fills in {tag} and {version}.
func expandTag(template, tag string) string {
	return strings.NewReplacer("{tag}", tag, "{version}", recipes.Version(tag)).Replace(template)
}

// Source gives the reference of this platform for a source with a tag.
func (p PlatformTag) Source(source Reference) (Reference, error) {
	text := strings.ReplaceAll(expandTag(p.Template, source.Tag), "{arch}", p.Platform.Architecture)
	if !strings.ContainsAny(text, "/:") {
		if !tagPattern.MatchString(text) {
			return source, fmt.Errorf("%q is not a tag: it may use {tag}, {version} and {arch}", p.Template)
		}
		source.Tag = text
		return source, nil
	}
	ref, err := ParseReference(text)
	if err == nil && ref.Host != "" && ref.Tag == "" && ref.Digest == "" {
		ref.Tag = source.Tag
	}
	return ref, err
}

func checkName(name string, mayHaveStar bool) error {
	repository, template := SplitName(name)
	if mayHaveStar {
		repository = strings.Replace(repository, "*", "a", 1)
	}
	validTag := template == "" || tagPattern.MatchString(expandTag(template, "1"))
	if !repositoryPattern.MatchString(repository) || !validTag {
		return fmt.Errorf("%q is not repository or repository:tag: use lower case before the colon, "+
			"and {tag} or {version} only after it", name)
	}
	return nil
}

func checkFullName(name string) error {
	switch repository, tag := SplitName(name); {
	case tag == "":
		return fmt.Errorf("the source has no tag, so the name %s needs one: write %[1]s:TAG", repository)
	case digesttag.Is(tag):
		return fmt.Errorf("%s is a signature's tag: signatures travel with their image, so list the image instead",
			name)
	case !tagPattern.MatchString(tag):
		return fmt.Errorf("%q is not a valid tag: give the image other names", tag)
	}
	return nil
}
