package recipes

import (
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
)

var coreDNS = builtIn{
	program:       "coredns",
	names:         coreDNSNames,
	line:          func(modules map[string]string) string { return releaseLine(modules["github.com/coredns/coredns"]) },
	adapt:         allowOldLinknames,
	versionFlag:   "-version",
	versionOutput: regexp.MustCompile(`CoreDNS-(\S+)`),
	defaults: Settings{
		Releases:  "https://github.com/coredns/coredns/releases/download",
		Source:    "https://github.com/coredns/coredns.git#v{version}",
		Base:      staticBase,
		Toolchain: goToolchain,
	},
	release: &releaseArchive{
		file:      "coredns_{version}_linux_{arch}.tgz",
		checksums: "coredns_{version}_linux_{arch}.tgz.sha256",
		programs:  []string{"coredns"},
	},
	configure: configureCoreDNS,
}

// coreDNSNames covers both paths. Upstream added a v to the tag when it nested
// the path, and clients around that change (up to 1.8.0) ask for either
// spelling; Docker Hub never has the v that Kubernetes wants.
func coreDNSNames(tag string) []string {
	tags := []string{tag}
	if v := parseVersion(tag); v != nil {
		if bare, hasV := strings.CutPrefix(tag, "v"); !hasV {
			tags = append(tags, "v"+tag)
		} else if !atLeast(v, 1, 8, 1) {
			tags = append(tags, bare)
		}
	}
	var names []string
	for _, tag := range tags {
		names = append(names, "coredns/coredns:"+tag, "coredns:"+tag)
	}
	return names
}

func configureCoreDNS(b *Build, v *semver.Version) {
	b.Target = "as-root"
	b.Expected = []string{"/etc/ssl/certs/ca-certificates.crt"}
	if atLeast(v, 1, 11, 0) {
		b.Target = "as-user"
		b.bindsLowPorts = true
		b.NumericUser = "65532:65532"
		b.Args["RUN_AS"] = "nonroot:nonroot"
		b.Args["BIND_LOW_PORTS"] = "true"
	}
	if atLeast(v, 1, 14, 2) {
		b.Args["GO_TAGS"] = "grpcnotrace"
	}
	if atLeast(v, 1, 14, 7) {
		b.Args["RUN_AS"] = b.NumericUser
	}
}

// allowOldLinknames links again without the check of Go 1.23 and later, if that check has refused the program. The
// golang.org/x/net of CoreDNS 1.8.7 to 1.10.0 reaches into syscall. The flag is not always given, because it changes
// the program's build ID, and earlier linkers do not know it.
func allowOldLinknames(dockerfile, _ string) string {
	const build = `GOOS="$TARGETOS" GOARCH="$TARGETARCH" go build -tags "$GO_TAGS" -ldflags "-s -w" -o /out/coredns .`
	unchecked := strings.Replace(build, "-s -w", "-s -w -checklinkname=0", 1)
	return strings.Replace(dockerfile, build, `said=$(`+build+` 2>&1) || case $said in `+
		`*"invalid reference to"*) `+unchecked+`;; *) printf '%s\n' "$said"; exit 1;; esac`, 1)
}
