package config

import (
	"slices"
	"strings"
)

const defaultHistory = 2

// HistoryOf is how many earlier digests each of an image's names keeps.
func (c *Config) HistoryOf(image *Image) int {
	switch {
	case image.History != nil:
		return *image.History
	case c.History != nil:
		return *c.History
	}
	return defaultHistory
}

// Mirrors lists the mirror, and then its replicas.
func (c *Config) Mirrors() []Mirror { return append([]Mirror{c.Mirror}, c.Replicas...) }

// Keys has the settings, and then the same for the second key if there is one.
func (g *Signing) Keys() []Signing {
	if g.SecondKey == "" {
		return []Signing{*g}
	}
	return []Signing{*g, {Key: g.SecondKey, PublicKey: g.SecondPublicKey, Rekor: g.Rekor}}
}

// NameOf gives a reference's repository as it is called under the mirror, if it lies there.
func (m Mirror) NameOf(ref Reference) (repository string, inside bool) {
	repository = strings.TrimPrefix(ref.Repository, m.Prefix+"/")
	at := m.At(repository)
	return repository, at.Host == ref.Host && at.Layout == ref.Layout && at.Repository == ref.Repository
}

func (c *Config) checkReplicas(s section) {
	mirrors := c.Mirrors()
	for i, mirror := range mirrors {
		if slices.Index(mirrors, mirror) < i {
			s.reject("replicas", "replicas: %s is listed twice, or is the mirror itself: remove it", mirror)
		}
	}
	for i := range c.Images {
		image := &c.Images[i]
		for _, replica := range c.Replicas {
			if name, inside := replica.NameOf(image.Source); inside && slices.Contains(c.Repositories(image), name) {
				s.reject("replicas", "replicas: %s would overwrite its source %s, on line %d: make it the first mirror",
					replica, image.Source, image.Line)
			}
		}
	}
}

func (g *Signing) checkSecondKey(s section) {
	g.SecondKey, g.SecondPublicKey = s.pathOrURL(g.SecondKey), s.pathOrURL(g.SecondPublicKey)
	switch {
	case g.SecondKey == "" && g.SecondPublicKey != "":
		s.reject("second-public-key", "second-public-key goes with second-key: give both")
	case g.SecondKey != "" && (g.Key == "" || g.Key == g.SecondKey):
		s.reject("second-key", "second-key signs beside key: give key too, and make them two different keys")
	}
}
