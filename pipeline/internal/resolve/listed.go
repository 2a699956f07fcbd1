package resolve

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fixarch/fixarch/pipeline/config"
)

// Listed is a name of the lock.
type Listed struct {
	Name string
	// Target has no Image if images.yaml does not ask for the name.
	Target config.Target
}

// Listed gives the lock's names that the selection's patterns match, in order. It contacts nobody.
func (r Resolver) Listed(s Selection) (all []Listed, err error) {
	wanted, err := r.KeptNames(r.Lock)
	if err != nil {
		return nil, err
	}
	only := newPatterns(s.Only)
	for _, name := range slices.Sorted(maps.Keys(r.Lock.Names)) {
		target, isWanted := wanted[name]
		if !isWanted {
			target.Source.Repository, target.Source.Tag = config.SplitName(r.Lock.Names[name].Source)
		}
		if target.Names = []string{name}; only.match(target) {
			all = append(all, Listed{name, target})
		}
	}
	if at := slices.Index(only.used, false); at >= 0 {
		return nil, fmt.Errorf("--only %q matches no name in %s: write it like etcd or 'coredns:v1.8.*'",
			s.Only[at], s.LockFile)
	}
	return all, nil
}
