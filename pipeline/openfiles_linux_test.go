package pipeline_test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// The limit is a whole process's, so the publish runs in a second one, and the registries stay in this.
func TestEveryImagePassesWithFewOpenFiles(t *testing.T) {
	if dir := os.Getenv("FEW_FILES_IN"); dir != "" {
		withFewFiles(t, dir).publish().ok()
		return
	}
	w := newWorld(t)
	config := fmt.Sprintf("mirror: %s\nreplicas: ['oci:folder']\nimages:\n", w.mirror.Host)
	for i := range 32 {
		var children []Manifest
		for _, target := range []string{amd64, arm64, s390x, "linux/ppc64le", "linux/arm/v7"} {
			image := TinyImage(target, fmt.Sprint(i))
			image.Layers = append(image.Layers, Layer(Data(fmt.Sprint(target, i), nil)))
			children = append(children, image.Build())
		}
		w.up.Push(fmt.Sprintf("app%d:1", i), List(children...))
		config += fmt.Sprintf("- %s/app%d:1\n", w.up.Host, i)
	}
	w.write("images.yaml", config)
	w.inSecondProcess()
	w.mirror.Pull("app31:1")
}

func TestMorePartsThanOpenFilesAreImported(t *testing.T) {
	if dir := os.Getenv("FEW_FILES_IN"); dir != "" {
		w := withFewFiles(t, dir)
		call(w, pipeline.Import, pipeline.ImportOptions{From: w.path("m.tar")}).ok()
		return
	}
	w := newWorld(t)
	noise := Noise(0, 410_000)
	image := TinyImage(amd64, "1")
	image.Layers = append(image.Layers, Layer(Data("noise", noise)))
	pushed := w.up.Push("app:1", List(image.Build()))
	w.config("images: ['${UP}/app:1']")
	w.publish().ok()
	call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("m.tar"), Split: 1000}).ok()
	site := fake.NewRegistry(t)
	w.write("images.yaml", fmt.Sprintf("mirror: %s\nimages: ['%s/app:1']\n", site.Host, w.up.Host))
	w.inSecondProcess()
	equal(w, "the site's digest", site.Digest("app:1"), pushed.Digest)
}

func withFewFiles(t *testing.T, dir string) *world {
	Check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: 256}))
	w := &world{T: t, dir: dir}
	w.options = pipeline.Options{CacheDir: w.path("cache"), Jobs: 1000}
	return w
}

// inSecondProcess runs the test again, with the world's folder in FEW_FILES_IN.
func (w *world) inSecondProcess() {
	again := exec.Command(Must(os.Executable()), "-test.run=^"+w.Name()+"$")
	again.Env = append(os.Environ(), "FEW_FILES_IN="+w.dir)
	if output, err := again.CombinedOutput(); err != nil {
		w.Errorf("%v: %.3000s", err, output)
	}
}
