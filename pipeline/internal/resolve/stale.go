package resolve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Stale is a name of the lock that has something to prune.
type Stale struct {
	Name string
	// Entry has expired what is past the history's length.
	Entry lock.Entry
	// Dropped means that images.yaml no longer asks for the name. Otherwise only its expired digests go.
	Dropped bool
}

// Staleness is how a lock differs from images.yaml.
type Staleness struct {
	Stale []Stale
	// Targets has the names that are asked for, and Sources their sources as the lock spells those.
	Targets map[string]config.Target
	Sources map[string]string
	// SourceHosts are the hosts of all sources, and "".
	SourceHosts []string
	Reads       Reads
}

// Stale compares a lock's entries with images.yaml. selected has what each selector
// chose from upstream: one that is not in it keeps all that is in its repositories.
func (r Resolver) Stale(
	entries map[string]lock.Entry, selected map[*config.Image][]string, s Selection,
) (found Staleness, err error) {
	wanted, unsure, err := r.wantedNames(entries, selected)
	if err != nil {
		return found, err
	}
	found = Staleness{Targets: wanted, Sources: map[string]string{}, SourceHosts: []string{""}, Reads: r.Reads(wanted)}
	for name, target := range wanted {
		found.Sources[name] = r.LockedSource(target.Source)
		found.SourceHosts = filter.AppendNew(found.SourceHosts, target.Source.Host)
	}
	groups := map[string]string{}
	for image, group := range Groups(r.Config) {
		for _, repository := range r.Config.Repositories(image) {
			groups[repository] = group
		}
	}
	only := newPatterns(s.Only)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[name]
		repository, _ := config.SplitName(name)
		target, isWanted := wanted[name]
		if isWanted {
			entry = entry.Keeping(r.Config.HistoryOf(target.Image))
		} else {
			target = config.Target{Names: []string{name}}
			target.Source.Repository, target.Source.Tag = config.SplitName(entry.Source)
		}
		chosen := only.match(target) && s.Shard.holds(cmp.Or(groups[repository], repository))
		// What an image is made from must stay too.
		dropped := !isWanted && !slices.ContainsFunc(r.Config.Mirrors(), func(mirror config.Mirror) bool {
			return found.Reads.Tag(mirror.At(name))
		})
		if chosen && !unsure[repository] && (dropped || len(entry.Expired) > 0 || entry.LeftOriginal != "") {
			found.Stale = append(found.Stale, Stale{Name: name, Entry: entry, Dropped: dropped})
		}
	}
	if at := slices.Index(only.used, false); at >= 0 && s.Shard.Count == 0 {
		return found, fmt.Errorf("--only %q matches no name in %s: write it like etcd or 'coredns:v1.8.*'",
			s.Only[at], s.LockFile)
	}
	return found, nil
}

// KeptNames is ListedNames with the names that stay until a selector's newer tag has been published.
func (r Resolver) KeptNames(in *lock.File) (map[string]config.Target, error) {
	wanted, _, err := r.wantedNames(in.Names, r.SelectedIn(in))
	return wanted, err
}

// wantedNames also has what a selector would choose among the published tags. So a tag
// stays if upstream has deleted it, and until the newer one that replaces it is on the mirror.
func (r Resolver) wantedNames(
	entries map[string]lock.Entry, selected map[*config.Image][]string,
) (wanted map[string]config.Target, unsure map[string]bool, err error) {
	wanted = map[string]config.Target{}
	published, known := map[*config.Image][]string{}, r.originsOf(entries)
	for i := range r.Config.Images {
		image := &r.Config.Images[i]
		if image.Tags.IsSelector() && !image.IsNamespace() {
			published[image] = image.Tags.Select(known.publishedTags(image))
		}
	}
	for _, choice := range []map[*config.Image][]string{published, selected} {
		byName, err := r.targetsByName(choice)
		if err != nil {
			return nil, nil, err
		}
		maps.Copy(wanted, byName)
	}
	return wanted, r.unsureRepositories(known, published, selected), nil
}

// unsureRepositories has those from which nothing is pruned, because their selector or namespace has failed or chooses
// nothing. published stands in for the members that were not asked, as in another shard.
func (r Resolver) unsureRepositories(known origins, published, selected map[*config.Image][]string) map[string]bool {
	unsure, chooses := map[string]bool{}, map[entryKey]bool{}
	spare := func(image *config.Image) {
		for _, repository := range r.Config.Repositories(image) {
			unsure[repository] = true
		}
	}
	for image := range published {
		tags, isAsked := selected[image]
		if len(tags) > 0 || !isAsked && len(published[image]) > 0 {
			chooses[keyOf(image)] = true
		}
		if tags == nil || len(tags) == 0 && !image.IsMember() {
			spare(image)
		}
	}
	for _, entry := range r.namespaces() {
		if chooses[keyOf(entry)] {
			continue
		}
		whole := *entry
		whole.Repositories = config.Repositories{} // the mistake may be there
		for _, member := range namespace.Members(r.Config, &whole, known.repositories(&whole)) {
			spare(&member)
		}
	}
	return unsure
}
