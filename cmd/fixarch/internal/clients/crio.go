package clients

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (s *site) criO() error {
	routes := s.routes()
	insecure := ""
	var registries strings.Builder
	if s.plainHTTP() {
		insecure = "insecure = true\n"
		fmt.Fprintf(&registries, "\n[[registry]]\nlocation = %q\n%s", s.mirror, insecure)
	}
	for _, prefix := range slices.Sorted(maps.Keys(routes)) {
		fmt.Fprintf(&registries, "\n[[registry]]\nprefix = %q\nlocation = %q\n%s", prefix, routes[prefix], insecure)
	}
	certificates := "/etc/containers/certs.d/" + s.Config.Mirror.Host
	s.copyCertificates(certificates, certificates)
	advice := "# If the mirror has a password, run \"podman login --authfile /etc/crio/auth.json " +
		s.Config.Mirror.Host + "\",\n" +
		"# and set global_auth_file and pause_image_auth_file to that file under [crio.image].\n"
	s.file("/etc/containers/registries.conf.d/50-fixarch.conf",
		"# Every pull under these prefixes goes to the mirror, with no fallback.\n%s%s", advice, registries.String())
	s.crioDropIn()
	if s.release.Version != "" {
		s.need("CRI-O", s.release.Images(s.Config.Flatten)...)
	}
	s.checkRoutes("CRI-O", routes)
	return s.signaturePolicy(routes)
}

const policyFile = "/etc/containers/policy.json"

func (s *site) crioDropIn() {
	var keys string
	if pause := s.pause("CRI-O"); pause != "" {
		keys = fmt.Sprintf("pause_image = %q\n", pause)
	}
	// CRI-O's packages point it at a policy of their own, which accepts everything.
	if s.whyNoPolicy() == "" {
		keys += fmt.Sprintf("signature_policy = %q\n", policyFile)
	}
	if keys != "" {
		s.file("/etc/crio/crio.conf.d/50-fixarch.conf", "[crio.image]\n%s", keys)
	}
}

type policy struct {
	Default    []requirement `json:"default"`
	Transports struct {
		Docker map[string][]requirement `json:"docker"`
	} `json:"transports"`
}

type requirement struct {
	Type     string `json:"type"`
	KeyData  []byte `json:"keyData,omitempty"`
	Identity *remap `json:"signedIdentity,omitempty"`
}

type remap struct {
	Type         string `json:"type"`
	Prefix       string `json:"prefix"`
	SignedPrefix string `json:"signedPrefix"`
}

// whyNoPolicy says why CRI-O cannot check the mirror's signatures, or gives "".
func (s *site) whyNoPolicy() string {
	switch signing := s.Config.Signing; {
	case signing == nil:
		return "the mirror is unsigned: " + s.outside("add signing.key")
	case signing.Key == "" && signing.PublicKey == "":
		return "CRI-O's policy cannot express a keyless workflow identity: " +
			s.outside("add signing.key beside keyless")
	case signing.PublicKeyRef() == "":
		return "the key is in a variable: add signing.public-key"
	case !slices.Contains(signing.Formats, "sig"):
		return "CRI-O does not read Sigstore bundles: " + s.outside("add sig to signing.formats")
	}
	return ""
}

// signaturePolicy writes CRI-O's policy, which remaps names: the policy sees the name that was asked for, and the
// signature holds the mirror's.
func (s *site) signaturePolicy(routes map[string]string) error {
	if why := s.whyNoPolicy(); why != "" {
		s.warn("there is no signature policy, because %s", why)
		return nil
	}
	key, err := s.PublicKey(s.Config.Signing.PublicKeyRef())
	if err != nil {
		return err
	}
	if hash := s.otherHash(key); hash != "" {
		s.warn("CRI-O checks only signatures of sha256, and in a cloud's KMS this key signs with %s: "+
			"if it is in one, %s", hash, s.outside("change to a P-256 key"))
	}
	p := policy{Default: []requirement{{Type: "reject"}}}
	p.Transports.Docker = map[string][]requirement{}
	for asked, signed := range s.signedRoutes(routes) {
		p.Transports.Docker[asked] = []requirement{{Type: "sigstoreSigned", KeyData: key}}
		if asked != signed {
			p.Transports.Docker[asked][0].Identity = &remap{"remapIdentity", asked, signed}
		}
	}
	s.file("/etc/containers/registries.d/fixarch.yaml",
		"docker:\n  %q:\n    use-sigstore-attachments: true\n", s.mirror)
	content, err := json.MarshalIndent(p, "", "  ")
	s.file(policyFile, "%s\n", content)
	return err
}
