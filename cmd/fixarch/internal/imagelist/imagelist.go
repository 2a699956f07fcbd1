// Package imagelist reads the images out of what people have at hand: a plain
// list, kubeadm's output, or Kubernetes objects as YAML or JSON.
package imagelist

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fixarch/fixarch/pipeline/config"
)

var (
	// noise is what kubeadm and kubectl write to standard error, which people often capture too, and Markdown's fences.
	noise       = regexp.MustCompile(`(?m)^(\x60{3}\w*|[IWEF]\d{4} \d\d:\d\d:\d\d.*|(?i:warning)[: ].*|[ \t]*\[(WARNING[^\]]*|[a-z/-]+)\][: ].*)$`)
	yamlLine    = regexp.MustCompile(`(?m)^(---|[ \t]*- |[\w"]+:( |$))`)
	comment     = regexp.MustCompile(`(?m)(^|[ \t])#.*`)
	lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x1a", "", "\x00", "", "\ufeff", "", "\u200b", "", "\u00a0", " ")
)

// Parse gives each image once, in order. One in a registry with no tag or digest is `latest`.
func Parse(data []byte) ([]config.Reference, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	text := noise.ReplaceAllString(lineEndings.Replace(strings.ToValidUTF8(string(data), "\ufffd")), "")
	l := &list{seen: map[config.Reference]bool{}}
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "{") || strings.HasPrefix(start, "["):
		err = l.readDocuments(json.NewDecoder(strings.NewReader(text)), "JSON")
	case yamlLine.MatchString(text):
		err = l.readDocuments(yaml.NewDecoder(strings.NewReader(text)), "YAML")
	default:
		l.readLines(text)
	}
	const mostShown = 10
	if err = errors.Join(append(l.problems[:min(len(l.problems), mostShown)], err)...); err == nil && len(l.refs) == 0 {
		err = errors.New("it names no image: give one reference on each line, kubeadm's list, or Kubernetes objects")
	}
	return l.refs, err
}

type list struct {
	refs     []config.Reference
	seen     map[config.Reference]bool
	problems []error
}

func (l *list) add(text, where string) {
	ref, err := config.ParseReference(text)
	if ref.Host != "" && ref.Tag == "" && ref.Digest == "" {
		ref.Tag = "latest"
	}
	switch {
	case err != nil:
		l.problems = append(l.problems, fmt.Errorf("%s%w", where, err))
	case !l.seen[ref]:
		l.seen[ref], l.refs = true, append(l.refs, ref)
	}
}

// readLines takes several images on a line too, as kubectl's jsonpath gives them.
func (l *list) readLines(text string) {
	for i, line := range strings.Split(comment.ReplaceAllString(text, ""), "\n") {
		words := strings.Fields(strings.NewReplacer(",", " ", `"`, " ", "'", " ").Replace(line))
		// A sentence's words, or a table's columns, would each be an image on Docker Hub.
		if len(words) > 1 && slices.ContainsFunc(words, func(word string) bool { return !strings.ContainsAny(word, ":/@") }) {
			l.problems = append(l.problems, fmt.Errorf("line %d: %.80q is not a row of images: put each on a line of its own", i+1, line))
			continue
		}
		for _, word := range words {
			l.add(word, fmt.Sprintf("line %d: ", i+1))
		}
	}
}

// document is JSON or YAML of any shape: custom resources keep pod templates at any depth.
type document = any

func (l *list) readDocuments(decoder interface{ Decode(into document) error }, format string) error {
	for {
		var d document
		if err := decoder.Decode(&d); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("it looks like %s, and is not valid: %w", format, err)
		}
		if object, isObject := d.(map[string]document); isObject {
			l.addAll(object["images"])
		} else {
			l.addAll(d)
		}
		l.walk("", d)
	}
}

func (l *list) addAll(d document) {
	items, _ := d.([]document)
	for _, item := range items {
		if text, isText := item.(string); isText {
			l.add(text, "")
		}
	}
}

// imageKeys has the key that names an image, by the key of the object that holds it.
var imageKeys = map[string]string{"containers": "image", "initContainers": "image", "ephemeralContainers": "image", "image": "reference"}

func (l *list) walk(under string, d document) {
	switch value := d.(type) {
	case []document:
		for _, item := range value {
			l.walk(under, item)
		}
	case map[string]document:
		if text, _ := value[imageKeys[under]].(string); text != "" {
			l.add(text, "")
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			l.walk(key, value[key])
		}
	}
}
