package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/pem"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// gitOverHTTPS serves the world's repositories through git's own server, and gives its address.
func (w *world) gitOverHTTPS() string {
	server := httptest.NewTLSServer(&cgi.Handler{
		Path: w.need(rig.Program("git")), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + w.dir, "GIT_HTTP_EXPORT_ALL=1"},
	})
	w.Cleanup(server.Close)
	w.write("git.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	w.setenv("GIT_SSL_CAINFO="+w.path("git.crt"), "NO_PROXY=127.0.0.1")
	return server.URL
}

// moduleProxy serves folders that are laid out as GOPROXY wants them, and gives that variable.
func (w *world) moduleProxy(folders ...string) string {
	var addresses []string
	for _, folder := range folders {
		server := httptest.NewServer(http.FileServer(http.Dir(folder)))
		w.Cleanup(server.Close)
		addresses = append(addresses, server.URL)
	}
	return "GOPROXY=" + strings.Join(addresses, ",")
}

// publishModule puts v1.0.0 of a module in the folder "modules".
func (w *world) publishModule(module string, files ...File) {
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	for _, file := range files {
		Must(Must(archive.Create(module + "@v1.0.0/" + file.Name)).Write(file.Data))
	}
	Check(archive.Close())
	WriteFiles(w.path("modules/"+module+"/@v"), Data("list", []byte("v1.0.0\n")), Data("v1.0.0.zip", zipped.Bytes()),
		Data("v1.0.0.mod", files[0].Data), Data("v1.0.0.info", []byte(`{"Version":"v1.0.0"}`)))
}

// The three programs share one test, since they then share one toolchain and one builder's cache.
func TestGoProgramsAreBuiltAgainFromWhatTheySayOfThemselves(t *testing.T) {
	w := newWorld(t)
	regctl := w.need(rig.Installed("regctl"))
	builder := w.builder("builder", "aarch64")
	w.publishModule("example.com/tool", goModule("", "example.com/tool")...)
	proxy := w.moduleProxy(w.path("modules"), filepath.Join(regctl, "modules", "cache", "download"))
	w.setenv("BUILDKIT_HOST="+builder, proxy, "GOSUMDB=off")
	goVersion := Must(rig.Go("", nil, "env", "GOVERSION"))
	w.pushGoToolchainWithGit("golang:" + strings.TrimPrefix(goVersion, "go"))

	vendor := []string{
		"CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64", "GOFLAGS=-trimpath -modcacherw", "GOTOOLCHAIN=local",
		proxy, "GOSUMDB=off", "GOMODCACHE=" + w.path("vendor/modules"), "GOBIN=" + w.path("vendor"), "GOWORK=off",
	}
	// The operator's developers keep a workspace that its release does not use.
	workspace := append(goModule("hack/", "example.com/hack"), Data("go.work", []byte("go 1.26\nuse ./hack\n")))
	w.repository("operator", "v1.4.0", append(goModule("", "example.com/operator"), workspace...)...)
	Must(rig.Go(w.path("operator"), vendor, "install", "-buildvcs=true", "-ldflags=-s -w", "."))
	commit := strings.TrimSpace(w.judge("git", "-C", "operator", "rev-parse", "HEAD").stdout)
	w.repository("operator", "v1.5.0", Data("main.go", []byte("package main\n\nfunc main() { panic(`newer`) }\n")))
	Must(rig.Go(w.dir, vendor, "install", "-ldflags=-X main.version=1.0.0", "example.com/tool@v1.0.0"))

	repository := w.gitOverHTTPS() + "/operator"
	image := func(platform, program string) Manifest {
		return Image{
			Entry: platform, Entrypoint: []string{"/app"}, Env: []string{"MODE=test"},
			Labels: map[string]string{"org.opencontainers.image.source": repository},
			Layers: []Blob{Layer(Program("app", Must(os.ReadFile(program))))},
		}.Build()
	}
	operator, tool := w.path("vendor/operator"), w.path("vendor/tool")
	sources := map[string]Manifest{
		"operator:1": List(image(amd64, operator), image(arm64, operator)),
		"tool:1":     List(image(amd64, tool)),
		"regctl:1":   List(image(amd64, filepath.Join(regctl, "bin", "regctl"))),
	}
	lines := []string{"platforms: [amd64, arm64]", "images:"}
	names := []string{"operator:1", "tool:1", "regctl:1"}
	for _, name := range names {
		w.up.Push(name, sources[name])
		lines = append(lines, "- {source: '${UP}/"+name+"', run: [/app, --help], "+
			"patch: {files: {/app: {go: {toolchain: '${UP}/golang:{go}'}}}}}")
	}
	w.has(w.run(1, "audit", w.up.Host+"/operator:1"), "/app: go # example.com/operator at commit "+commit)
	w.signed(lines...)
	w.has(w.noWrites(0, "plan"), repository, commit, "example.com/tool@v1.0.0")

	report := w.report(0, "publish", "--run")
	for i, want := range []struct{ proof, says string }{
		{"identical", arm64}, {"same-source", arm64}, {"identical", "Available Commands"},
	} {
		equal(w, names[i], actions(report.Images[i]), "keep+passed patch+passed")
		equal(w, names[i]+": the proof", report.Images[i].Platforms[1].Patch.Files[0].Proof, want.proof)
		program := w.emulated(w.checkPatched(names[i], sources[names[i]]), "/app")
		w.has(w.exec(0, program[0], slices.Concat(program[1:], []string{"--help"})...), want.says)
	}
	w.has(report.Images[1].Notes, "Version strings that were set there may be lost")
	w.has(w.repairAttestation(w.cosign3, w.mirror.Host+"/operator:1"), `"proof":"identical"`, commit, goVersion)

	w.setenv("BUILDKIT_HOST=unix://" + w.path("none"))
	w.noWrites(0, "publish")
	w.noWrites(0, "publish", "--recheck")

	// regctl takes minutes to compile, so only the other two meet an empty builder again.
	w.setenv("BUILDKIT_HOST=" + builder)
	w.publishAfresh("regctl:1")
	w.exec(0, Must(rig.GoTool("buildctl")), "--addr", builder, "prune", "--all")
	w.publishAfresh("operator:1", "tool:1")
}
