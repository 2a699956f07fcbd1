// Package digesttag names and recognises the tags that hold a digest's signatures, attestations, SBOMs and
// referrers, such as sha256-HEX.sig.
package digesttag

import (
	"regexp"

	"github.com/opencontainers/go-digest"
)

// hexDigits is how much of a digest a tag has. All of a longer one would not fit.
const hexDigits = 64

var stemPattern = regexp.MustCompile(`^sha(256|384|512)-[0-9a-f]{64}`)

// Of is the tag that holds one kind of a digest's attachments. With no suffix it is the stem of them all.
func Of(subject digest.Digest, suffix string) string {
	return subject.Algorithm().String() + "-" + subject.Encoded()[:hexDigits] + suffix
}

// Parse splits a digest tag into the stem that stands for its subject, and the rest.
func Parse(tag string) (stem, suffix string, ok bool) {
	stem = stemPattern.FindString(tag)
	if stem == "" {
		return "", "", false
	}
	return stem, tag[len(stem):], true
}

// Is reports whether a tag is a digest tag.
func Is(tag string) bool { return stemPattern.MatchString(tag) }
