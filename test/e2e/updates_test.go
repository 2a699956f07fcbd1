package e2e

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

func TestUpdatesAndPartsCrossTheGap(t *testing.T) {
	w := newWorld(t)
	noise := Noise(0, 300_000)
	push := func(name, release string) Manifest {
		image := TinyImage("linux/amd64", release)
		image.Layers = append([]Blob{Layer(Data("base", noise))}, image.Layers...)
		return w.up.Push(name, List(image.Build()))
	}
	site := w.newRegistry("")
	inside := func(code int, args ...string) result {
		w.Helper()
		behind := *w
		behind.env = append([]string{}, w.env...)
		behind.setenv("MIRROR="+site.Host+"/site", "FIXARCH_LOCK=site.lock")
		return behind.run(code, append(args, "--config", "images.yaml")...)
	}

	push("app:1", "january")
	w.signed("images: ${UP}/app:1")
	w.run(0, "publish")
	w.has(w.run(0, "export", "--to", "january.tar", "--split", "125kB"), "3 parts")
	w.judge("sha256sum", "--check", "january.tar.parts")
	w.write("january.lock", w.read("images.lock"))

	app, other := push("app:1", "february"), push("team/other:1", "other")
	w.signed("images: ['${UP}/app:1', '${UP}/team/other:1']")
	w.run(0, "publish")
	w.run(0, "export", "--since", "january.tar", "--to", "february.tar")
	w.run(0, "export", "--since", "january.lock", "--to", "by-lock.tar")
	equal(w, "the update is small", len(w.read("february.tar")) < len(noise)/3, true)
	equal(w, "the size by the lock", len(w.read("by-lock.tar")), len(w.read("february.tar")))

	w.has(inside(1, "import", "february.tar"), "missing-content", "app:1 as of january.tar", "Import the earlier")
	Check(os.Rename(w.path("january.tar.002"), w.path("lost")))
	w.has(inside(2, "import", "january.tar.001"), "part 2 of 3, january.tar.002, is missing")
	Check(os.Rename(w.path("lost"), w.path("january.tar.002")))
	w.has(inside(2, "import", "january.tar.001", "february.tar"), "one archive at a time")
	w.has(w.run(2, "export", "--to", "a.tar", "--split", "large"), "like 4GB")
	equal(w, "writes so far", len(site.Writes()), 0)

	inside(0, append([]string{"import"}, Must(filepath.Glob(w.path("january.tar.*")))...)...)
	inside(0, "import", "february.tar")
	inside(0, "verify")
	for name, want := range map[string]Manifest{"site/app:1": app, "site/team/other:1": other} {
		equal(w, name, site.Pull(name).Digest, want.Digest)
		w.cosign3(0, "verify", "--key", "cosign.pub", site.Host+"/"+name)
	}
}
