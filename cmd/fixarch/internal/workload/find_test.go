package workload

import (
	"fmt"
	"strings"
	"testing"
)

var pin = "sha256:" + strings.Repeat("a", 64)

func TestWhatIsTakenAndWhatIsListed(t *testing.T) {
	checkFinds(t, []finding{
		// Custom resources.
		{"spec: {image: r.io/db:16, sidecarImage: team/a:1, init_image: 'busybox:1'}", "r.io/db:16 team/a:1 busybox:1",
			""},
		{"spec: {imageName: r.io/db:16, image: r.io/a}", "r.io/db:16 r.io/a", ""},
		{"image: {registry: r.io, repository: t/a, tag: 3.10, digest: '', pullPolicy: Always}", "r.io/t/a:3.10", ""},
		{"image: {repository: r.io/a, digest: '" + pin + "'}", "r.io/a@" + pin, ""},
		{"image: {repository: redis, tag: 7, sha: " + pin[7:] + "}", "redis:7@" + pin, ""},
		{"image: {name: r.io/a, tag: v1}", "r.io/a:v1", ""},
		{"driver: {repository: r.io/gpu, image: driver, version: '550'}", "r.io/gpu/driver:550", ""},
		{"spec: {image: r.io/a, tag: v1}", "r.io/a:v1", ""},
		{"spec: {image: r.io/a:1, version: v2, repository: https://r.io/charts}", "r.io/a:1", ""},
		{"spec: {images: {a: r.io/a:1, b: {repository: r.io/b, tag: v2}}}", "r.io/a:1 r.io/b:v2", ""},
		{"spec: {relatedImages: [{name: a, image: r.io/a:1}], images: [r.io/b:1]}", "r.io/a:1 r.io/b:1", ""},
		{"metadata: {annotations: {sidecar.istio.io/proxyImage: r.io/a:1}}", "r.io/a:1", ""},
		{"a: 1\nimage:\n  repository: r.io/a\n  tag: ''", "", "3:r.io/a"},
		{"spec: {image: r.io/a, version: v1}", "", "1:r.io/a"},
		{"spec: {image: ubuntu-22.04, package: r.io/p:1}\ngit: {repository: a/b, tag: v1}", "r.io/p:1",
			"1:ubuntu-22.04 2:a/b:v1"},
		{"spec: {image: r.io/Team/a:1}", "", "1:r.io/Team/a:1"},
		{"spec: {chart: 'oci://r.io/c:1.0.0+b'}", "", "1:oci://r.io/c:1.0.0+b"},
		{"mirrors:\n  r.io/a:1: true", "", "2:r.io/a:1"},
		{"Release upgraded\n---\nimage: r.io/a:1", "r.io/a:1", ""},
		// Variables and arguments.
		{"env: [{name: RELATED_IMAGE_A, value: r.io/a:1}, {name: HELPER_IMG, value: 'b:1'}]", "r.io/a:1 b:1", ""},
		{"env:\n- name: KAFKA_IMAGES\n  value: |\n    3.7=r.io/k:3.7\n    3.8=r.io/k:3.8\n", "r.io/k:3.7 r.io/k:3.8",
			""},
		{"env:\n- {name: IMAGE_REGISTRY, value: r.io/t}\n- {name: X, value: r.io/a:1}", "r.io/a:1", "2:r.io/t"},
		{"args: [--reloader=r.io/a:1, --image, 'b:1', -pause-image=t/c:1, --bind=:8443]", "r.io/a:1 b:1 t/c:1", ""},
		{"command: [sh, -c, 'run --image=\"r.io/a:1\" && crane pull r.io/b:1']", "r.io/a:1", "1:r.io/b:1"},
		{"args: [--destination=r.io/a:1, '--image=$(IMAGE)']", "", "1:r.io/a:1 1:$(IMAGE)"},
		{"containers:\n- image: a\n  args:\n  env: [~]\n  command: [[]]", "a", ""},
		// Documents in a ConfigMap.
		{"data:\n  a.yaml: |\n    pod:\n      containers: [{image: nginx}]\n  b: '{\"image\": \"r.io/b:1\"}'",
			"nginx r.io/b:1", ""},
		{"data:\n  t: |\n    {{ if .A }}\n    image: r.io/a:1\n    {{ end }}\n  s: |\n    docker pull r.io/b:1",
			"r.io/a:1", "7:r.io/b:1"},
		{"kind: Secret\nstringData: {image: r.io/a:1, login: 'me/you:secret'}", "", "2:r.io/a:1"},
		// Compose.
		{"x-a: &a r.io/a:1\nservices:\n  a: {image: *a, environment: [JOB_IMAGE=j:1]}\n  b: {image: redis}",
			"r.io/a:1 j:1 redis", ""},
		{"services:\n  a: {build: ., image: me/a:1}\n  b: {image: 'b:${TAG}', ports: ['80:80']}", "",
			"2:me/a:1 3:b:${TAG}"},
		{"containers: [{image: auto}]", "", "1:auto"},
		// Addresses, URLs and prose.
		{"args: [--etcd=db.example:2379, --url=http://a.b/c:1, --image-server=10.0.0.1:80, --dir=/a/b:ro, --v=2]", "",
			""},
		{"env: [{name: IMAGE_PULL_POLICY, value: Always}, {name: IMAGE_API, value: 'img.example:443'}, {name: DB, " +
			"value: 'db:5432'}]", "", ""},
		{"a: {image: 'https://a.example/logo.png'}\nb: {image: a.example/logo.png}\nc: {image: 'Note: " +
			"a picture of a cat'}", "", ""},
		{"apiVersion: apps.example/v1\nkind: A\ndescription: like r.io/a:1\nstatus: {image: r.io/a:1}\nport: 'a.b:1/c'",
			"", ""},
		{"env: [{name: IMAGE_CACHE, value: 'redis:6379'}]\nimagePullSecrets: [{name: a}]", "", ""},
	})
}

// finding is a file, the images that are taken from it, and the lines and texts that are listed.
type finding struct{ text, taken, skipped string }

func checkFinds(t *testing.T, cases []finding) {
	t.Helper()
	for _, c := range cases {
		list, err := Find([]byte(c.text))
		var taken, skipped []string
		for _, use := range list.Uses {
			text := strings.TrimPrefix(use.Reference.String(), "docker.io/")
			taken = append(taken, strings.TrimPrefix(text, "library/"))
		}
		for _, s := range list.Skipped {
			skipped = append(skipped, fmt.Sprint(s.Line, ":", s.Text))
		}
		if err != nil || strings.Join(taken, " ") != c.taken || strings.Join(skipped, " ") != c.skipped {
			t.Errorf("%s\ntook %q and listed %q, %v", c.text, taken, skipped, err)
		}
	}
}

func TestAContainersBadImageIsAnErrorWithItsLine(t *testing.T) {
	_, err := Find([]byte("kind: Pod\nspec:\n  containers:\n  - image: r.io/a::1\n"))
	if err == nil || !strings.HasPrefix(err.Error(), `line 4: "r.io/a::1" is not an image reference`) {
		t.Errorf("got %v", err)
	}
}

func TestAliasesDoNotMultiplyTheWork(t *testing.T) {
	text := "a0: &a0 {image: r.io/a:1}\n"
	for i := range 60 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	if list, err := Find([]byte(text + "self: &self [*self]\n")); err != nil || len(list.Uses) != 1 {
		t.Errorf("got %v, %v", list.Uses, err)
	}
}
