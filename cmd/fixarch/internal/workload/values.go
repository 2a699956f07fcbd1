package workload

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

const (
	noTag       = "it has no tag or digest"
	hasVariable = "it holds a variable or a pattern"
	notAnImage  = "nothing around it says that it is an image"
)

var (
	wordPattern     = regexp.MustCompile(`[^\s"',;()\[\]<>\x60]+`)
	argumentPattern = regexp.MustCompile(`[^\s"']+(["'][^\s"']+)?`)
	// outputFlag matches the flags with which builders name what they push.
	outputFlag = regexp.MustCompile(`^--?(destination|dest|output|tag|t|cache-to|cache-repo)$`)
)

func trimmed(n *document.Node) document.Excerpt {
	text := strings.TrimSpace(n.Value)
	from := strings.Index(n.Value, text)
	return n.Whole().Slice(from, from+len(text))
}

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

// withoutName gives what follows the last equals sign.
func withoutName(e document.Excerpt) document.Excerpt {
	return e.Slice(strings.LastIndex(e.Text(), "=")+1, len(e.Text()))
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
		f.doubt(e, hasVariable)
	case p.embedding > 0:
		f.doubt(e, "it is not a valid reference")
	default:
		f.fail(e, err)
	}
}

// readValue reads the value of a key, variable or flag, whose name says how readily to take it.
func (f *finder) readValue(e document.Excerpt, p place) {
	text := e.Text()
	if p.inSecret {
		f.search(e, full, "it is in a Secret")
		return
	}
	if !mentionsImage(p.key) {
		f.search(e, short, notAnImage)
		return
	}
	ref, shape := shapeOf(text)
	switch single := namesImage(p.key); {
	case shape == word && !single && !isImageList(p.key): // such as IMAGE_CACHE=redis:6379
	case shape >= word || shape == untagged && single:
		f.take(Use{Reference: ref, whole: e})
	case shape == untagged || shape == bare && single && !isSetting(text):
		f.doubt(e, noTag)
	case single && template.MatchString(text):
		f.doubt(e, hasVariable)
	case f.readSeveral(e):
	case single && mistyped.MatchString(text):
		f.doubt(e, "it is not a valid reference")
	default:
		f.search(e, short, notAnImage)
	}
}

// mistyped matches one word that has a path and then a tag or digest, and is no URL.
var mistyped = regexp.MustCompile(`^[\w.-]+(:\d+)?/[\w./-]+[:@]\S*$`)

func isSetting(text string) bool {
	isNumber := strings.Trim(text, "0123456789.") == ""
	return isNumber || slices.Contains([]string{"true", "false", "yes", "no", "none"}, text)
}

// readSeveral takes a value that is nothing but references, each perhaps after a NAME=.
func (f *finder) readSeveral(e document.Excerpt) bool {
	var uses []Use
	for _, item := range f.split(e, wordPattern) {
		item = withoutName(item)
		ref, shape := shapeOf(item.Text())
		if shape < word {
			return false
		}
		uses = append(uses, Use{Reference: ref, whole: item})
	}
	for _, use := range uses {
		f.take(use)
	}
	return len(uses) > 0
}

// search lists the words that look like images. Among other words, only a full reference does.
func (f *finder) search(e document.Excerpt, alone shape, reason string) {
	if text := e.Text(); !strings.Contains(text, ":") || !strings.ContainsAny(text, "/@") {
		return
	}
	words := f.split(e, wordPattern)
	least := full
	if len(words) == 1 {
		least = alone
	}
	for _, item := range words {
		item = withoutName(item)
		text := strings.TrimRight(item.Text(), ".:")
		name := strings.TrimPrefix(strings.TrimPrefix(text, "docker://"), "oci://")
		if _, shape := shapeOf(strings.ReplaceAll(name, "+", "_")); shape >= least {
			f.doubt(item.Slice(0, len(text)), reason)
		}
	}
}

// readCommand reads a command line, as a list or as one text, or a list of NAME=VALUE.
func (f *finder) readCommand(n *document.Node, p place) {
	var flag string
	for _, item := range n.List() {
		if !f.mayRead(item) {
			return
		}
		if item.Kind != document.Scalar {
			f.walk(item, p)
			continue
		}
		for _, argument := range f.split(item.Whole(), argumentPattern) {
			text := argument.Text()
			name, _, assigns := strings.Cut(text, "=")
			if assigns {
				value := strings.TrimLeft(text[len(name)+1:], `"'`)
				f.readArgument(name, argument.Slice(len(text)-len(value), len(text)), p)
			} else {
				f.readArgument(flag, argument, p)
			}
			flag = ""
			// Only a name can tell a flag's value from the next argument.
			if strings.HasPrefix(text, "-") && !assigns && mentionsImage(text) {
				flag = text
			}
		}
	}
}

func (f *finder) readArgument(name string, value document.Excerpt, p place) {
	switch {
	case outputFlag.MatchString(name):
		f.search(value, short, "the flag names an image to write")
		return
	case strings.HasPrefix(name, "-"):
		if ref, shape := shapeOf(value.Text()); shape == full {
			f.take(Use{Reference: ref, whole: value})
			return
		}
	}
	f.readValue(value, p.under(name))
}

// shape is how much a text by itself looks like an image reference. Each is surer than the one before.
type shape int

const (
	// other is anything else, such as a URL, an address or a path.
	other shape = iota
	// bare has neither host nor tag: nginx, team/app.
	bare
	// untagged has a host: example.com/team/app.
	untagged
	// word has a tag and no slash, as an address has: nginx:1.27.
	word
	// short has a tag and no host: team/app:1.
	short
	// full has a host and a tag, or a digest.
	full
)

var (
	address    = regexp.MustCompile(`^(localhost|[^/]*\.[^/]*):\d+$|^[\d.:/]+$|^sha(256|512):`)
	pictureExt = regexp.MustCompile(`\.(png|jpe?g|gif|svg|webp|ico|iso|img|qcow2|html?)$`)
	template   = regexp.MustCompile(`\$[{(\w]|\{\{|\*`)
)

func shapeOf(text string) (config.Reference, shape) {
	const maxLength = 512
	if text == "" || len(text) > maxLength || strings.Contains(text, "://") || address.MatchString(text) {
		return config.Reference{}, other
	}
	ref, err := config.ParseReference(text)
	first, _, hasSlash := strings.Cut(text, "/")
	hasHost := hasSlash && (strings.ContainsAny(first, ".:") || first == "localhost")
	switch {
	case err != nil || ref.Host == "" || ref.Tag == "" && pictureExt.MatchString(text):
		return ref, other
	case ref.Digest != "" || ref.Tag != "" && hasHost:
		return ref, full
	case ref.Tag != "" && hasSlash:
		return ref, short
	case ref.Tag != "":
		return ref, word
	case hasHost:
		return ref, untagged
	}
	return ref, bare
}

var (
	// imageWord finds the word in snake, kebab, dotted and camel case.
	imageWord = regexp.MustCompile(`((^|[^A-Za-z])(images?|img)|Images?|Img|IMAGES?|(^|_)IMG)($|[^a-z])`)
	imageName = regexp.MustCompile(`(?i)(image|img)([-_.]?(name|ref|reference|url|uri))?$|^RELATED_IMAGES?_`)
	imageList = regexp.MustCompile(`(?i)images(\.\w+)?$`)
)

// mentionsImage reports whether a key, variable or flag has to do with images, as IMAGE_REGISTRY has.
func mentionsImage(name string) bool {
	return mayMention(name) && imageWord.MatchString(name) || namesImage(name)
}

// namesImage reports whether its value should be one image, as that of sidecarImage should.
func namesImage(name string) bool { return mayMention(name) && imageName.MatchString(name) }

func isImageList(name string) bool { return mayMention(name) && imageList.MatchString(name) }

// mayMention is a quick test, which spares the patterns nearly every key of a large file.
func mayMention(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "image") || strings.Contains(name, "img")
}
