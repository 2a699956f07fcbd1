package config

import (
	"regexp"
	"strings"
	"testing"
)

func TestMistakesInVerify(t *testing.T) {
	pinned := "a/b@sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]string{
		"source: a/b:1, verify: {key: a.pub, hash: md5}":                       "sha256, sha384, sha512",
		"source: a/b:1, verify: {identity: a, issuer: b, hash: sha512}":        "hash applies only to a key",
		"source: a/b:1, verify: {identity: a, identity-match: a, issuer: b}":   "remove one of the two",
		"source: a/b:1, verify: {identity-match: a}":                           "identity and issuer",
		"source: a/b:1, verify: {identity-match: a, issuer: b, key: a.pub}":    "either key",
		"source: a/b:1, verify: {identity-match: 'a)|(b', issuer: b}":          "takes a regular expression",
		`source: a/b:1, verify: {identity-match: '\Qa', issuer: b}`:            "takes a regular expression",
		"source: " + pinned + ", verify: {identity: 'a{tag}', issuer: b}":      "the source has no tag",
		"source: " + pinned + ", verify: {identity-match: '{tag}', issuer: b}": "the source has no tag",
	} {
		_, err := Read(strings.NewReader("mirror: m.example\nimages: {"+image+"}"), "images.yaml", nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", image, want, err)
		}
	}
}

func TestATagInAnIdentityIsText(t *testing.T) {
	trust := Trust{Identity: "ci@{tag}/{version}", IdentityMatch: `^ci@({tag}|r{version})$`}
	filled := trust.ForTag("v1.2-0")
	if filled.Identity != "ci@v1.2-0/1.2" {
		t.Error(filled.Identity)
	}
	for identity, want := range map[string]bool{"ci@v1.2-0": true, "ci@r1.2": true, "ci@v1x2-0": false, "ci@r102": false} {
		if regexp.MustCompile(filled.IdentityMatch).MatchString(identity) != want {
			t.Errorf("%s with %s: want %v", identity, filled.IdentityMatch, want)
		}
	}
}
