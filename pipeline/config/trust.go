package config

import (
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/recipes"
)

func (t *Trust) finish(s section) {
	t.Key = s.pathOrURL(t.Key)
	t.TrustedRoot = s.path(t.TrustedRoot)
	keyless := t.Identity != "" || t.IdentityMatch != ""
	switch {
	case (t.Key != "") == keyless || keyless != (t.Issuer != ""):
		s.reject("", "verify needs either key, or both identity and issuer; identity-match may stand for identity")
	case t.Identity != "" && t.IdentityMatch != "":
		s.reject("identity-match", "identity-match stands for identity: remove one of the two")
	case keyless:
		s.forbid("applies only to a key: remove it", "hash")
	}
	pattern := t.ForTag("1").IdentityMatch
	for _, pattern := range []string{pattern, "(?:" + pattern + ")"} {
		if _, err := regexp.Compile(pattern); err != nil {
			s.reject("identity-match", "identity-match takes a regular expression, such as '.*@example\\.com': %v", err)
			return
		}
	}
}

// ForTag fills in {tag} and {version} for a source with that tag. In IdentityMatch they match only their own text.
func (t *Trust) ForTag(tag string) Trust {
	literal := func(text string) string { return "(?:" + regexp.QuoteMeta(text) + ")" }
	filled := *t
	filled.Identity = expandTag(t.Identity, tag)
	filled.IdentityMatch = strings.NewReplacer("{tag}", literal(tag), "{version}", literal(recipes.Version(tag))).
		Replace(t.IdentityMatch)
	return filled
}

// checkVerify refuses an identity that depends on a tag which the source does not have.
func (i *Image) checkVerify(s section) {
	if i.Verify != nil && i.Verify.ForTag("") != *i.Verify && i.Source.Tag == "" && !s.has("tags") {
		s.reject("verify", "verify uses {tag} or {version}, and the source has no tag: "+
			"add one, as in NAME:TAG@DIGEST, or write the identity out")
	}
}
