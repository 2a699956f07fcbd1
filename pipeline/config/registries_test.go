package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAChunkSizeHasAUnit(t *testing.T) {
	for size, want := range map[string]int64{"16MiB": 16 << 20, "5 MB": 5e6, "1048576": 1 << 20} {
		cfg, err := read(clean + "registries: {host: m.example, chunk-size: " + size + "}")
		if err != nil || cfg.Registries[0].ChunkSize != want {
			t.Errorf("%s: got %+v, %v", size, cfg, err)
		}
	}
}

func TestSettingsThatCouldDoNothingAreRefused(t *testing.T) {
	for more, want := range map[string]string{
		"registries: {host: m.example, chunk-size: 16}":            "like 16MiB",
		"registries: {host: m.example, chunk-size: -1MB}":          "like 16MiB",
		"registries: {host: m.example, chunk-size: 9EiB}":          "like 16MiB",
		"registries: {host: m.example, create-repositories: true}": "only on ECR",
		"imported: true\nattestations: false":                      ":7: an import changes no digest",
		"    attestations: false\nimported: true":                  ":4: an import changes no digest",
		"    attestations: false\n    strategy: copy":              "attestations would change an image that is copied",
	} {
		if _, err := read(clean + more); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", more, err, want)
		}
	}
}
