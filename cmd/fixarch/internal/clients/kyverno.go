package clients

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// kyverno writes a ClusterPolicy. The newer ImageValidatingPolicy calls Sigstore's servers even to check a key,
// which a cluster behind an air gap cannot do.
func (s *site) kyverno() error {
	attestor, err := s.kyvernoAttestor()
	if err != nil {
		return err
	}
	var registry string
	if s.plainHTTP() {
		registry = "          imageRegistryCredentials: {allowInsecureRegistry: true}\n"
	} else if s.registry.CA != "" {
		s.warn("Kyverno must trust the mirror's CA too: add %s to its certificates", s.registry.CA)
	}
	s.file("kyverno.yaml", `# Admits a pod only if each image that it takes from the mirror has the mirror's signature.
# Images with other names are not checked, so point workloads at the mirror with "fixarch rewrite".
# If the mirror has a password, name a pull secret in Kyverno's namespace under imageRegistryCredentials.secrets.
apiVersion: kyverno.io/v1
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
%s`, s.mirror+"/*", registry, indent(16, attestor))
	return nil
}

func (s *site) kyvernoAttestor() (string, error) {
	signing := s.Config.Signing
	switch {
	case signing == nil:
		return "", errors.New("the mirror is unsigned, so there is nothing for Kyverno to check: " +
			s.outside("add signing.key"))
	case !slices.Contains(signing.Formats, "sig"):
		return "", errors.New("the policy reads signatures in the sig format: " +
			s.outside("add sig to signing.formats"))
	case signing.PublicKeyRef() != "":
		key, err := s.PublicKey(signing.PublicKeyRef())
		return "- keys:\n    publicKeys: |\n" + indent(6, strings.TrimSpace(string(key))+"\n") +
			"    rekor: {ignoreTlog: true}\n    ctlog: {ignoreSCT: true}\n", err
	case signing.Identity == "":
		return "", errors.New("the policy must name who signs: add signing.public-key, or signing.identity and issuer")
	case signing.TrustedRoot != "":
		s.warn("Kyverno trusts the public Sigstore: for your own, point its --tufMirror and --tufRoot at that")
	}
	return fmt.Sprintf("- keyless:\n    subject: %q\n    issuer: %q\n    rekor: {url: %q}\n",
		signing.Identity, signing.Issuer, cmp.Or(signing.Rekor, "https://rekor.sigstore.dev")), nil
}
