// Package workload finds the image references in what people have at hand: a plain list, kubeadm's output,
// Kubernetes objects as YAML or JSON, or a Compose file. The commands audit, init and rewrite all use it, so they
// agree on what an image is.
package workload

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

const maxProblems = 10

// List is what a file says about images.
type List struct {
	File  *document.File
	Roots []*document.Node
	// Uses has every place that names an image.
	Uses []Use
	// Skipped has what looks like an image and was not taken.
	Skipped []Skipped
}

// Skipped is a text that looks like an image, and why it was not taken for one.
type Skipped struct {
	Line         int
	Text, Reason string
}

var (
	structured = regexp.MustCompile(`(?m)\A\s*[{\[]|^(---|[ \t]*- |[ \t]*[\w"'-]+:(\s|$))`)
	comment    = regexp.MustCompile(`(?m)(^|[ \t])#.*`)
)

// ErrNoImage is for a file that can be read, and has nothing that is taken as an image.
var ErrNoImage = errors.New("it names no image: " +
	"give one reference on each line, kubeadm's list, Kubernetes objects or a Compose file")

// Parse gives each image once, in order. One in a registry with no tag or digest is `latest`.
func Parse(data []byte) ([]config.Reference, []Skipped, error) {
	nothing := func(List) struct{} { return struct{}{} }
	found, err := Read(bytes.NewReader(data), nothing, func(*struct{}, struct{}) {})
	return found.References, found.Skipped, err
}

// Find reads YAML or JSON, and says where each image stands. A file with no image is no error.
func Find(data []byte) (List, error) { return find(document.New(data)) }

// WithDefaultTag gives the tag `latest` to an image in a registry that has neither tag nor digest.
func WithDefaultTag(ref config.Reference) config.Reference {
	if ref.Host != "" && ref.Tag == "" && ref.Digest == "" {
		ref.Tag = "latest"
	}
	return ref
}

// readLines reads a plain list. A line may have several images, as kubectl's jsonpath gives them.
func readLines(text string) (refs []config.Reference, err error) {
	var problems []error
	separators := strings.NewReplacer(",", " ", `"`, " ", "'", " ")
	isBare := func(word string) bool { return !strings.ContainsAny(word, ":/@") }
	number := 0
	for line := range strings.Lines(comment.ReplaceAllString(text, "")) {
		if len(problems) >= maxProblems {
			break
		}
		number++
		words := strings.Fields(separators.Replace(line))
		// A sentence's words, or a table's columns, would each be an image on Docker Hub.
		if len(words) > 1 && slices.ContainsFunc(words, isBare) {
			const message = "%.80q is not a row of images: put each on a line of its own"
			problems = append(problems, document.Errorf(number, message, strings.TrimSpace(line)))
			continue
		}
		for _, word := range words {
			if ref, err := config.ParseReference(word); err != nil {
				problems = append(problems, document.Errorf(number, "%v", err))
			} else {
				refs = append(refs, ref)
			}
		}
	}
	return refs, errors.Join(problems[:min(len(problems), maxProblems)]...)
}

// Value is the scalar that holds the reference, or its name.
func (u Use) Value() *document.Node { return u.place().Node }
