package syncfile

import (
	"cmp"
	"encoding/pem"
	"regexp"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/pipeline/config"
)

// readCreds reads regsync's settings for each registry.
func (r *reader) readCreds(entries []*document.Node) {
	isMirror := map[string]bool{}
	for _, entry := range entries {
		for _, mirror := range entry.Get("mirrors").List() {
			isMirror[mirror.Value] = true
		}
	}
	for _, entry := range entries {
		name := r.expand(entry.Get("registry"), templateData{})
		place, err := config.ParseMirror(strings.TrimPrefix(name, "http://"))
		if err != nil {
			r.fail(cmp.Or(entry.Get("registry"), entry), "registry: %v", err)
			continue
		}
		registry := config.Registry{Host: place.Host, PullFrom: r.pullFrom(entry, place.Host, entries)}
		registry.PlainHTTP = strings.HasPrefix(name, "http://") || entry.Get("scheme").Text() == "http"
		registry.Concurrency, _ = strconv.Atoi(entry.Get("reqConcurrent").Text()) // without a number, the default holds
		registry.Concurrency = max(registry.Concurrency, 0)
		// A size that images.yaml would refuse is left to the default too.
		if size, _ := strconv.ParseInt(entry.Get("blobChunk").Text(), 10, 64); size >= 1<<10 && size <= 1<<40 {
			registry.ChunkSize = size
		}
		r.readTLS(entry, &registry)
		translated := []string{
			"registry", "tls", "scheme", "regcert", "clientCert", "clientKey", "reqConcurrent", "blobChunk", "mirrors",
		}
		if isMirror[name] {
			translated = append(translated, "pathPrefix")
		}
		r.noteRest(entry, translated...)
		r.addRegistry(entry, registry)
	}
}

func (r *reader) readTLS(entry *document.Node, registry *config.Registry) {
	switch mode := entry.Get("tls"); strings.ToLower(mode.Text()) {
	case "", "enabled":
	case "disabled":
		registry.PlainHTTP = true
	case "insecure":
		r.note(mode, "`tls: insecure` has no counterpart: "+alwaysVerifies, registry.Host)
	default:
		r.fail(mode, "tls must be enabled, insecure or disabled")
	}
	if registry.PlainHTTP {
		return
	}
	fileName := strings.NewReplacer(":", "-", "[", "", "]", "").Replace(registry.Host)
	registry.CA = r.certificate(entry.Get("regcert"), fileName+"-ca.pem")
	key := entry.Get("clientKey")
	if path := filePath(key); path != "" {
		registry.ClientCert = r.certificate(entry.Get("clientCert"), fileName+"-client.pem")
		registry.ClientKey = path
	} else if key != nil {
		r.note(key, "a private key is never copied: put it and its certificate in files, "+
			"and name them as `client-key` and `client-cert` of %s", registry.Host)
	}
}

var fileTemplate = regexp.MustCompile(`^\s*\{\{-?\s*file\s+["\x60]([^"\x60]+)["\x60]\s*-?\}\}\s*$`)

// filePath gives the path in {{ file "PATH" }}, or "".
func filePath(n *document.Node) string {
	if match := fileTemplate.FindStringSubmatch(n.Text()); match != nil {
		return match[1]
	}
	return ""
}

// certificate gives the path of a certificate. One that is written out in the sync file gets a file of its own.
func (r *reader) certificate(n *document.Node, fileName string) string {
	if path := filePath(n); path != "" || n == nil {
		return path
	}
	for block, rest := pem.Decode([]byte(n.Value)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			r.out.Certificates[fileName] += string(pem.EncodeToMemory(block))
		}
	}
	if r.out.Certificates[fileName] == "" {
		r.note(n, "this is neither PEM nor {{ file \"PATH\" }}: put the certificate in a file, "+
			"and name it under `registries`")
		return ""
	}
	return fileName
}

// pullFrom lists a registry's mirrors, and then the host itself, which regsync asks when its mirrors fail.
func (r *reader) pullFrom(entry *document.Node, host string, entries []*document.Node) (endpoints []config.Mirror) {
	for _, n := range r.texts(entry.Get("mirrors")) {
		address := n.Value
		for _, other := range entries {
			if other.Get("registry").Text() == n.Value {
				address = cmp.Or(other.Get("hostname").Text(), n.Value) + "/" + other.Get("pathPrefix").Text()
			}
		}
		if endpoint, err := config.ParseMirror(address); err != nil {
			r.fail(n, "mirrors: %v", err)
		} else {
			endpoints = append(endpoints, endpoint)
		}
	}
	if len(endpoints) == 0 {
		return nil
	}
	return append(endpoints, config.Mirror{Host: host})
}
