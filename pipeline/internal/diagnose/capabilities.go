package diagnose

import (
	"fmt"
	"strings"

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

// checkCapabilities warns of a start-up program that the kernel executes only if the container has its capabilities.
func checkCapabilities(t *trace, l launch, name string, program scan.Entry) {
	needed := describeCapabilities(program.Capabilities)
	changed := l.by != byRuntime && t.changes.mayPermit(program.Path)
	if needed == "" || changed || l.Certainty == shell.Possible && (!l.Exec || l.Named && !l.guessed) {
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
