package cli

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
)

func TestAKeepListHasANodesImagesAndThoseOfAWorkloadWithNoPod(t *testing.T) {
	for want, object := range map[string]string{
		"pause:3.10": "kind: Node\nstatus: {images: [{names: ['registry.example/k8s/pause:3.10']}]}\n",
		"app:1":      "kind: Deployment\nspec: {replicas: 0, template: {spec: {containers: [{image: 'app:1'}]}}}\n",
	} {
		file := filepath.Join(t.TempDir(), "objects.yaml")
		fixture.Check(os.WriteFile(file, []byte(object), 0o600))
		refs, err := (&app{}).readKeepLists([]string{file})
		isWanted := func(ref config.Reference) bool { return path.Base(ref.Repository)+":"+ref.Tag == want }
		if err != nil || !slices.ContainsFunc(refs, isWanted) {
			t.Errorf("for %s, got %v and %v", want, refs, err)
		}
	}
}
