package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// pushBase is a base with a C library and certificates, and no shell.
func (w *world) pushBase(architectures ...string) {
	var children []Manifest
	for _, arch := range architectures {
		files := append(w.debian(arch).Libc(), Data("etc/ssl/certs/ca-certificates.crt", []byte("roots")), Data("etc/passwd", []byte("nonroot:x:65532:65532::/:\n")), Data("etc/group", []byte("nonroot:x:65532:\n")))
		children = append(children, Image{Entry: "linux/" + arch, Layers: []Blob{Layer(files...)}}.Build())
	}
	w.up.Push("base:1", List(children...))
}

func TestEtcdGetsItsMissingPlatformsFromReleaseArchives(t *testing.T) {
	w := newWorld(t)
	w.setenv("BUILDKIT_HOST=" + w.builder("builder", "aarch64", "s390x"))
	w.pushBase("arm64", "s390x")
	for _, arch := range []string{"arm64", "s390x"} {
		name, d := "etcd-v3.4.23-linux-"+arch, w.debian(arch)
		w.release("v3.4.23", name+".tar.gz", "SHA256SUMS", Program(name+"/etcd", d.Read("bin/etcd")), Program(name+"/etcdctl", d.Read("bin/etcdctl")), Data(name+"/README.md", nil))
	}
	source := w.up.Push("etcd:v3.4.23", w.debianEtcd("amd64", "").Build())
	w.signed("platforms: [amd64, arm64, s390x]", "images: {source: '${UP}/etcd:v3.4.23', recipe: {name: etcd, base: '${UP}/base:1', releases: '"+w.releases()+"'}}")

	sums := w.read("releases/v3.4.23/SHA256SUMS")
	w.write("releases/v3.4.23/SHA256SUMS", strings.Repeat("0", 64)+sums[64:])
	w.has(w.run(3, "publish"), "upstream's checksum file says 0000")
	equal(w, "the tag", w.mirror.Digest("etcd:v3.4.23"), "")
	w.write("releases/v3.4.23/SHA256SUMS", sums)

	equal(w, "actions", actions(w.report(0, "publish", "--run").Images[0]), "keep rebuild+passed rebuild+passed")
	list := w.mirror.Pull("etcd:v3.4.23")
	equal(w, "labels", labels(list), "amd64 arm64 s390x")
	equal(w, "amd64", list.Children[0].Digest, source.Digest)
	w.judge("crane", "validate", "--remote", w.mirror.Host+"/etcd:v3.4.23")
	for _, platform := range []string{arm64, s390x} {
		w.has(configOf(child(list, platform)).Config.Env, "/usr/local/bin:")
		etcd := w.emulated(child(list, platform), "/usr/local/bin/etcd")
		output := w.exec(0, etcd[0], append(etcd[1:], "--version")...)
		w.has(output, "etcd Version: 3.4.23", platform)
		w.lacks(output, "etcd on unsupported platform without")
	}
	w.has(w.repairAttestation(w.cosign3, w.mirror.Host+"/etcd:v3.4.23"), "missing-platform", `"recipe":"etcd"`, w.up.Digest("base:1").String())

	clients, peers := Must(rig.FreeAddress()), "http://"+Must(rig.FreeAddress())
	etcd, etcdctl := w.emulated(child(list, arm64), "/usr/local/bin/etcd"), w.emulated(child(list, arm64), "/usr/local/bin/etcdctl")
	server := w.command(etcd[0], append(etcd[1:], "--listen-client-urls", "http://"+clients, "--advertise-client-urls", "http://"+clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)...)
	w.Cleanup(Must(rig.Start(server, w.path("etcd.log"), "tcp", clients)))
	ask := func(args ...string) result {
		return w.try(etcdctl[0], slices.Concat(etcdctl[1:], []string{"--endpoints", clients}, args)...)
	}
	w.eventually("etcd takes a put", func() bool { return ask("put", "key", "value").code == 0 })
	w.has(ask("get", "key"), "key value")
}

func TestARebuiltCoreDNSAnswersAQuery(t *testing.T) {
	w := newWorld(t)
	w.setenv("BUILDKIT_HOST=" + w.builder("builder"))
	program := Must(os.ReadFile(w.need(rig.Installed("conda", "bin", "coredns"))))
	w.up.Push("base:1", Image{Entry: amd64, Layers: []Blob{Layer(append(Tree(string(w.debian("amd64"))+"/lib", "lib"), append(w.debian("amd64").Libc(), Data("etc/ssl/certs/ca-certificates.crt", nil))...)...)}}.Build())
	w.release("v1.8.4", "coredns_1.8.4_linux_amd64.tgz", "coredns_1.8.4_linux_amd64.tgz.sha256", Program("coredns", program))
	w.release("v1.11.1", "coredns_1.11.1_linux_amd64.tgz", "coredns_1.11.1_linux_amd64.tgz.sha256", Program("coredns", StandIn(amd64)))
	w.config("images:", "- source: ${UP}/coredns/coredns", "  tags: [v1.8.4, v1.11.1]", "  strategy: rebuild", "  platforms: amd64",
		"  recipe: {name: coredns, base: '${UP}/base:1', releases: '"+w.releases()+"'}")
	w.run(0, "publish", "--run")

	modern := w.mirror.Pull("coredns:v1.11.1").Children[0]
	equal(w, "1.11's user, on a base without /etc/passwd", configOf(modern).Config.User, "65532:65532")
	equal(w, "1.11's capability", len(filesOf(modern)["coredns"].PAXRecords["SCHILY.xattr.security.capability"]), 20)
	old := w.mirror.Pull("coredns:v1.8.4").Children[0]
	equal(w, "1.8's entrypoint and user", fmt.Sprint(configOf(old).Config.Entrypoint, configOf(old).Config.User), "[/coredns]")
	equal(w, "certificates", filesOf(old)["etc/ssl/certs/ca-certificates.crt"].Name != "", true)

	address := Must(rig.FreeAddress())
	w.write("coredns", string(filesOf(old)["coredns"].Data))
	w.write("Corefile", ".:"+address[len("127.0.0.1:"):]+" {\n bind 127.0.0.1\n hosts /dev/null {\n 192.0.2.7 mirror.test\n }\n}\n")
	w.Cleanup(Must(rig.Start(w.command(w.path("coredns"), "-conf", "Corefile"), w.path("coredns.log"), "tcp", address)))
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) }}
	equal(w, "the answer", fmt.Sprint(Must(resolver.LookupIP(t.Context(), "ip4", "mirror.test."))), "[192.0.2.7]")
}

// repository commits files to a new git repository, tags the commit, and gives its URL.
func (w *world) repository(name, tag string, files ...File) string {
	WriteFiles(w.path(name), files...)
	for _, args := range []string{"init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm source", "tag " + tag} {
		w.judge("git", append([]string{"-C", name}, strings.Fields(args)...)...)
	}
	return "file://" + w.path(name)
}

func goModule(folder, module string) []File {
	return []File{Data(folder+"go.mod", []byte("module "+module+"\n\ngo 1.26\n")), Data(folder+"main.go", []byte(StandInSource))}
}

func TestEtcdAndCoreDNSBuildFromSource(t *testing.T) {
	w := newWorld(t)
	w.setenv("BUILDKIT_HOST=" + w.builder("builder", "arm"))
	w.pushBase("arm")
	w.pushGoToolchain()
	etcd := w.repository("etcd", "v3.5.21", slices.Concat(goModule("server/", "example.com/server"), goModule("etcdctl/", "example.com/ctl"), goModule("etcdutl/", "example.com/utl"))...)
	WriteFiles(w.path("coredns"), goModule("", "example.com/dns")...)
	// This stands in for the golang.org/x/net of CoreDNS 1.8.7 to 1.10.0.
	WriteFiles(w.path("old-coredns"), append(goModule("", "example.com/dns"), Data("empty.s", nil), Data("socket.go",
		[]byte("package main\n\nimport _ \"unsafe\"\nimport _ \"syscall\"\n\n"+
			"//go:linkname recvmsg syscall.recvmsg\nfunc recvmsg()\n\nvar kept func()\n\n"+
			"func init() { kept = recvmsg }\n")))...)
	images := "from: source, base: '${UP}/base:1', toolchain: '${UP}/golang:1'"
	w.config("platforms: linux/arm/v7", "images:",
		"- {source: '${UP}/etcd:3.5.21-0', strategy: rebuild, recipe: {name: etcd, source: '"+etcd+"', "+images+"}}",
		"- {source: '${UP}/coredns:v1.12.1', strategy: rebuild, recipe: {name: coredns, source: ./coredns, "+images+"}}",
		"- {source: '${UP}/coredns:v1.9.3', strategy: rebuild, recipe: {name: coredns, source: ./old-coredns, "+images+"}}")
	report := w.report(0, "publish", "--run")
	equal(w, "actions", actions(report.Images[0])+" "+actions(report.Images[1]), "rebuild+passed rebuild+passed")
	equal(w, "a CoreDNS that reaches into syscall", actions(report.Images[2]), "rebuild+passed")
	equal(w, "the commit", report.Images[0].Platforms[0].Build.Commit+"\n", w.judge("git", "-C", "etcd", "rev-parse", "HEAD").stdout)

	built := w.mirror.Pull("etcd:3.5.21-0").Children[0]
	for _, program := range []string{"etcd", "etcdctl", "etcdutl"} {
		equal(w, program, machineOf(built, "usr/local/bin/"+program), machines["arm"])
	}
	w.has(configOf(built).Config.Env, "ETCD_UNSUPPORTED_ARCH=arm]")
	built = w.mirror.Pull("coredns/coredns:v1.12.1").Children[0]
	equal(w, "CoreDNS's user", configOf(built).Config.User, "nonroot:nonroot")
	equal(w, "its capability", len(filesOf(built)["coredns"].PAXRecords["SCHILY.xattr.security.capability"]), 20)
	w.forget()
	w.noWrites(0, "publish")
}

// The sources of etcd 3.4.9 to 3.4.15 have a vendor folder with no modules.txt. This one stands in for them.
func TestEtcdBuildsFromASourceWhoseVendorFolderHasNoList(t *testing.T) {
	w := newWorld(t)
	w.setenv("BUILDKIT_HOST=" + w.builder("builder", "arm"))
	w.pushBase("arm")
	w.pushGoToolchain()
	const empty = "package main\n\nimport _ \"example.com/dep\"\n\nfunc main() {}\n"
	WriteFiles(w.path("etcd"),
		Data("go.mod", []byte("module example.com/etcd\ngo 1.14\nrequire example.com/dep v1.0.0\n"+
			"replace example.com/dep => ./dep\n")),
		Data("dep/go.mod", []byte("module example.com/dep\n")), Data("dep/dep.go", []byte("package dep\n")),
		Data("vendor/example.com/dep/dep.go", []byte("package dep\n")),
		Data("main.go", []byte(empty)), Data("etcdctl/main.go", []byte(empty)))
	w.config("platforms: linux/arm/v7", "images: {source: '${UP}/etcd:3.4.13-0', strategy: rebuild, "+
		"recipe: {name: etcd, source: ./etcd, base: '${UP}/base:1', toolchain: '${UP}/golang:1'}}")
	equal(w, "actions", actions(w.report(0, "publish").Images[0]), "rebuild")
}
