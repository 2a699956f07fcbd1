package resolve

import (
	"path"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/pipeline/config"
)

// origins finds the entries of a lock that came from an image's repository. The lock
// leaves hosts out, so only their names tell two sources with one path apart.
type origins struct {
	resolver Resolver
	entries  map[string]lock.Entry
	byRoute  map[route][]string
	// hosts has the source's host of each name that is asked for without a namespace.
	hosts map[string]string
}

// route leads from a source's repository, as the lock spells it, to one under the mirror.
type route struct{ from, to string }

func (r Resolver) originsOf(entries map[string]lock.Entry) origins {
	o := origins{resolver: r, entries: entries, byRoute: map[route][]string{}, hosts: map[string]string{}}
	for name, entry := range entries {
		from, _ := config.SplitName(entry.Latest().Source)
		to, _ := config.SplitName(name)
		if r.Config.Flatten { // an archive's lock may have nested names
			to = path.Base(to)
		}
		o.byRoute[route{from, to}] = append(o.byRoute[route{from, to}], name)
	}
	if len(r.namespaces()) == 0 {
		return o
	}
	selected := map[*config.Image][]string{}
	for _, image := range r.entries() {
		if image.Tags.IsSelector() && !image.IsNamespace() && !image.IsMember() {
			selected[image] = image.Tags.Select(o.publishedTags(image))
		}
	}
	targets, _ := r.targetsByName(selected) // choosing the images finds any mistake
	for name, target := range targets {
		o.hosts[name] = target.Source.Host
	}
	return o
}

func (o origins) isFromOtherHost(name string, image *config.Image) bool {
	host, isAsked := o.hosts[name]
	return isAsked && host != image.Source.Host
}

// names lists an image's entries in order.
func (o origins) names(image *config.Image) (names []string) {
	from := o.resolver.LockedSource(image.Source)
	for _, to := range o.resolver.Config.Repositories(image) {
		names = append(names, o.byRoute[route{from, to}]...)
	}
	slices.Sort(names)
	return filter.Without(names, func(name string) bool { return image.IsMember() && o.isFromOtherHost(name, image) })
}

// publishedTags lists the source's tags from which a selector's entries came.
func (o origins) publishedTags(image *config.Image) []string {
	return filter.Map(o.names(image), func(name string) string {
		_, tag := config.SplitName(o.entries[name].Latest().Source)
		return tag
	})
}

// lockedTags lists the tags that the lock knows for a selector, published or not. They spare a look upstream.
func (o origins) lockedTags(image *config.Image) []string {
	tags := o.publishedTags(image)
	for _, name := range o.names(image) {
		tags = append(tags, o.entries[name].Unpublished...)
	}
	return tags
}

// repositories lists those of a namespace that have entries.
func (o origins) repositories(entry *config.Image) []string {
	sources := map[string]string{}
	for name, locked := range o.entries {
		if !o.isFromOtherHost(name, entry) {
			sources[name] = locked.Latest().Source
		}
	}
	return namespace.InLock(o.resolver.Config, entry, sources)
}
