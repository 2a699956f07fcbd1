package pods

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
)

const composeService = "ComposeService"

// service is what one Compose file says of a service.
type service struct {
	project string
	place   pod.Place
	// container has no Image if the file names none, or none that is taken.
	container pod.Container
	nodes     pod.Nodes
	// hasImage means that it names or builds one, and isBuilt the latter.
	hasImage, isBuilt bool
	// extends is zero if it extends no other.
	extends serviceName
	// unread says which of its settings are not known, or is "".
	unread string
}

type serviceName struct{ file, name string }

func (s service) name() serviceName {
	return serviceName{filepath.Clean(s.place.File), s.container.Name}
}

// overrides reports whether a service only adds to one of an earlier file. Two that each have an image may also be
// alternatives, so the file's name has to say so.
func (s service) overrides(earlier service) bool {
	isOverride := !s.hasImage && s.extends == serviceName{} ||
		strings.Contains(filepath.Base(s.place.File), ".override.")
	return isOverride && s.container.Name == earlier.container.Name && s.place.File != earlier.place.File &&
		filepath.Dir(s.place.File) == filepath.Dir(earlier.place.File)
}

// maxExtends ends a circle of services that extend one another.
const maxExtends = 16

// extended gives a service the settings of those that it extends.
func (s service) extended(all map[serviceName]service) service {
	for depth := 0; s.extends != (serviceName{}); depth++ {
		base, found := all[s.extends]
		if !found || depth == maxExtends {
			s.unread = "the service that it extends"
			if s.extends.file != s.name().file {
				s.unread = "the service " + s.extends.name + " of " + s.extends.file + ", which no --from-list gives,"
			}
			break
		}
		merged := base.with(s)
		merged.project, merged.place, merged.container.Name = s.project, s.place, s.container.Name
		s = merged
	}
	return s
}

// with merges later settings into a service as Compose does: commands and single values replace, and lists add.
func (s service) with(later service) service {
	s.project, s.unread = cmp.Or(later.project, s.project), cmp.Or(s.unread, later.unread)
	s.nodes, s.isBuilt = replaced(s.nodes, later.nodes), s.isBuilt || later.isBuilt
	c := &s.container
	if later.hasImage {
		s.hasImage, c.Image, c.Place = true, later.container.Image, later.container.Place
	}
	c.Settings = maps.Clone(c.Settings)
	maps.Copy(c.Settings, later.container.Settings)

	a, b := c.Start, later.container.Start
	c.Start = pod.Start{
		ByDocker: true, Command: replaced(a.Command, b.Command), Args: replaced(a.Args, b.Args),
		Env: slices.Concat(a.Env, b.Env), MoreEnv: a.MoreEnv || b.MoreEnv,
		WorkingDir: cmp.Or(b.WorkingDir, a.WorkingDir), User: a.User, Group: a.Group,
		ExtraGroups: slices.Concat(a.ExtraGroups, b.ExtraGroups), Mounts: slices.Concat(a.Mounts, b.Mounts),
		AddCapabilities:  slices.Concat(a.AddCapabilities, b.AddCapabilities),
		DropCapabilities: slices.Concat(a.DropCapabilities, b.DropCapabilities),
		Checks:           slices.Concat(a.Checks, b.Checks), Healthcheck: replaced(a.Healthcheck, b.Healthcheck),
	}
	if slices.Contains(c.Start.AddCapabilities, "ALL") { // it may be privileged
		c.Start.DropCapabilities = nil
	}
	if b.User != "" {
		c.Start.User, c.Start.Group = b.User, b.Group
	}
	return s
}

func replaced[T any](earlier, later []T) []T {
	if later == nil {
		return earlier
	}
	return later
}

// usualFile matches the names of the files that Compose starts unasked.
var usualFile = regexp.MustCompile(`^(docker-)?compose\.ya?ml$`)

// basesAmong finds the services that are not started themselves: those that are extended, in a file that other files
// draw on. What they lack, such as a volume, may come from those that extend them.
func basesAmong(services []service) map[serviceName]bool {
	drawnOn, bases := map[string]bool{}, map[serviceName]bool{}
	for _, s := range services {
		if file := s.extends.file; file != s.name().file && !usualFile.MatchString(filepath.Base(file)) {
			drawnOn[file] = true
		}
	}
	for _, s := range services {
		bases[s.extends] = drawnOn[s.extends.file]
	}
	return bases
}

// objectsOf merges what several files say of each service. One that Compose builds has no image to judge.
func objectsOf(services []service) []object {
	all := map[serviceName]service{}
	for _, s := range services {
		all[s.name()] = s
	}
	var merged []service
	last := map[string]int{}
	for _, s := range services {
		if at, found := last[s.container.Name]; found && s.overrides(merged[at]) {
			merged[at] = merged[at].with(s.extended(all))
			continue
		}
		last[s.container.Name] = len(merged)
		merged = append(merged, s.extended(all))
	}
	bases := basesAmong(services)
	hasRow := func(s service) bool { return !s.isBuilt && !bases[s.name()] && (s.hasImage || s.unread != "") }
	return filter.Map(filter.Where(merged, hasRow), service.object)
}

func (s service) object() object {
	spec := pod.Spec{Nodes: s.nodes}
	if s.unread != "" {
		spec.Unjudged, s.container.Start = []string{s.unread}, nothingKnown
	}
	if s.container.Image != "" {
		spec.Containers = []pod.Container{s.container}
	} else if s.hasImage {
		spec.Unjudged = append(spec.Unjudged, "its image")
	}
	id := identity{composeService, s.project, s.container.Name}
	return object{identity: id, place: s.place, specs: []pod.Spec{spec}}
}
