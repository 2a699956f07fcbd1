package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

// The reasons for which several rules list a text.
const (
	noTag       = "it has no tag or digest"
	hasVariable = "it holds a variable or a pattern"
	notAnImage  = "nothing around it says that it is an image"
	isWritten   = "it stands for an image to write"
	isExample   = "it is an example"
	isPrefix    = "it may be only the start of a name: list the images under it yourself"
)

func trimmed(n *document.Node) document.Excerpt {
	text := strings.TrimSpace(n.Value)
	from := strings.Index(n.Value, text)
	return n.Whole().Slice(from, from+len(text))
}

// readListed takes an item of a list of references, which may also name an archive or a chart.
func (f *finder) readListed(e document.Excerpt) {
	if ref, err := config.ParseReference(e.Text()); err != nil {
		f.fail(e, err)
	} else {
		f.take(Use{Reference: ref, whole: e})
	}
}

// readRequired takes a container's image.
func (f *finder) readRequired(e document.Excerpt, p place) {
	ref, err := config.ParseReference(e.Text())
	switch {
	case err == nil:
		f.take(Use{Reference: ref, whole: e})
	case template.MatchString(e.Text()):
		noteParameters(f.parameters.run, e.Text())
		f.doubt(e, hasVariable)
	case p.embedding > 0:
		f.doubt(e, "it is not a valid reference")
	default:
		f.fail(e, err)
	}
}

// readValue reads the value of a key, variable or flag, whose name says how readily to take it.
func (f *finder) readValue(e document.Excerpt, p place) {
	switch text := e.Text(); {
	case p.inSecret:
		f.listFull(e, "it is in a Secret")
	case bareDigest.MatchString(text) && (mentionsImage(p.key) || !checksumName.MatchString(p.key)):
		f.doubt(e, "it is a digest with no repository: list its image yourself")
	case mentionsImage(p.key):
		f.readNamed(e, p)
	case isStartOfName(text, p.key):
		f.doubt(e, isPrefix)
	case !f.readSeveral(e, p, full):
		f.readText(e, p)
	}
}

// isStartOfName reports whether a setting gives the registry or path under which a program looks for its images.
func isStartOfName(text, name string) bool {
	return strings.ContainsAny(text, ".:") && namesPrefix(name) && startsNames(text)
}

// startsNames reports whether a text is a host, perhaps with a path, that an image's name could follow.
func startsNames(text string) bool {
	if text == "" {
		return false
	}
	_, shape := shapeOf(strings.TrimSuffix(text, "/") + "/app")
	return shape == untagged
}

// readNamed reads a value whose name has to do with images.
func (f *finder) readNamed(e document.Excerpt, p place) {
	text := e.Text()
	ref, shape := shapeOf(text)
	switch single := namesImage(p.key); {
	case shape == word && !single && !isImageList(p.key) && !isVersion(ref.Tag): // such as IMAGE_CACHE=redis:6379
	case shape >= word || shape == untagged && single && !p.needsTag:
		f.offer(Use{Reference: ref, whole: e}, p)
	case shape == untagged || shape == bare && single && !isSetting(text):
		f.doubt(e, noTag)
	case isStartOfName(text, p.key):
		f.doubt(e, isPrefix)
	case single && template.MatchString(text):
		f.doubt(e, hasVariable)
	case f.readSeveral(e, p, word):
	case single && mistyped.MatchString(text):
		f.doubt(e, "it is not a valid reference")
	default:
		f.readText(e, p)
	}
}

// mistyped matches one word that has a path and then a tag or digest, and is no URL.
var mistyped = regexp.MustCompile(`^[\w.-]+(:\d+)?/[\w./-]+[:@]\S*$`)

func isSetting(text string) bool {
	isNumber := strings.Trim(text, "0123456789.") == ""
	return isNumber || slices.Contains([]string{"true", "false", "yes", "no", "none"}, text)
}

// readSeveral takes a value that is nothing but references of some shape or a surer one, each perhaps after a NAME=.
func (f *finder) readSeveral(e document.Excerpt, p place, least shape) bool {
	if !mayHold(e.Text(), least) || strings.Contains(e.Text(), "://") {
		return false
	}
	var uses []Use
	for _, item := range f.split(e, wordPattern) {
		name, value := cutName(item)
		ref, shape := shapeOf(value.Text())
		if shape < least || strings.ContainsAny(name, ":?") {
			return false
		}
		p.objection = cmp.Or(p.objection, objectionTo(name))
		uses = append(uses, Use{Reference: ref, whole: value})
	}
	for _, use := range uses {
		f.offer(use, p)
	}
	return len(uses) > 0
}
