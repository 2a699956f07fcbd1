package pipeline_test

import (
	"fmt"
	"os"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

func TestALockedRunTakesItsLockFromAPipe(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	a := w.release("a")
	out, in, err := os.Pipe()
	Check(err)
	defer out.Close()
	Must(in.WriteString(w.read("images.lock")))
	Check(in.Close())
	w.release("b")

	w.options.Lock = fmt.Sprint("/dev/fd/", out.Fd())
	call(w, pipeline.Publish, pipeline.PublishOptions{Locked: true}).ok()
	equal(w, "the name", w.mirror.Digest("app:1"), a)
}
