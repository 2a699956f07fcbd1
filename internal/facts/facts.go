// Package facts is what an export archive says of its mirror, so that an images.yaml can be written behind the gap.
// It is never a copy of the first one, which may hold secrets. Nobody signs the facts, so none is trusted.
package facts

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
)

// File is the member of an archive that holds its Mirror.
const File = "facts.json"

// Mirror is the facts of one export.
type Mirror struct {
	Flatten  bool `json:"flatten,omitempty"`
	KeepHost bool `json:"keep-host,omitempty"`
	// Signing is nil for a mirror that is not signed.
	Signing *Signing `json:"signing,omitempty"`
	Images  []Image  `json:"images"`
}

// Signing is how to check the signatures. It has neither a key nor an identity if the export had none.
type Signing struct {
	// SignedAs has the places whose names the signatures carry: host[/prefix], or "source".
	SignedAs []string `json:"signed-as"`
	Formats  []string `json:"formats"`
	// PublicKey is PEM, and TrustedRoot the trusted_root.json that goes with a keyless identity.
	PublicKey   string `json:"public-key,omitempty"`
	Identity    string `json:"identity,omitempty"`
	Issuer      string `json:"issuer,omitempty"`
	TrustedRoot string `json:"trusted-root,omitempty"`
}

// Image is one source, with its names and the settings by which it was judged.
type Image struct {
	Source string   `json:"source"`
	Names  []string `json:"names"`
	// Copy means that it was published unchanged, whatever was found.
	Copy bool `json:"copy,omitempty"`
	// Recipe is the name of a built-in one.
	Recipe string      `json:"recipe,omitempty"`
	Allow  []Allowance `json:"allow,omitempty"`
}

// Allowance accepts a finding.
type Allowance struct {
	Code   string `json:"code"`
	Path   string `json:"path,omitempty"`
	Reason string `json:"reason"`
}

// ImageOf takes the facts from an entry of images.yaml.
func ImageOf(entry *config.Image, source config.Reference, names []string) Image {
	image := Image{Source: source.String(), Names: names, Copy: entry.Strategy == config.Copy}
	if entry.Recipe != nil {
		image.Recipe = entry.Recipe.Name
	}
	for _, a := range entry.Allow {
		image.Allow = append(image.Allow, Allowance{Code: string(a.Code), Path: a.Path, Reason: a.Reason})
	}
	return image
}

// Archive is all that a site's files are written from.
type Archive struct {
	Mirror
	Lock *lock.File
	// Faults say, for each name that is not signed or not as the lock has it, what is wrong.
	Faults []string
}

// Parse reads the facts, and leaves nothing in the key's text but the key.
func Parse(data []byte) (*Mirror, error) {
	m := &Mirror{}
	if err := json.Unmarshal(data, m); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(m.Images, func(image Image) bool { return len(image.Names) == 0 }) {
		return nil, errors.New("an image has no name")
	}
	if m.Signing == nil {
		return m, nil
	}
	if len(m.Signing.SignedAs) == 0 || len(m.Signing.Formats) == 0 {
		return nil, errors.New("it does not say which names and formats are signed")
	}
	if block, _ := pem.Decode([]byte(m.Signing.PublicKey)); block != nil {
		m.Signing.PublicKey = string(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
	}
	return m, nil
}

// Fingerprint is the digest of a PEM key's DER bytes, or "" for any other text.
func Fingerprint(key string) digest.Digest {
	block, _ := pem.Decode([]byte(key))
	if block == nil {
		return ""
	}
	return digest.FromBytes(block.Bytes)
}

// Signer words who signs, for people to compare on both sides of the gap. It is "" if that is not known.
func (s *Signing) Signer() string {
	switch {
	case s == nil:
		return ""
	case s.PublicKey != "":
		return "the key with the fingerprint " + Fingerprint(s.PublicKey).String()
	case s.Identity != "":
		return fmt.Sprintf("%s of %s, under the trusted root with the fingerprint %s",
			s.Identity, s.Issuer, digest.FromString(s.TrustedRoot))
	}
	return ""
}
