package pods

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
)

// asKubeletStarts fills in a container's start. ofPod is the pod's securityContext.
func asKubeletStarts(c pod.Container, n, ofPod *document.Node) pod.Container {
	c.Start.MoreEnv = len(n.Get("envFrom").List()) > 0
	env := variables{values: map[string]string{}, hasMore: c.Start.MoreEnv}
	for _, item := range n.Get("env").List() {
		value := env.expand(item.Get("value").Text())
		if item.Get("valueFrom") != nil {
			value = pod.Unknown
		}
		name := item.Get("name").Text()
		env.values[name] = value
		c.Start.Env = append(c.Start.Env, name+"="+value)
	}

	command, args := texts(n.Get("command")), texts(n.Get("args"))
	all := env.expandAll(append(command, args...))
	if len(command) > 0 {
		c.Start.Command = all[:len(command)]
	}
	if len(args) > 0 {
		c.Start.Args = all[len(command):]
	}
	note(c, pod.OfCommand, n, "command", "args")
	c.Start.WorkingDir = n.Get("workingDir").Text()
	note(c, pod.OfWorkingDir, n, "workingDir")
	c.Start.Checks = checksOf(c, n, env)
	return withSecurity(c, n.Get("securityContext"), ofPod)
}

func checksOf(c pod.Container, n *document.Node, env variables) (checks []pod.Check) {
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		if command := texts(n.Get(probe).Get("exec").Get("command")); len(command) > 0 {
			checks = append(checks, pod.Check{Name: pod.Setting(probe), Command: env.expandAll(command)})
			note(c, pod.Setting(probe), n, probe)
		}
	}
	hooks := n.Get("lifecycle")
	for _, hook := range []string{"postStart", "preStop"} {
		if command := texts(hooks.Get(hook).Get("exec").Get("command")); len(command) > 0 {
			name := pod.Setting(hook + " hook")
			checks = append(checks, pod.Check{Name: name, Command: command})
			note(c, name, hooks, hook)
		}
	}
	return checks
}

// withSecurity applies the two securityContexts, of which the container's own wins.
func withSecurity(c pod.Container, own, ofPod *document.Node) pod.Container {
	setting := func(key string) string { return cmp.Or(own.Get(key), ofPod.Get(key)).Text() }
	c.Start.User, c.Start.Group = asID(setting("runAsUser")), asID(setting("runAsGroup"))
	c.Start.NonRoot = isTrue(setting("runAsNonRoot"))
	groups := append(texts(ofPod.Get("supplementalGroups")), texts(ofPod.Get("fsGroup"))...)
	c.Start.ExtraGroups = filter.Map(groups, asID)
	capabilities := own.Get("capabilities")
	c.Start.AddCapabilities, c.Start.DropCapabilities = texts(capabilities.Get("add")), texts(capabilities.Get("drop"))
	if isTrue(own.Get("privileged").Text()) {
		c.Start.AddCapabilities, c.Start.DropCapabilities = []string{"ALL"}, nil
	}
	for _, context := range []*document.Node{ofPod, own} {
		note(c, pod.OfUser, context, "runAsUser", "runAsGroup")
		note(c, pod.OfNonRoot, context, "runAsNonRoot")
		note(c, pod.OfCapabilities, context, "capabilities")
	}
	return c
}

// asID spells a number in digits. Helm writes a large one as 1.00066e+09. Anything else is still to be filled in.
func asID(text string) string {
	if text == "" {
		return ""
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil {
		return pod.Unknown
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// isTrue reads a boolean as kubectl and Compose do, by YAML 1.1.
func isTrue(text string) bool {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true
	}
	return false
}

// variables are those that a container's env has set so far. The image's own are not among them.
type variables struct {
	values  map[string]string
	hasMore bool
}

var (
	reference = regexp.MustCompile(`\$\$|\$\(([^)]*)\)`)
	// usualName tells a variable of envFrom from a shell's $(command), and ofService matches those that Services bring.
	usualName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	ofService = regexp.MustCompile(`^[A-Z0-9_]+_(SERVICE_HOST|(SERVICE_)?PORT\w*)$`)
)

// maxValueBytes keeps variables that refer to one another from growing without end.
const maxValueBytes = 32 << 10

// expand fills in $(NAME) as the kubelet does.
func (v variables) expand(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	room := maxValueBytes
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		name := match[2 : len(match)-1]
		value, isSet := v.values[name]
		if room -= len(value); room < 0 || !isSet {
			value = pod.Unknown
		}
		mayBeSet := ofService.MatchString(name) || v.hasMore && (usualName.MatchString(name) || match == text)
		if !isSet && !mayBeSet {
			return match
		}
		return value
	})
}

func (v variables) expandAll(command []string) []string { return filter.Map(command, v.expand) }
