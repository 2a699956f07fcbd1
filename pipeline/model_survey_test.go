package pipeline_test

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// The model reads its mirrors and its lock with none of the product's code.

// modelKeys are the mirror's own key, and that of a partner who signs the same digests.
var modelKeys = []string{"own", "partner"}

var (
	attachmentTag = regexp.MustCompile(`^sha256-([0-9a-f]{64})(\.sig|\.att|\.sbom)?$`)
	// historyTag matches a tag that is signed for the name whose earlier digest it keeps.
	historyTag = regexp.MustCompile(`^history-(.+)-[0-9a-f]{12}$`)
)

// survey is one repository of one mirror, as the greediest garbage collector would leave it.
type survey struct {
	fake.Contents
	repository string
	// images are the tags that hold no attachments, and served is all that they lead to.
	images map[string]digest.Digest
	served map[digest.Digest]bool
	// signed has the signatures that a verifier would accept.
	signed map[signature]bool
}

// signature is a layer of a .sig, or else a bundle, which has only its subject and its manifest.
type signature struct {
	subject, bundle digest.Digest
	key, identity   string
}

func (m *model) survey(mirror *modelMirror, repository string) *survey {
	s := &survey{
		Contents: mirror.Contents(repository), repository: repository,
		images: map[string]digest.Digest{}, signed: map[signature]bool{},
	}
	var roots []digest.Digest
	for tag, d := range s.Tags {
		switch {
		case !isAttachment(tag) || m.isTheirs(repository+":"+tag, d):
			s.images[tag], roots = d, append(roots, d)
		// A .sig that lacks one blob fails a verifier for every name in it.
		case strings.HasSuffix(tag, ".sig") && s.isWhole(d):
			for _, layer := range s.Manifests[d].Layers {
				if found := m.readSignature(mirror, repository, layer); found.subject.String() == "sha256:"+tag[7:71] {
					s.signed[found] = true
				}
			}
		}
	}
	s.served = s.Under(roots...)
	for d := range s.Reached() {
		if subject := s.Manifests[d].Subject.Digest; subject != "" && s.isWhole(d) {
			s.signed[signature{subject: subject, bundle: d}] = true
		}
	}
	return s
}

// isAttachment goes by the name alone. It is called too often for a regular expression.
func isAttachment(tag string) bool {
	return len(tag) >= 71 && strings.HasPrefix(tag, "sha256-") && slices.Contains([]string{"", ".sig", ".att", ".sbom"}, tag[71:])
}

func (m *model) readSignature(mirror *modelMirror, repository string, layer ocispec.Descriptor) signature {
	id := layer.Digest.String() + layer.Annotations["dev.cosignproject.cosign/signature"]
	found, known := m.signatures[id]
	if known {
		return found
	}
	_, _, layer.Data = mirror.Call(http.MethodGet, repository+"/blobs/"+layer.Digest.String(), "", nil)
	for _, key := range modelKeys {
		var payload struct {
			Critical struct{ Identity, Image map[string]string }
		}
		signed, err := fake.Signer(key).Verify(m.Context(), "", layer)
		if err == nil && json.Unmarshal(signed, &payload) == nil {
			found.key, found.identity = key, payload.Critical.Identity["docker-reference"]
			found.subject = digest.Digest(payload.Critical.Image["docker-manifest-digest"])
		}
	}
	m.signatures[id] = found
	return found
}

func (s *survey) isWhole(d digest.Digest) bool { return missingUnder(s.Contents, d) == "" }

// nameOf gives the name that a tag is, or keeps the history of.
func (s *survey) nameOf(tag string) string {
	if strings.HasPrefix(tag, "history-") {
		tag = historyTag.ReplaceAllString(tag, "$1")
	}
	return s.repository + ":" + tag
}

// unsigned gives a manifest under a tag that is not signed for the tag's name on a host, or "".
func (s *survey) unsigned(host, tag string) digest.Digest {
	identity := host + "/" + s.nameOf(tag)
	for subject := range s.Under(s.images[tag]) {
		signedBy := func(key string) bool { return s.signed[signature{subject: subject, key: key, identity: identity}] }
		if !slices.ContainsFunc(modelKeys, signedBy) {
			return subject
		}
	}
	return ""
}

// lockedName is a name in images.lock.
type lockedName struct {
	Digest         digest.Digest
	History        []lockedName
	RolledBackFrom []lockedName `json:"rolled-back-from"`
	Expired        []digest.Digest
	// Behind means that a mirror has missed a move.
	Behind bool
}

// kept lists the digests that the name holds or can be moved to.
func (n lockedName) kept() (digests []digest.Digest) {
	for _, other := range slices.Concat([]lockedName{n}, n.RolledBackFrom, n.History) {
		if other.Digest != "" {
			digests = append(digests, other.Digest)
		}
	}
	return digests
}

func (n lockedName) knows(d digest.Digest) bool {
	return slices.Contains(n.kept(), d) || slices.Contains(n.Expired, d)
}

// claims reports whether the name's own tag is still as fixarch left it, if it holds a digest.
func (n lockedName) claims(d digest.Digest) bool { return d == n.Digest || n.Behind && n.knows(d) }

func (m *model) readLock() map[string]lockedName {
	var lock struct{ Names map[string]lockedName }
	if content, err := os.ReadFile(m.options.Lock); err == nil {
		Check(json.Unmarshal(content, &lock))
	}
	return lock.Names
}
