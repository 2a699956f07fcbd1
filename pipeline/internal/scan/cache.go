package scan

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"weak"

	"github.com/opencontainers/go-digest"
)

// Cache keeps layers' facts by digest: on disk, and in memory for as long as
// some image still uses them. It is only ever a short cut, so a file that cannot
// be read or written counts as a miss.
type Cache struct {
	dir string

	mu   sync.Mutex
	live map[digest.Digest]weak.Pointer[Layer]
}

// NewCache keeps its files under dir, or none if dir is empty. Several runs may share one.
func NewCache(dir string) *Cache {
	if dir != "" {
		dir = filepath.Join(dir, fmt.Sprintf("scan-v%d", Version))
	}
	return &Cache{dir: dir, live: map[digest.Digest]weak.Pointer[Layer]{}}
}

// Get returns a layer's facts, or nil.
func (c *Cache) Get(d digest.Digest) *Layer {
	c.mu.Lock()
	layer := c.live[d].Value()
	c.mu.Unlock()
	if layer != nil || c.dir == "" {
		return layer
	}
	data, err := os.ReadFile(c.path(d))
	if err != nil || len(data) < sha256.Size || !bytes.Equal(data[:sha256.Size], checksum(d, data[sha256.Size:])) {
		return nil
	}
	layer = &Layer{}
	if gob.NewDecoder(bytes.NewReader(data[sha256.Size:])).Decode(layer) != nil {
		return nil
	}
	c.remember(d, layer)
	return layer
}

// Put stores a layer's facts. The checksum stands in for an atomic write: a
// reader that catches half a file sees a miss.
func (c *Cache) Put(d digest.Digest, layer *Layer) {
	c.remember(d, layer)
	var body bytes.Buffer
	if c.dir != "" && gob.NewEncoder(&body).Encode(layer) == nil && os.MkdirAll(c.dir, 0o700) == nil {
		_ = os.WriteFile(c.path(d), append(checksum(d, body.Bytes()), body.Bytes()...), 0o600)
	}
}

func (c *Cache) remember(d digest.Digest, layer *Layer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live[d] = weak.Make(layer)
}

func (c *Cache) path(d digest.Digest) string { return filepath.Join(c.dir, d.Encoded()) }

// checksum covers the digest too, so that a file under the wrong name is a miss.
func checksum(d digest.Digest, body []byte) []byte {
	sum := sha256.New()
	sum.Write([]byte(d))
	sum.Write(body)
	return sum.Sum(nil)
}
