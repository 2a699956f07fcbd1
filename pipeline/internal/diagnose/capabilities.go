package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// capabilityNames are in the order of their bits.
var capabilityNames = strings.Fields(`CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
	LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO
	SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE
	AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF
	CHECKPOINT_RESTORE`)

// usualCapabilities has the bits of those that Docker and containerd grant by default.
const usualCapabilities = 0xa80425fb

func describeCapabilities(set uint64) string {
	var names []string
	for bit, name := range capabilityNames {
		if set>>bit&1 != 0 {
			names = append(names, "CAP_"+name)
		}
	}
	return strings.Join(names, ", ")
}

const allCapabilities = ^uint64(0)

// capabilitySet reads a manifest's names. Runtimes pass over one that they do not know, and containerd puts CAP_ before
// a pod's even if it has that already.
func capabilitySet(names []string, byDocker bool) (set uint64) {
	for _, name := range names {
		if name = strings.ToUpper(name); byDocker {
			name = strings.TrimPrefix(name, "CAP_")
		}
		if bit := slices.Index(capabilityNames, name); bit >= 0 {
			set |= 1 << bit
		}
	}
	return set
}

// grantedBy works out a container's capabilities in the runtimes' order. What is not known is taken as granted.
func grantedBy(start *pod.Start) uint64 {
	hasAll := func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, "ALL") })
	}
	isUnknown := func(name string) bool { return !shell.IsExact(name) }
	granted := uint64(usualCapabilities)
	switch {
	case slices.ContainsFunc(start.AddCapabilities, isUnknown):
		return allCapabilities
	case hasAll(start.DropCapabilities):
		granted = 0
	case hasAll(start.AddCapabilities):
		granted = allCapabilities
	}
	granted |= capabilitySet(start.AddCapabilities, start.ByDocker)
	return granted &^ capabilitySet(start.DropCapabilities, start.ByDocker)
}

// overridesModes reports whether the container has the capability with which root may use any file.
func (v *view) overridesModes() bool {
	const dacOverride = 1 << 1
	return v.pod == nil || grantedBy(v.pod)&dacOverride != 0
}

// checkCapabilities warns of a start-up program that the kernel executes only if the container has its capabilities.
func checkCapabilities(t *trace, l launch, name string, program scan.Entry) {
	needed := describeCapabilities(program.Capabilities)
	changed := l.isLater() && t.changes.mayPermit(program.Path)
	if needed == "" || changed || l.Named && !l.guessed {
		return
	}
	if t.view.pod != nil {
		checkGranted(t, l, name, program)
		return
	}
	if l.Certainty == shell.Possible && !l.Exec {
		return
	}
	where := "a container that drops one"
	if unusual := describeCapabilities(program.Capabilities &^ usualCapabilities); unusual != "" {
		where = "a container that is not granted " + unusual + ", as by default"
	}
	t.problem(always, Problem{
		Code: finding.FileCapability, Path: name, Of: program.Code.Platform,
		Message: fmt.Sprintf("%s has the file capabilities %s, so it cannot be executed in %s",
			l.subject(name), needed, where),
	})
}

// checkGranted finds a program whose capabilities a workload does not grant.
func checkGranted(t *trace, l launch, name string, program scan.Entry) {
	lacking := describeCapabilities(program.Capabilities &^ grantedBy(t.view.pod))
	if lacking == "" {
		return
	}
	t.problem(always, Problem{
		Code: finding.FileCapability, Path: name, Of: program.Code.Platform, setting: pod.OfCapabilities,
		Fatal:   t.certainty(l) == shell.Certain && !l.guessed,
		Message: fmt.Sprintf("%s has the file capabilities %s, which the container lacks", l.subject(name), lacking),
		Next:    "Add " + strings.ReplaceAll(lacking, "CAP_", "") + " to the container's capabilities.",
	})
}
