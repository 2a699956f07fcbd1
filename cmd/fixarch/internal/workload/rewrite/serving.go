package rewrite

import (
	"github.com/fixarch/fixarch/pipeline/config"
)

// Serving gives what a node pulls once a reference has been rewritten. One that names the mirror already stays,
// whatever the lock says. With an error it gives back the one that was asked for.
func (m *Mirror) Serving(asked config.Reference) (config.Reference, error) {
	if _, inside := m.config.Mirror.NameOf(asked); inside {
		return asked, nil
	}
	to, err := m.Lookup(asked, false)
	if err == nil && to.Tag == "" && to.Digest == "" {
		to.Tag = "latest"
	}
	return to, err
}
