package clients

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// imagePolicySince is the minor version of the first Kyverno whose ImageValidatingPolicy can replace a ClusterPolicy.
// Before it, that kind pins no digest, and calls Sigstore's servers even to check a key.
const imagePolicySince = 19

var kyvernoVersion = regexp.MustCompile(`^v?1\.(\d{1,3})(\.|$)`)

const kyvernoHeader = `# Admits a pod only if each image that it takes from the mirror has the mirror's signature.
# Images with other names are not checked, so point workloads at the mirror with "fixarch rewrite".
# If the mirror has a password, name a pull secret in Kyverno's namespace under %s.secrets.
`

// kyverno writes the kind of policy that suits Kyverno's version. With none, that is the one which has been tried.
func (s *site) kyverno() error {
	var minor int
	if match := kyvernoVersion.FindStringSubmatch(s.RuntimeVersion); match != nil {
		minor, _ = strconv.Atoi(match[1])
	} else if s.RuntimeVersion != "" {
		return fmt.Errorf("--runtime-version %q: write Kyverno's own version, not its chart's, like 1.17 or 1.19.2",
			s.RuntimeVersion)
	}
	signer, err := s.kyvernoSigner()
	if err != nil {
		return err
	}
	if !s.plainHTTP() && s.registry.CA != "" {
		s.warn("Kyverno must trust the mirror's CA too: add %s to its certificates", s.registry.CA)
	}
	if minor >= imagePolicySince {
		s.imageValidatingPolicy(signer)
		return nil
	}
	if s.RuntimeVersion == "" {
		s.warn("Kyverno has deprecated ClusterPolicy: for 1.%d or later, --runtime-version gives an "+
			"ImageValidatingPolicy", imagePolicySince)
	}
	s.clusterPolicy(signer)
	return nil
}

// policySigner is who must have signed: a key, or else an identity.
type policySigner struct {
	// key is a PEM that ends in a line break. A signature may be of SHA-256, or of otherHash if that is set.
	key, otherHash          string
	identity, issuer, rekor string
	ownSigstore             bool
}

func (s *site) kyvernoSigner() (policySigner, error) {
	signing := s.Config.Signing
	switch {
	case signing == nil:
		return policySigner{}, errors.New("the mirror is unsigned, so there is nothing for Kyverno to check: " +
			s.outside("add signing.key"))
	case !slices.Contains(signing.Formats, "sig"):
		return policySigner{}, errors.New("the policy reads signatures in the sig format: " +
			s.outside("add sig to signing.formats"))
	case signing.PublicKeyRef() != "":
		key, err := s.PublicKey(signing.PublicKeyRef())
		return policySigner{key: strings.TrimSpace(string(key)) + "\n", otherHash: s.otherHash(key)}, err
	case signing.Identity == "":
		return policySigner{}, errors.New(
			"the policy must name who signs: add signing.public-key, or signing.identity and issuer")
	}
	return policySigner{
		identity: signing.Identity, issuer: signing.Issuer, rekor: cmp.Or(signing.Rekor, "https://rekor.sigstore.dev"),
		ownSigstore: signing.TrustedRoot != "",
	}, nil
}

func (s *site) clusterPolicy(signer policySigner) {
	entries := fmt.Sprintf("- keyless:\n    subject: %q\n    issuer: %q\n    rekor: {url: %q}\n",
		signer.identity, signer.issuer, signer.rekor)
	if signer.key != "" {
		entries = "- keys:\n    publicKeys: |\n" + indent(6, signer.key) +
			"    rekor: {ignoreTlog: true}\n    ctlog: {ignoreSCT: true}\n"
	}
	var count, registry string
	if signer.otherHash != "" {
		// Kyverno also has this setting beside keys, and overwrites that with the one under keys.
		entries += entries + "    signatureAlgorithm: " + signer.otherHash + "\n"
		count = "              count: 1\n"
	}
	if s.plainHTTP() {
		registry = "          imageRegistryCredentials: {allowInsecureRegistry: true}\n"
	}
	if signer.ownSigstore {
		s.warn("Kyverno trusts the public Sigstore: for your own, point its --tufMirror and --tufRoot at that")
	}
	s.file("kyverno.yaml", kyvernoHeader+`apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: fixarch-signatures
spec:
  background: false
  rules:
    - name: signed-by-the-mirror
      match:
        any:
          - resources: {kinds: [Pod]}
      verifyImages:
        - imageReferences: [%q]
          failureAction: Enforce
          required: true
          mutateDigest: true
%s          attestors:
            - entries:
%s%s`, "imageRegistryCredentials", s.mirror+"/*", registry, indent(16, entries), count)
}

// globBrackets escapes those of an IPv6 address.
var globBrackets = strings.NewReplacer("[", `\[`, "]", `\]`)

func (s *site) imageValidatingPolicy(signer policySigner) {
	withKey := func(name, hash string) string {
		return fmt.Sprintf("- name: %s\n  cosign:\n    key:\n      hashAlgorithm: %s\n      data: |\n%s"+
			"    ctlog: {insecureIgnoreTlog: true, insecureIgnoreSCT: true}\n", name, hash, indent(8, signer.key))
	}
	attestors, names := withKey("mirror", "sha256"), "attestors.mirror"
	switch {
	case signer.key == "":
		attestors = fmt.Sprintf("- name: mirror\n  cosign:\n    keyless:\n      identities:\n"+
			"        - subject: %q\n          issuer: %q\n    ctlog: {url: %q}\n",
			signer.identity, signer.issuer, signer.rekor)
	case signer.otherHash != "":
		attestors += withKey(signer.otherHash, signer.otherHash)
		names += ", attestors." + signer.otherHash
	}
	var registry string
	if s.plainHTTP() {
		registry = "  credentials: {allowInsecureRegistry: true}\n"
	}
	if signer.ownSigstore {
		s.warn("Kyverno trusts the public Sigstore: for your own, add its tuf.mirror and tuf.root under cosign")
	}
	s.file("kyverno.yaml", kyvernoHeader+`apiVersion: policies.kyverno.io/v1
kind: ImageValidatingPolicy
metadata:
  name: fixarch-signatures
spec:
  validationActions: [Deny]
  evaluation:
    background: {enabled: false}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers]
  matchImageReferences:
    - glob: %q
  validationConfigurations: {required: true, mutateDigest: true, verifyDigest: true}
%s  attestors:
%s  validations:
    - message: an image from the mirror lacks the mirror's signature
      expression: >-
        (images.containers + images.initContainers + images.ephemeralContainers)
        .filter(image, image.startsWith(%q))
        .all(image, verifyImageSignatures(image, [%s]) > 0)
`, "credentials", globBrackets.Replace(s.mirror)+"/*", registry, indent(4, attestors), s.mirror+"/", names)
}
