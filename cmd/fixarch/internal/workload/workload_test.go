package workload

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestEachKindOfListGivesTheSameImages(t *testing.T) {
	const plain, warning = "r.io/pause:3.10\nnginx\n",
		"W0102 15:04:05.000000   12 version.go:104] could not fetch: timeout\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, text := range map[string]string{
		"plain": plain, "fenced": "```text\n" + plain + "```", "UTF-16": utf16,
		"warnings": warning + plain + "\t[WARNING Hostname]: unknown\n",
		"untidy": "\ufeff# images: two\r\n\r\n  r.io/pause:3.10 # why\r\n" +
			"r.io/pause:3.10\r\ndocker.io/library/nginx:latest",
		"jsonpath": "r.io/pause:3.10 nginx:latest",
		"kubeadm JSON": warning + "{\n\t\"kind\": \"Images\", " +
			"\"images\": [\"r.io\\/pause:3.10\", \"nginx\"]}\n" + warning,
		"kubeadm YAML": warning + "apiVersion: output.kubeadm.k8s.io/v1alpha3\n" +
			"images:\n- r.io/pause:3.10\n- nginx\nkind: Images\n",
		"manifests": "---\nkind: ConfigMap\ndata: {image: not/this}\n---\nkind: CronJob\nspec: {jobTemplate: {spec: " +
			"{template: {spec: {\n" +
			"  containers: [{image: 'r.io/pause:3.10', env: [{name: image, value: no}]}], initContainers: [{image: " +
			"nginx}]}}}}}\n",
		"kubectl JSON": `{"items":[{"spec":{"ephemeralContainers":[{"image":"r.io/pause:3.10"}],` +
			`"volumes":[{"image":{"reference":"nginx"}}]},` +
			`"status":{"containerStatuses":[{"image":"sha256:abc"}]}}]}`,
	} {
		refs, _, err := Parse([]byte(text))
		if err != nil || fmt.Sprint(refs) != "[r.io/pause:3.10 docker.io/library/nginx:latest]" {
			t.Errorf("%s: got %v, %v", name, refs, err)
		}
	}
}

func TestWhatIsNoListIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n": "names no image", "kind: Service\n": "names no image", "nginx\nno such command\n": "line 2",
		`{"images": ["a"`:                    "looks like JSON",
		"r.io/pause 3.10 873ed7510279 320kb": "not a row of images",
		"error: you must be logged in":       "names no image",
	} {
		if _, _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestALargeTextThatIsNoListIsRefusedCheaply(t *testing.T) {
	for name, text := range map[string]string{
		"one long word":  strings.Repeat("Zm9v", 50_000),
		"many bad words": strings.Repeat("A\n", 100_000),
	} {
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, _, err = Parse([]byte(text)) })
		if err == nil || len(err.Error()) > 4000 || allocations > 10_000 {
			t.Errorf("%s: %.0f allocations, and a message of %d bytes", name, allocations, len(fmt.Sprint(err)))
		}
	}
	if list, err := Find([]byte("GET r.io/a:1 took a while")); err == nil || len(list.Skipped) > 0 {
		t.Errorf("a log is searched word by word: %v, %v", list.Skipped, err)
	}
}
