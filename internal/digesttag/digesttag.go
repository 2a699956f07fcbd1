// Package digesttag names and recognises the tags that hold a digest's signatures, attestations, SBOMs and
// referrers, such as sha256-HEX.sig.
package digesttag

import (
	"regexp"

	"github.com/opencontainers/go-digest"
)

// hexDigits is how much of a digest a tag has. All of a longer one would not fit.
const hexDigits = 64

// tagPattern has a stem and a suffix. Released versions let an image's tag start with a SHA-384 digest, so there only
// the suffixes that an attachment can have count.
var tagPattern = regexp.MustCompile(`^(?:(sha(?:256|512)-[0-9a-f]{64}).*|(sha384-[0-9a-f]{64})(?:\..*)?)$`)

// Of is the tag that holds one kind of a digest's attachments. With no suffix it is the stem of them all.
func Of(subject digest.Digest, suffix string) string {
	return subject.Algorithm().String() + "-" + subject.Encoded()[:hexDigits] + suffix
}

// Parse splits a digest tag into the stem that stands for its subject, and the rest.
func Parse(tag string) (stem, suffix string, ok bool) {
	match := tagPattern.FindStringSubmatch(tag)
	if match == nil {
		return "", "", false
	}
	stem = match[1] + match[2]
	return stem, tag[len(stem):], true
}

// Is reports whether a tag is a digest tag.
func Is(tag string) bool { return tagPattern.MatchString(tag) }
