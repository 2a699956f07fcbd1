package serve

import (
	"encoding/json"
	"net/http"
	"strconv"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const jsonType = "application/json"

// refusal is an error in the protocol's words. It repeats nothing of the request, and names no file.
type refusal struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

var (
	readOnly = &refusal{http.StatusMethodNotAllowed, "UNSUPPORTED",
		"fixarch serve is read-only: publish or import into its folder, or serve a newer archive"}
	unknownPath     = &refusal{http.StatusNotFound, "UNSUPPORTED", "this is a container registry, under /v2/"}
	unknownName     = &refusal{http.StatusNotFound, "NAME_UNKNOWN", "the mirror has no such repository"}
	unknownManifest = &refusal{http.StatusNotFound, "MANIFEST_UNKNOWN", "manifest unknown"}
	unknownBlob     = &refusal{http.StatusNotFound, "BLOB_UNKNOWN", "blob unknown"}
	invalidDigest   = &refusal{http.StatusBadRequest, "DIGEST_INVALID", "that is not a digest"}
	invalidCount    = &refusal{http.StatusBadRequest, "PAGINATION_NUMBER_INVALID", "n must be a number from 0"}
	unreadable      = &refusal{http.StatusInternalServerError, "UNKNOWN",
		"the mirror's copy cannot be read: the log of fixarch serve says why"}
)

type errorList struct {
	Errors []*refusal `json:"errors"`
}

func (r *refusal) write(w http.ResponseWriter) {
	writeJSON(w, r.status, jsonType, errorList{[]*refusal{r}})
}

func writeJSON[T struct{} | errorList | catalogPage | tagsPage | ocispec.Index](
	w http.ResponseWriter, status int, mediaType string, body T,
) {
	encoded, _ := json.Marshal(body) //nolint:errchkjson // these types always encode
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	w.WriteHeader(status)
	_, _ = w.Write(encoded) // a client that has gone needs no answer
}
