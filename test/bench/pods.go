package main

import (
	"fmt"
	"strings"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// podRows audit the images of a release, by themselves and as many pods start them.
func podRows(program string) []row {
	audit := []tool{{"fixarch", func(t *trial) { t.expect(1, program, "audit", "--quiet", "--from-list", "list") }}}
	listImages := func(t *trial, _ tool) {
		var list strings.Builder
		for _, image := range t.images {
			fmt.Fprintln(&list, t.upstream+"/"+image.source)
		}
		WriteFiles(t.dir, Data("list", []byte(list.String())))
	}
	return []row{
		{name: "audit of release", workload: "release", tools: audit, before: listImages, fillsNoMirror: true},
		{name: "audit of release in 5,000 pods", workload: "release", tools: audit, before: listPods, fillsNoMirror: true},
	}
}

// listPods writes 5,000 pods of 250 Deployments, each about as long as kubectl's JSON has it.
func listPods(t *trial, _ tool) {
	const pod = `{"kind": "Pod", "metadata": {"name": "pod-%d", "ownerReferences": [{"kind": "ReplicaSet", "name": "app-%d"}]},
  "spec": {"containers": [{"name": "main", "image": "%s", "env": [%s]}]}, "status": {"conditions": [%s]}}`
	indent := "\n" + strings.Repeat(" ", 60)
	items := make([]string, 5000)
	for i := range items {
		owner := i % 250
		entry := fmt.Sprintf(`%s{"name": "SETTING",%[1]s"value": "value-%d"}`, indent, owner)
		entries := strings.Repeat(entry+",", 24) + entry
		items[i] = fmt.Sprintf(pod, i, owner, t.upstream+"/"+t.images[owner%len(t.images)].source, entries, entries)
	}
	WriteFiles(t.dir, Data("list", []byte(`{"kind": "List", "items": [`+strings.Join(items, ",\n")+"]}")))
}
