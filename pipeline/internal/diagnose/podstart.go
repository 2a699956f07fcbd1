package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// GatherPods follows what each of some workloads starts in a Linux image. It looks at no other file.
func GatherPods(fs *scan.FileSystem, process image.Process, starts []pod.Start, partial bool) []Evidence {
	names := &index{fs: fs}
	earlier := map[string][]followedStart{}
	return filter.Map(starts, func(start pod.Start) Evidence {
		key, env := keyWithoutEnv(start), image.Process{Env: start.Env}
		if at := slices.IndexFunc(earlier[key], func(f followedStart) bool { return f.standsFor(env) }); at >= 0 {
			return earlier[key][at].evidence
		}
		v := newView(fs, asStarted(process, start), "linux")
		names.listed = 0
		v.index, v.pod = names, &start
		for _, mount := range slices.Concat(start.Mounts, runtimeMounts) {
			v.mounts = append(v.mounts, path.Join("/", mount), fs.RealPath(path.Join("/", mount)))
		}
		followed := followStartup(v, partial)
		evidence := startupEvidence(followed)
		if len(earlier[key]) < maxRemembered {
			earlier[key] = append(earlier[key], followedStart{env, followed.questions.Variables, evidence})
		}
		return evidence
	})
}

// runtimeMounts are in every container.
var runtimeMounts = []string{"/proc", "/sys", "/dev"}

// maxRemembered bounds the earlier starts that each one is compared with.
const maxRemembered = 64

// followedStart stands for all starts that differ from it only in variables which nothing reads, as most do.
type followedStart struct {
	env      image.Process
	read     map[string]bool
	evidence Evidence
}

func keyWithoutEnv(start pod.Start) string {
	hasUnknowns := start.HasUnknowns()
	start.Env = nil
	return fmt.Sprint(hasUnknowns, start.Key())
}

func (f followedStart) standsFor(other image.Process) bool {
	return !slices.ContainsFunc(slices.Concat(f.env.Env, other.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		if !f.read[name] && !slices.Contains([]string{"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "BASH_ENV"}, name) {
			return false
		}
		ours, isOurs := f.env.Getenv(name)
		theirs, isTheirs := other.Getenv(name)
		return ours != theirs || isOurs != isTheirs
	})
}

// asStarted is an image's config, with a workload's settings in place of its own.
func asStarted(process image.Process, start pod.Start) image.Process {
	if start.Command != nil {
		process.Entrypoint, process.Cmd = start.Command, nil
	}
	if start.Args != nil {
		process.Cmd = start.Args
	}
	if start.Healthcheck != nil || !start.ByDocker {
		process.Healthcheck.Test = start.Healthcheck
	}
	process.Env = slices.Concat(process.Env, start.Env)
	process.WorkingDir = cmp.Or(start.WorkingDir, process.WorkingDir)

	user, group, _ := strings.Cut(process.User, ":")
	// The kubelet hands on only the user's part.
	if start.User != "" || !start.ByDocker {
		group = ""
	}
	process.User = strings.TrimSuffix(cmp.Or(start.User, user)+":"+cmp.Or(start.Group, group), ":")
	return process
}

// podRules has what counts only where a workload says how the image is started.
type podRules struct{ *follower }

// checkNonRoot is the kubelet's own check, which looks up no name.
func (r podRules) checkNonRoot() {
	user, _, _ := strings.Cut(r.view.process.User, ":")
	uid, isNumber := parseID(cmp.Or(user, "0"))
	if !r.view.pod.NonRoot || isNumber && uid != 0 || !shell.IsExact(user) {
		return
	}
	p := Problem{Code: finding.RunAsNonRoot, setting: pod.OfNonRoot}
	switch entry := r.accounts.entryOf(user); {
	case r.view.pod.User != "":
		p.Message = "runAsNonRoot is set, and runAsUser is 0"
	case isNumber || user == "root":
		p.Message = "runAsNonRoot is set without runAsUser, and the image's user is root"
	default:
		p.Message = fmt.Sprintf("runAsNonRoot is set without runAsUser, and the image's user is the name %q, "+
			"which the kubelet does not look up", user)
		if entry != nil && entry[2] != "0" {
			p.Next = fmt.Sprintf("Set `runAsUser: %s`, which is that user's number.", entry[2])
		}
	}
	r.problems = append(r.problems, p)
}

// checkHasCommand finds a container with nothing to start.
func (r podRules) checkHasCommand(command []string) {
	if len(command) == 0 || command[0] == "" {
		r.problem(always, Problem{
			Code: finding.EntrypointMissing, Fatal: true, Message: "neither the image nor the container has a command",
		})
	}
}

// followChecks follows the probes and hooks.
func (r podRules) followChecks(user *account) {
	for _, check := range r.view.pod.Checks {
		r.setting = check.Name
		if check.AsOther {
			r.followCheck(check.Command, nil)
		} else {
			r.followCheck(check.Command, user)
		}
	}
}

// reportMissing is sure of more than an image's config alone allows, since nothing else will be mounted.
func (r podRules) reportMissing(l launch, view *view, command string, p Problem) {
	start, isPath := r.view.pod, strings.Contains(command, "/")
	// A variable that is not known may be PATH, and a mounted script may write what a probe runs.
	_, hasPath := image.Process{Env: start.Env}.Getenv("PATH")
	mayBeElsewhere := start.MoreEnv && !hasPath && !isPath
	mayBeFound := mayBeElsewhere && len(view.index.named(command)) > 0 || r.ranMounted && l.inCheck && isPath
	if l.isIndirect() || mayBeFound || !shell.IsExact(command) {
		return
	}
	mayBeMounted := start.MayMountMore || mayBeElsewhere && len(start.Mounts) > len(start.NoExec)
	isSure := (l.Exec || !r.hasBuiltInPrograms(view)) && !mayBeMounted && !r.ranMounted
	switch {
	case l.Certainty == shell.Certain:
		p.Fatal = isSure && r.certainty(l) == shell.Certain
		r.problem(l, p)
	case l.inPlainScript && !r.questions.TestedFor(command):
		r.problem(always, p)
	}
}

// checkMountedMode reports whether a command can only be a mounted file without execute permission, and says so.
func (r podRules) checkMountedMode(l launch, view *view, command string) bool {
	mounted := filter.Where(view.candidates(command), func(name string) bool { return view.isMounted(name) })
	mayBeElsewhere := !strings.Contains(command, "/") && (r.view.pod.MoreEnv || view.pathUnsure)
	if len(mounted) == 0 || mayBeElsewhere || l.isIndirect() || l.Certainty < shell.Certain ||
		!shell.IsExact(command) || slices.ContainsFunc(mounted, view.mayExecuteMounted) {
		return false
	}
	// A folder of PATH that is mounted whole need not hold the command at all.
	if !strings.Contains(command, "/") && !slices.Contains(view.mounts, mounted[0]) {
		return false
	}
	r.problem(l, Problem{
		Code: finding.NotExecutable, Path: mounted[0], Next: adviceIfNoExec,
		Message: l.subject(mounted[0]) + " is started, but its volume gives it no execute permission",
	})
	return true
}

const adviceIfNoExec = "Set `defaultMode: 0755` on the volume, or start the file through its interpreter."

// mayExecuteMounted looks at the innermost mount over a path.
func (v *view) mayExecuteMounted(name string) bool {
	innermost, realPath := "", v.fs.RealPath(name)
	for _, mount := range v.pod.Mounts {
		if len(mount) > len(innermost) && within([]string{v.fs.RealPath(path.Join("/", mount))}, realPath) {
			innermost = mount
		}
	}
	return !slices.Contains(v.pod.NoExec, innermost)
}

// hasBuiltInPrograms reports whether the shell is a BusyBox whose programs have not all been given links, so that it
// may have been built to do without them.
func (r podRules) hasBuiltInPrograms(view *view) bool {
	const fewLinks = 100
	sh, _ := view.stat("/bin/sh")
	if path.Base(sh.Path) != "busybox" {
		return false
	}
	names := 0
	for _, folder := range []string{"/bin", "/usr/bin"} {
		names += len(view.names(folder))
	}
	return names < fewLinks
}

// afterFailure matches what a script does when a command fails.
var afterFailure = regexp.MustCompile(`\|\|\s*(\S*)`)

// isPlainScript reports whether a command is a shell's script in which every program is meant to work.
func isPlainScript(command []string) bool {
	goesOn := func(match []string) bool { return match[1] != "exit" }
	return len(command) > 2 && shell.IsShell(path.Base(command[0])) &&
		!slices.ContainsFunc(afterFailure.FindAllStringSubmatch(strings.Join(command, " "), -1), goesOn)
}
