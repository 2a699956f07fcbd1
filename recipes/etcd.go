package recipes

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fixarch/fixarch/platforms"
)

var etcd = builtIn{
	program:       "etcd",
	env:           etcdEnv,
	line:          etcdLine,
	adapt:         skipPartialVendor,
	versionFlag:   "--version",
	versionOutput: regexp.MustCompile(`etcd Version: (\S+)`),
	defaults: Settings{
		Releases:  "https://github.com/etcd-io/etcd/releases/download",
		Source:    "https://github.com/etcd-io/etcd.git#v{version}",
		Base:      staticBase,
		Toolchain: goToolchain,
	},
	release: &releaseArchive{
		file:      "etcd-v{version}-linux-{arch}.tar.gz",
		checksums: "SHA256SUMS",
		programs:  []string{"etcd", "etcdctl"},
		optional:  []string{"etcdutl"},
	},
}

// skipPartialVendor has Go download the modules where vendor/ has no modules.txt, as in etcd 3.4.9 to 3.4.15.
// Go refuses such a folder.
func skipPartialVendor(dockerfile, contextDir string) string {
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(contextDir, name))
		return err == nil
	}
	if exists("vendor") && !exists("vendor/modules.txt") {
		return strings.Replace(dockerfile, `GOFLAGS="`, `GOFLAGS="-mod=mod `, 1)
	}
	return dockerfile
}

// etcdEnv follows etcd's start-up check, which wants the exact Go architecture
// in the variable on every platform that it does not support.
func etcdEnv(v *semver.Version, p platforms.Platform) map[string]string {
	switch p.Architecture {
	case "amd64", "ppc64le":
		return nil
	case "arm64", "s390x":
		if atLeast(v, 3, 5, 0) {
			return nil
		}
	}
	return map[string]string{"ETCD_UNSUPPORTED_ARCH": p.Architecture}
}

// etcdLine reads the version of etcd's own modules. Its releases are built from
// a checkout, so the main module often says only "(devel)".
func etcdLine(modules map[string]string) string {
	for _, name := range []string{"go.etcd.io/etcd/api/v3", "go.etcd.io/etcd/server/v3", "go.etcd.io/etcd"} {
		if line := releaseLine(modules[name]); strings.HasPrefix(line, "3.") {
			return line
		}
	}
	// Only 3.4 was built as a module without the /v3 suffix.
	if _, single := modules["go.etcd.io/etcd"]; single {
		return "3.4"
	}
	return ""
}
