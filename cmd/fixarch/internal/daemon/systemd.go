package daemon

import (
	"fmt"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// Starting asks systemd for time, since checking an archive reads all of it. Outside systemd it does nothing.
func Starting() {
	const allowed = 24 * time.Hour
	_, _ = systemd.SdNotify(false, fmt.Sprint("EXTEND_TIMEOUT_USEC=", allowed.Microseconds()))
}

// Ready tells systemd that clients can pull. If that fails, systemd says so itself.
func Ready() { _, _ = systemd.SdNotify(false, systemd.SdNotifyReady) }
