package recipes

import (
	"regexp"

	"github.com/Masterminds/semver/v3"
)

var pause = builtIn{
	program:       "pause",
	versionFlag:   "-v",
	versionOutput: regexp.MustCompile(`pause\.c (\S+)`),
	defaults: Settings{
		// pause has no git tags of its own, so one Kubernetes release stands for all its versions.
		Source:    "https://github.com/kubernetes/kubernetes.git#v1.34.0:build/pause",
		Base:      "scratch",
		Toolchain: "docker.io/library/debian:12",
	},
	configure: func(b *Build, v *semver.Version) {
		b.Target = "as-root"
		if atLeast(v, 3, 5, 0) {
			b.Target = "as-user"
		}
	},
}
