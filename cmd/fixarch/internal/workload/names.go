package workload

import (
	"regexp"
	"strings"
)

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
	const lower = 'a' - 'A'
	for i := 0; i+2 < len(name); i++ {
		if name[i]|lower == 'i' && name[i+1]|lower == 'm' && (name[i+2]|lower == 'a' || name[i+2]|lower == 'g') {
			return true
		}
	}
	return false
}

var (
	// outputName matches the flags, keys and variables with which builders name what they push.
	outputName = regexp.MustCompile(`(?i)^-t$|^-*(tags?|cache[-_]?(to|repo))$|` +
		`(^-*|image[-_.]?)(destination|dest|dst|output|push[-_]?to)$|` +
		`(^|[-_.])(destination|dest|dst|output)[-_.]?(image|img)([-_.]?(name|ref|reference|url|uri))?$`)
	labelName = regexp.MustCompile(`(?i)(selector|label|taint|toleration)s?$`)
	// prefixName matches the settings to which a program adds the rest of an image's name.
	prefixName   = regexp.MustCompile(`(?i)(registry|repository|repo|(^|[-_.])hub)([-_.]?(url|prefix))?$`)
	checksumName = regexp.MustCompile(`(?i)checksum|hash`)
)

func namesPrefix(name string) bool {
	lower := strings.ToLower(name)
	mayMatch := strings.Contains(lower, "reg") || strings.Contains(lower, "repo") || strings.Contains(lower, "hub")
	return mayMatch && prefixName.MatchString(name)
}

// objectionTo says why a value of this name is nothing that a node pulls. It is "" for most names.
func objectionTo(name string) string {
	switch {
	case outputName.MatchString(name):
		return isWritten
	case labelName.MatchString(name) && !mentionsImage(name):
		return "it stands where a label does"
	}
	return ""
}
