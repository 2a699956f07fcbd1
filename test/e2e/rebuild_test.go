package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

func TestACustomRecipeReplacesOnlyTheBrokenChild(t *testing.T) {
	w := newWorld(t)
	base := func(mark string) Manifest {
		shell := func(arch string) Manifest {
			return Image{
				Entry:  "linux/" + arch,
				Layers: []Blob{Layer(append(w.debian(arch).Shell(), Data("mark", []byte(mark)))...)},
			}.Build()
		}
		return w.up.Push("base:1", List(shell("amd64"), shell("arm64")))
	}
	first, source := base("first"), w.up.Push("app:v1", brokenArm64())
	w.up.SetHook(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Header.Get("Authorization") == "Basic "+basicLogin {
			registry.ServeHTTP(response, r)
			return
		}
		response.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		response.WriteHeader(http.StatusUnauthorized)
	})
	w.logIn("home/.docker/config.json", w.up.Host)
	w.crossContext("")
	w.write("app/build/File", strings.ReplaceAll(`FROM --platform=$BUILDPLATFORM UP/base:1 AS notes
ARG VERSION TEXT
RUN test -n "$HTTPS_PROXY" && echo "$VERSION $TEXT" >/notes
FROM UP/base:1 AS image
ARG TARGETARCH
COPY --from=notes /notes /notes
COPY $TARGETARCH /app
ENTRYPOINT ["/app"]
FROM scratch AS unused
`, "UP", w.up.Host))
	w.signed(
		"images:",
		"- source: ${UP}/app:v1",
		"  recipe: {context: ./app, dockerfile: build/File, target: image,",
		"    args: {VERSION: '{version}', TEXT: '$(false); `x`'}}",
	)
	w.setenv("BUILDKIT_HOST=" + w.builder("first"))
	image := w.report(0, "publish").Images[0]
	built := w.mirror.Pull("app:v1")
	equal(w, "actions", actions(image), "keep rebuild")
	equal(w, "the healthy child", built.Children[0].Digest, source.Children[0].Digest)
	equal(
		w,
		"the rebuilt child's family",
		built.Children[1].MediaType+" "+built.Children[1].Blobs[2].MediaType,
		DockerManifest+" "+DockerLayer,
	)
	equal(w, "the arguments", string(filesOf(built.Children[1])["notes"].Data), "1 $(false); `x`\n")
	equal(w, "the recorded base", image.Platforms[1].Build.Bases[w.up.Host+"/base:1"], first.Digest)
	w.has(configOf(built.Children[1]).Config.Labels, first.Digest.String(), "context-hash")
	w.lacks(string(built.Children[1].Blobs[0].Content), "PROXY=")
	w.noWrites(0, "publish")

	second := w.newRegistry("")
	w.setenv("BUILDKIT_HOST="+w.builder("second"), "MIRROR="+second.Host)
	Check(os.Chtimes(w.path("app/arm64"), time.Time{}, time.Now().Add(-time.Hour)))
	w.forget()
	w.run(0, "publish")
	equal(w, "the digest from a second empty builder", second.Digest("app:v1"), built.Digest)

	moved := base("second")
	mark := func() string { return string(filesOf(second.Pull("app:v1").Children[1])["mark"].Data) }
	w.write("app/another", "file")
	w.has(w.run(1, "publish", "--locked"), "has changed since the lock")
	w.has(w.run(0, "publish"), "context has changed", "moved from")
	equal(w, "the base after a change of context", mark(), "first")
	w.run(0, "publish", "--refresh")
	equal(w, "the base after --refresh", mark(), "second")
	w.has(w.read("images.lock"), moved.Digest.String())
}

func TestARebuiltImageIsJudgedAndAFailedStepShowsItsLog(t *testing.T) {
	w := newWorld(t)
	w.setenv("BUILDKIT_HOST=" + w.builder("builder"))
	w.up.Push("app:1", brokenArm64())
	w.config("images: {source: '${UP}/app:1', recipe: {context: app}}")
	w.crossContext(strings.ReplaceAll(copyingDockerfile, "COPY $TARGETARCH", "COPY amd64"))
	w.has(w.run(1, "publish"), "in the rebuilt image", "built for linux/amd64")

	w.write("app/busybox", string(w.debian("amd64").Read("bin/busybox")))
	w.write(
		"app/Dockerfile",
		"FROM scratch\nCOPY busybox /busybox\n"+`RUN ["/busybox", "sh", "-c", "echo the $((6*7))nd cause; exit 7"]`,
	)
	w.has(w.run(3, "publish"), "rebuilding linux/arm64", "status 7", "the 42nd cause")

	w.config("images: {source: '${UP}/app:1', platforms: s390x, recipe: {context: app}}")
	const advised = "FROM --platform=linux/amd64 source AS upstream"
	w.write("app/Dockerfile", "FROM source\n")
	w.has(w.run(3, "publish"), "rebuilding linux/s390x", "a platform that the source lacks", advised)
	equal(w, "the tag", w.mirror.Digest("app:1"), "")
	w.write("app/Dockerfile", advised+"\n"+copyingDockerfile+"COPY --from=upstream /etc* /etc/\n")
	w.run(0, "publish")
}

func TestRunStartsWhatItCanAndPassesNothingElse(t *testing.T) {
	w := newWorld(t)
	w.setenv("BUILDKIT_HOST=" + w.builder("builder", "aarch64"))
	var children []Manifest
	for _, arch := range []string{"amd64", "arm64", "s390x"} {
		children = append(
			children,
			Image{Entry: "linux/" + arch, Config: amd64, Layers: []Blob{Layer(w.debian(arch).Shell()...)}}.Build(),
		)
	}
	w.up.Push("shell:1", List(children...))
	w.config("images: {source: '${UP}/shell:1', run: [sh, -c, 'echo broken; exit 3']}")
	w.has(w.run(1, "publish", "--run"), "run-failed", "ended with status 3", "| broken")
	equal(w, "the tag", w.mirror.Digest("shell:1"), "")

	w.config("images: {source: '${UP}/shell:1', platforms: amd64, run: 'wget -q -O - http://${UP}/v2/'}")
	w.has(w.run(1, "publish", "--run"), "wget: can't connect")

	// With an emulator, these words come from the image and not from the builder.
	w.config("images:", "- source: ${UP}/shell:1", "  platforms: arm64",
		"  run: [sh, -c, 'echo exec format error; exit 1']")
	w.has(w.run(1, "publish", "--run"), "run-failed", "| exec format error")
	equal(w, "the tag", w.mirror.Digest("shell:1"), "")

	w.config("images: {source: '${UP}/shell:1', run: 'true'}")
	// A machine with binfmt can run s390x too.
	third := "not-run"
	if _, err := os.Stat("/proc/sys/fs/binfmt_misc/qemu-s390x"); err == nil {
		third = "passed"
	}
	equal(w, "publish", actions(w.report(0, "publish", "--run").Images[0]), "keep+passed relabel+passed relabel+"+third)
	equal(w, "verify", actions(w.report(0, "verify", "--run").Images[0]), "+passed +passed +"+third)

	w.config("images: ${UP}/shell:1")
	w.has(w.run(0, "verify", "--run"), "linux/amd64 was not run: its entry in images.yaml has no `run` command")
}
