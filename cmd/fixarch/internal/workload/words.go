package workload

import (
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

var (
	wordPattern = regexp.MustCompile(`[^\s"',;()\[\]<>\x60]+`)
	versionTag  = regexp.MustCompile(`^(v?\d+\.\d+(\.\d+)?|v\d+|latest)(-|$)`)
)

// isVersion reports whether a tag could not be a port, or the second half of some other name.
func isVersion(tag string) bool { return versionTag.MatchString(tag) }

// split gives the words that a pattern finds. It counts each as a value, and gives none past the limit.
func (f *finder) split(e document.Excerpt, pattern *regexp.Regexp) (words []document.Excerpt) {
	places := pattern.FindAllStringIndex(e.Text(), max(0, f.valuesLeft+1))
	if !f.count(len(places)) {
		return nil
	}
	for _, at := range places {
		words = append(words, e.Slice(at[0], at[1]))
	}
	return words
}

// cutName splits a word at its last equals sign. One that has none is all value.
func cutName(e document.Excerpt) (name string, value document.Excerpt) {
	at := strings.LastIndex(e.Text(), "=")
	return e.Text()[:max(at, 0)], e.Slice(at+1, len(e.Text()))
}

// mention is a word of a text that has the shape of an image with a tag or digest.
type mention struct {
	at    document.Excerpt
	ref   config.Reference
	shape shape
	// after is the word before it, or the name before its equals sign.
	after string
}

func (f *finder) mentionsIn(e document.Excerpt) (mentions []mention) {
	var before string
	for _, item := range f.split(e, wordPattern) {
		name, value := cutName(item)
		if name != "" {
			before = name
		}
		text := strings.TrimRight(value.Text(), ".:}")
		if strings.Contains(text, ":") {
			plain := strings.TrimPrefix(strings.TrimPrefix(text, "docker://"), "oci://")
			if ref, shape := shapeOf(strings.ReplaceAll(plain, "+", "_")); shape >= word {
				mentions = append(mentions, mention{value.Slice(0, len(text)), ref, shape, before})
			}
		}
		if text != "" {
			before = text
		}
	}
	return mentions
}

// listFull lists only the full references in a text. In a Secret, a shorter word could be a password.
func (f *finder) listFull(e document.Excerpt, reason string) {
	if !mayHold(e.Text(), full) {
		return
	}
	for _, m := range f.mentionsIn(e) {
		if m.shape == full {
			f.doubt(m.at, reason)
		}
	}
}

// listWords lists the words that look like images. One with no host needs something more to tell it from an address.
func (f *finder) listWords(e document.Excerpt, reason string) {
	if !mayHold(e.Text(), word) {
		return
	}
	for _, m := range f.mentionsIn(e) {
		if m.shape == full || m.shape == short && m.at == e || isVersion(m.ref.Tag) || namesImage(m.after) {
			f.doubt(m.at, reason)
		}
	}
}
