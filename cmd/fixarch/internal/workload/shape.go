package workload

import (
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
)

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
	bareDigest = regexp.MustCompile(`^@?sha(256|384|512):[0-9a-f]{64,128}$`)
	// kubernetesName matches a taint, a well-known label with its value, and an API version with its kind. All three
	// are spelled like a reference.
	kubernetesName = regexp.MustCompile(
		`:(NoSchedule|PreferNoSchedule|NoExecute)$|^([^/]*\.)?kubernetes\.io/|^[^/]*/v\d+((alpha|beta)\d+)?:[A-Z]`)
)

// mayHold is a quick test for a reference with a tag or digest, which spares the patterns most values of a large file.
func mayHold(text string, least shape) bool {
	return strings.Contains(text, ":") && (least == word || strings.ContainsAny(text, "/@"))
}

// isNoName is a quick test for what no reference can be, such as a time or IfNotPresent.
func isNoName(text string) bool {
	colons := strings.Count(text, ":")
	return !strings.ContainsAny(text, "/@") && (colons > 1 || colons == 0 && strings.ToLower(text) != text)
}

// maxReference is the length past which a text is not tried as a reference.
const maxReference = 512

func shapeOf(text string) (config.Reference, shape) {
	if text == "" || len(text) > maxReference || strings.Contains(text, "://") || isNoName(text) ||
		address.MatchString(text) {
		return config.Reference{}, other
	}
	ref, err := config.ParseReference(text)
	first, _, hasSlash := strings.Cut(text, "/")
	hasHost := hasSlash && (strings.ContainsAny(first, ".:") || first == "localhost")
	switch {
	case err != nil || ref.Host == "" || ref.Tag == "" && pictureExt.MatchString(text):
		return ref, other
	case kubernetesName.MatchString(text):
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
