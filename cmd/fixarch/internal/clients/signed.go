package clients

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"path"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
)

// signedRoutes leads each name that a node asks for, the mirror's own among them, to the name that is signed.
// Those differ by more than the routes where the signatures were made for another mirror.
func (s *site) signedRoutes(routes map[string]string) map[string]string {
	signedAs := s.Config.Signing.SignedAs
	signed := map[string]string{s.mirror: s.mirror}
	for asked, place := range routes {
		signed[asked] = place
	}
	if signedAs == "source" {
		return s.routesToSources(signed)
	}
	for asked, place := range signed {
		if signedAs != "" {
			signed[asked] = signedAs + strings.TrimPrefix(place, s.mirror)
		}
	}
	return signed
}

// routesToSources is for a folder mirror's signatures, whose names have no prefix in common.
func (s *site) routesToSources(routes map[string]string) map[string]string {
	signed := map[string]string{}
	for repository, name := range s.signedRepositories() {
		for asked, place := range routes {
			rest, under := strings.CutPrefix(s.under(repository)+"/", place+"/")
			// A repository's own route comes before its host's.
			if full := path.Join(asked, rest); under && (rest == "" || routes[full] == "") {
				signed[full] = name
			}
		}
	}
	return signed
}

// signedRepositories has, for each repository, the one under which a folder mirror signs its tags: the source's if that
// ends in the same name, and otherwise one under localhost.
func (s *site) signedRepositories() map[string]string {
	signed := map[string]string{}
	for _, t := range s.targets {
		for _, name := range t.Names {
			repository, tag := config.SplitName(name)
			source := t.Source.Host + "/" + t.Source.Repository
			sameTag := t.Source.Tag == "" || t.Source.Tag == tag
			if t.Source.Host == "" || !sameTag || !strings.HasSuffix(source, "/"+repository) {
				source = "localhost/" + repository
			}
			if signed[repository] == "" {
				signed[repository] = source
			} else if signed[repository] != source {
				s.warn("the policy rejects %s, which is signed under another name than its repository's other tags: "+
					"outside, add %s to signing.identities", name, s.mirror)
			}
		}
	}
	return signed
}

// otherHash names the hash that the mirror's signatures may have in place of SHA-256, or gives "". A cloud's KMS signs
// only with the own hash of a P-384 or P-521 key, and a config without the private key does not say where that is.
func (s *site) otherHash(publicKey []byte) string {
	scheme, _, isURI := strings.Cut(s.Config.Signing.Key, "://")
	fixesHash := s.Config.Signing.Key == "" || isURI && scheme != "env" && scheme != "hashivault"
	block, _ := pem.Decode(publicKey)
	if !fixesHash || block == nil {
		return ""
	}
	parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
	if key, ok := parsed.(*ecdsa.PublicKey); ok {
		return map[string]string{"P-384": "sha384", "P-521": "sha512"}[key.Params().Name]
	}
	return ""
}
