package syncfile

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
)

// place finds the mirror from regsync's targets, and each image's name under it.
func (r *reader) place(steps []step) {
	steps = r.forOneRegistry(steps)
	if len(steps) == 0 {
		return
	}
	r.out.Mirror = cmp.Or(r.Mirror, config.Mirror{Host: steps[0].target.Host, Prefix: commonPrefix(steps)})
	// --mirror replaces the targets' host. Its path is not repeated if they all start with it.
	prefix := r.out.Mirror.Prefix + "/"
	if slices.ContainsFunc(steps, func(s step) bool { return !strings.HasPrefix(s.target.Repository, prefix) }) {
		prefix = ""
	}
	everyHostIsKept := true
	for _, s := range steps {
		name := strings.TrimPrefix(s.target.Repository, prefix)
		everyHostIsKept = everyHostIsKept && name == withHost(s.image.Source)
		if s.target.Tag != s.image.Source.Tag {
			name += ":" + s.target.Tag
		}
		s.image.Names = []string{name}
		r.out.Images = append(r.out.Images, s.image)
	}
	r.out.KeepHost = r.KeepHost || everyHostIsKept
}

// forOneRegistry leaves out the steps that go to another registry than the one that --mirror chose.
func (r *reader) forOneRegistry(steps []step) (kept []step) {
	hosts := filter.SortedSet(filter.Map(steps, func(s step) string { return s.target.Host }))
	if len(hosts) <= 1 {
		return steps
	}
	if !slices.Contains(hosts, r.Mirror.Host) {
		other := slices.IndexFunc(steps, func(s step) bool { return s.target.Host != steps[0].target.Host })
		r.fail(steps[other].at, "the targets are on several registries (%s), and images.yaml has one mirror: "+
			"choose one of them with --mirror", strings.Join(hosts, ", "))
		return nil
	}
	for _, s := range steps {
		if s.target.Host == r.Mirror.Host {
			kept = append(kept, s)
		} else {
			r.note(s.at, "this entry is left out, because it goes to %s", s.target.Host)
		}
	}
	return kept
}

// commonPrefix is the path that all targets share, short of any part that they have from their source.
func commonPrefix(steps []step) string {
	var common []string
	for i, s := range steps {
		target := "/" + s.target.Repository
		folder := path.Dir(target)
		for _, own := range []string{s.image.Source.Repository, withHost(s.image.Source)} {
			if rest, found := strings.CutSuffix(target, "/"+own); found {
				folder = rest
			}
		}
		elements := strings.Split(strings.TrimPrefix(folder, "/"), "/")
		if i == 0 {
			common = elements
		}
		shared := 0
		for shared < min(len(common), len(elements)) && common[shared] == elements[shared] {
			shared++
		}
		common = common[:shared]
	}
	return path.Join(common...)
}

// withHost is a source's name under `keep-host`.
func withHost(source config.Reference) string {
	return (&config.Config{KeepHost: true}).Repositories(&config.Image{Source: source})[0]
}
