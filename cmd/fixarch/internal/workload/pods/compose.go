package pods

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/platforms"
)

// servicesIn reads a Compose file.
func (f file) servicesIn(root *document.Node) (services []service) {
	if root.Get("kind") != nil {
		return nil
	}
	for _, pair := range pairs(root.Get("services")) {
		n := pair.Value
		c, _ := f.newContainer(pair.Key.Value, n.Get("image"))
		s := service{
			project: root.Get("name").Text(), place: f.placeOf(pair.Key), container: asComposeStarts(c, n),
			nodes: platformOf(n), extends: f.extendedBy(n.Get("extends")),
			hasImage: n.Get("image") != nil || n.Get("build") != nil, isBuilt: n.Get("build") != nil,
		}
		if hasTags(n) {
			s.unread = "a setting with !reset or !override"
		}
		services = append(services, s)
	}
	return services
}

func (f file) extendedBy(n *document.Node) serviceName {
	if n == nil {
		return serviceName{}
	}
	file := n.Get("file").Text()
	if file != "" && !filepath.IsAbs(file) {
		file = filepath.Join(filepath.Dir(f.name), file)
	}
	return serviceName{filepath.Clean(cmp.Or(file, f.name)), cmp.Or(n.Get("service"), n).Text()}
}

// startKeys are the settings of a service that bear on its start.
var startKeys = strings.Fields(`image entrypoint command user group_add environment env_file working_dir healthcheck
	cap_add cap_drop privileged volumes platform post_start pre_stop`)

// hasTags reports whether a service changes how such a setting is merged.
func hasTags(service *document.Node) bool {
	return service.IsTagged() || slices.ContainsFunc(service.Pairs, func(pair document.Pair) bool {
		return pair.Value.IsTagged() && slices.Contains(startKeys, pair.Key.Value)
	})
}

func platformOf(service *document.Node) pod.Nodes {
	p, err := platforms.Parse(service.Get("platform").Text())
	if err != nil {
		return nil
	}
	term := pod.Term{{IsOS: true, Values: []string{p.OS}}, {Values: []string{p.Architecture}}}
	return pod.Nodes{{Setting: "platform", Terms: []pod.Term{term}}}
}

func asComposeStarts(c pod.Container, n *document.Node) pod.Container {
	start := pod.Start{
		ByDocker: true, Command: commandOf(n.Get("entrypoint")), Args: commandOf(n.Get("command")),
		Env: environmentOf(n.Get("environment")), MoreEnv: n.Get("env_file") != nil,
		WorkingDir: interpolate(n.Get("working_dir").Text()), Mounts: mountsOf(n),
		ExtraGroups: interpolated(n.Get("group_add")), Healthcheck: healthcheckOf(n.Get("healthcheck")),
		AddCapabilities: interpolated(n.Get("cap_add")), DropCapabilities: interpolated(n.Get("cap_drop")),
	}
	start.User, start.Group, _ = strings.Cut(interpolate(n.Get("user").Text()), ":")
	if mayBeTrue(n.Get("privileged")) {
		start.AddCapabilities, start.DropCapabilities = []string{"ALL"}, nil
	}
	start.Checks = hooksOf(c, n)
	c.Start = start
	note(c, pod.OfCommand, n, "entrypoint", "command")
	note(c, pod.OfUser, n, "user", "group_add")
	note(c, pod.OfWorkingDir, n, "working_dir")
	note(c, pod.OfCapabilities, n, "cap_drop", "cap_add")
	note(c, pod.OfHealthcheck, n, "healthcheck")
	return c
}

// hooksOf leaves out a hook with variables or a folder of its own, which may decide what it finds.
func hooksOf(c pod.Container, n *document.Node) (checks []pod.Check) {
	for _, key := range []string{"post_start", "pre_stop"} {
		name := pod.Setting(key + " hook")
		for _, hook := range n.Get(key).List() {
			if hook.Get("environment") == nil && hook.Get("working_dir") == nil && hook.Get("privileged") == nil {
				command := commandOf(hook.Get("command"))
				checks = append(checks, pod.Check{Name: name, Command: command, AsOther: hook.Get("user") != nil})
			}
		}
		note(c, name, n, key)
	}
	return checks
}

var interpolation = regexp.MustCompile(`\$\$|\$\w+|\$\{([^{}]|\{[^{}]*\})*\}`)

// interpolate marks what Compose takes from its own environment. A default is only one of the values that it may have.
func interpolate(text string) string {
	return interpolation.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		return pod.Unknown
	})
}

func mayBeTrue(n *document.Node) bool {
	return isTrue(n.Text()) || interpolate(n.Text()) == pod.Unknown
}

func interpolated(n *document.Node) []string { return filter.Map(texts(n), interpolate) }

// commandOf reads a list, or a text that Compose splits as a shell would. It gives nil only if there is none.
func commandOf(n *document.Node) []string {
	if n == nil {
		return nil
	}
	if n.Kind == document.Sequence {
		return withoutEmptyCommand(interpolated(n))
	}
	words, err := shlex.Split(interpolate(n.Text()))
	if err != nil {
		return []string{pod.Unknown}
	}
	return withoutEmptyCommand(words)
}

// withoutEmptyCommand gives an empty list, and not nil, for each way of clearing a command.
func withoutEmptyCommand(words []string) []string {
	if len(words) == 0 || len(words) == 1 && words[0] == "" {
		return []string{}
	}
	return words
}

func environmentOf(n *document.Node) (env []string) {
	for _, pair := range pairs(n) {
		value := interpolate(pair.Value.Text())
		if pair.Value.Kind == document.Null {
			value = pod.Unknown
		}
		env = append(env, pair.Key.Value+"="+value)
	}
	if n == nil || n.Kind != document.Sequence {
		return env
	}
	for _, variable := range interpolated(n) {
		if !strings.Contains(variable, "=") {
			variable += "=" + pod.Unknown
		}
		env = append(env, variable)
	}
	return env
}

func healthcheckOf(n *document.Node) []string {
	switch test := n.Get("test"); {
	case mayBeTrue(n.Get("disable")):
		return []string{"NONE"}
	case test.Text() != "":
		return []string{"CMD-SHELL", interpolate(test.Text())}
	}
	return interpolated(n.Get("test"))
}

// mountsOf lists the targets of all that a service mounts.
func mountsOf(n *document.Node) (mounts []string) {
	if n.Get("volumes_from") != nil {
		return []string{"/"}
	}
	if mayBeTrue(n.Get("init")) {
		mounts = append(mounts, "/sbin/docker-init")
	}
	for _, volume := range n.Get("volumes").List() {
		mounts = append(mounts, cmp.Or(interpolate(volume.Get("target").Text()), targetOf(interpolate(volume.Text()))))
	}
	for _, tmpfs := range interpolated(n.Get("tmpfs")) {
		target, _, _ := strings.Cut(tmpfs, ":")
		mounts = append(mounts, target)
	}
	for _, kind := range [][2]string{{"configs", "/"}, {"secrets", "/run/secrets"}} {
		for _, item := range n.Get(kind[0]).List() {
			target := interpolate(cmp.Or(item.Get("target"), item.Get("source"), item).Text())
			if !path.IsAbs(target) {
				target = path.Join(kind[1], target)
			}
			mounts = append(mounts, target)
		}
	}
	return filter.Map(filter.Without(mounts, func(target string) bool { return target == "" }), knownFolder)
}

// targetOf reads [SOURCE:]TARGET[:OPTIONS], in which a source may start with a drive letter.
func targetOf(volume string) string {
	parts := strings.Split(volume, ":")
	last := len(parts) - 1
	if last > 0 && !strings.ContainsAny(parts[last], "/"+pod.Unknown) {
		last--
	}
	return parts[last]
}

// knownFolder is the folder that a path is sure to lie in, or the path itself if all of it is known.
func knownFolder(target string) string {
	known, _, isPartial := strings.Cut(target, pod.Unknown)
	if !isPartial {
		return target
	}
	return path.Join("/", path.Dir(known+"x"))
}
