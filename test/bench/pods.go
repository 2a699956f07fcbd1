package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// runningPod is a pod of a Deployment, with the fields that `kubectl get` shows.
//
//go:embed testdata/pod.yaml
var runningPod string

// podRows audit the images of a release, by themselves and as many pods start them.
func podRows(program string) []row {
	fromFile := func(t *trial) { t.expect(1, program, "audit", "--quiet", "--from-list", "list") }
	// With exec, fixarch is the process that is measured.
	fromPipe := func(t *trial) {
		t.expect(1, "bash", "-c", `exec "$0" audit --quiet --from-list - < <(/bin/cat list)`, program)
	}
	audit := func(name string, list func(*trial) string, run func(*trial)) row {
		return row{
			name: "audit of release" + name, workload: "release", tools: []tool{{"fixarch", run}}, fillsNoMirror: true,
			before: func(t *trial, _ tool) { WriteFiles(t.dir, Data("list", []byte(list(t)))) },
		}
	}
	return []row{
		audit("", listImages, fromFile),
		audit(" in 5,000 pods as JSON", podsAsJSON, fromFile),
		audit(" in 5,000 pods as JSON, piped", podsAsJSON, fromPipe),
		audit(" in 5,000 pods as YAML", podsAsYAML, fromFile),
		audit(" in 5,000 pods as YAML, piped", podsAsYAML, fromPipe),
	}
}

func listImages(t *trial) string {
	var list strings.Builder
	for _, image := range t.images {
		fmt.Fprintln(&list, t.upstream+"/"+image.source)
	}
	return list.String()
}

func podsAsJSON(t *trial) string {
	const indent = "        "
	var pod map[string]any
	Check(yaml.Unmarshal([]byte(runningPod), &pod))
	item := indent + string(Must(json.MarshalIndent(pod, indent, "    ")))
	return "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n" + strings.Join(manyPods(t, item), ",\n") +
		"\n    ],\n    \"kind\": \"List\"\n}\n"
}

func podsAsYAML(t *trial) string {
	item := "- " + strings.ReplaceAll(strings.TrimSpace(runningPod), "\n", "\n  ")
	return "apiVersion: v1\nitems:\n" + strings.Join(manyPods(t, item), "\n") + "\nkind: List\n"
}

// manyPods makes 5,000 pods of 250 Deployments.
func manyPods(t *trial, item string) []string {
	items := make([]string, 5000)
	for i := range items {
		owner := i % 250
		image := t.upstream + "/" + t.images[owner%len(t.images)].source
		items[i] = strings.NewReplacer("OWNER", fmt.Sprint(owner), "NUMBER", fmt.Sprint(i), "IMAGE", image).Replace(item)
	}
	return items
}
