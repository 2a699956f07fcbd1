package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestANamespaceGoesFromACatalogueToWorkloadsAndAcrossAGap(t *testing.T) {
	w := newWorld(t)
	// This registry refuses larger pages, and links to the next.
	w.up = w.newRegistry("catalog: {maxentries: 2}")
	for i, repository := range []string{"other/app", "team/a", "team/b", "team/c/d", "team/scratch"} {
		w.up.Push(repository+":1.9", healthy(fmt.Sprint(i)))
		w.up.Push(repository+":1.10", healthy(fmt.Sprint(i, "later")))
	}
	entry := "images: {source: '" + w.up.Host + "/team/*', tags: {latest: 1}, repositories: {exclude: scratch}}"
	w.config(entry)
	w.has(w.run(0, "audit", "--config", "images.yaml"), "team/c/d:1.10")
	for _, shard := range []string{"0/2", "1/2"} {
		w.run(0, "plan", "--shard", shard)
	}
	w.run(0, "publish")
	equal(w, "the names", len(w.mirror.contents()), 3)
	w.noWrites(0, "publish")
	w.run(0, "verify")
	w.has(w.run(0, "list"), "team/a:1.10", "team/b:1.10", "team/c/d:1.10")

	w.write("pod.yaml", "kind: Pod\nspec: {containers: [{name: a, image: '"+w.up.Host+"/team/c/d:1.10'}]}\n")
	w.has(w.run(0, "rewrite", "--pin", "pod.yaml").stdout, w.mirror.Host+"/team/c/d:1.10@sha256:")
	for _, client := range []string{"containerd", "cri-o", "k3s", "kustomize"} {
		w.lacks(w.run(0, "configure", client), "team/*", `\*`)
	}

	w.run(0, "export", "--to", "mirror.tar")
	w.write("inside.yaml", "mirror: oci:inside\n"+entry)
	inside := []string{"--config", "inside.yaml", "--lock", "inside.lock"}
	w.lacks(w.run(0, append([]string{"import", "mirror.tar"}, inside...)...), "does not list")
	w.has(w.run(0, append([]string{"verify"}, inside...)...), "team/c/d:1.10")

	w.config(strings.Replace(entry, "latest: 1", "match: '1.9'", 1))
	w.run(0, "publish")
	w.run(0, "prune", "--yes")
	w.lacks(strings.Join(w.mirror.contents(), "\n"), ":1.10")
}
