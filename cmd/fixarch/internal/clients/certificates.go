package clients

import (
	"encoding/pem"
	"fmt"
	"path"
	"strings"
)

// certificates are the paths on a node of the mirror's CA, and of a client certificate and its key. Each may be "".
type certificates struct{ ca, cert, key string }

// copyCertificates adds the mirror's certificates to the files, under a folder that nodes see as onNode.
func (s *site) copyCertificates(folder, onNode string) certificates {
	add := func(name, from string, secret bool) string {
		if from == "" {
			return ""
		}
		s.Copies = append(s.Copies, Copy{From: from, Path: path.Join(folder, name), Secret: secret})
		return path.Join(onNode, name)
	}
	r := s.registry
	return certificates{
		add("ca.crt", r.CA, false), add("client.cert", r.ClientCert, false), add("client.key", r.ClientKey, true),
	}
}

// Copy is a PEM file of this machine that belongs on the node too.
type Copy struct {
	From, Path string
	// Secret is true for a private key.
	Secret bool
}

// Of gives what the node gets of the file: its certificates or its key, though the file may hold both.
func (c Copy) Of(content []byte) ([]byte, error) {
	var kept []byte
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if c.Secret && strings.HasSuffix(block.Type, "PRIVATE KEY") || !c.Secret && block.Type == "CERTIFICATE" {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	switch {
	case kept != nil:
		return kept, nil
	case c.Secret:
		return nil, fmt.Errorf("%s holds no private key in PEM", c.From)
	}
	return nil, fmt.Errorf("%s holds no certificate in PEM", c.From)
}
