package config

import "cmp"

// KeepsAttestations reports whether the attestation entries of an image's index go on the mirror. An image that is
// published unchanged always keeps them.
func (c *Config) KeepsAttestations(image *Image) bool {
	return image.Verbatim() || *cmp.Or(image.Attestations, c.Attestations, new(true))
}

// checkAttestations refuses `attestations: false` where it could do nothing.
func (c *Config) checkAttestations(s section) {
	const why = "an import changes no digest, so set `attestations: false` on the mirror that is exported"
	if c.Imported && c.Attestations != nil && !*c.Attestations {
		s.reject("attestations", why)
	}
	for _, image := range c.Images {
		switch {
		case image.Attestations == nil || *image.Attestations:
		case c.Imported:
			s.failAt(image.Line, why)
		case image.Verbatim():
			s.failAt(image.Line, "attestations %s", changesACopy)
		}
	}
}
