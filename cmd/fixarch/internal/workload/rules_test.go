package workload

import (
	"strings"
	"testing"
)

// inConfigMap puts a text under a key, where its first line is line 3.
func inConfigMap(key, text string) string {
	return "data:\n  " + key + ": |\n    " + strings.ReplaceAll(text, "\n", "\n    ")
}

func TestAWholeReferenceIsTakenUnderAnyName(t *testing.T) {
	checkFinds(t, []finding{
		{"data: {resizer: r.io/a:1, sink: 'r.io/b@" + pin + "', c: 'localhost:5000/c:1'}",
			"r.io/a:1 r.io/b@" + pin + " localhost:5000/c:1", ""},
		{"plugins: [r.io/a:1]\nruntimes: 'old=r.io/b:1, new=r.io/b:2'", "r.io/a:1 r.io/b:1 r.io/b:2", ""},
		{"env: [{name: WORKER, value: r.io/a:1}]\nenvironment: [B=r.io/b:1]", "r.io/a:1 r.io/b:1", ""},
		{"args: [--sidecar, r.io/a:1, warm, r.io/b:1]", "r.io/a:1 r.io/b:1", ""},
		{inConfigMap("a.yaml", "pool:\n  worker: r.io/a:1"), "r.io/a:1", ""},
		// With no host, nothing tells an image from a service and its port.
		{"a: team/a:1\nb: 'busybox:1.37'\nc: 'db:5432'\nd: 'db:10.0.0.1'", "", "1:team/a:1 2:busybox:1.37"},
		{"kind: Secret\nstringData: {worker: r.io/a:1, password: 'you:1.2'}", "", "2:r.io/a:1"},
	})
}

func TestAValueGoesByTheNameAboveOrBesideIt(t *testing.T) {
	checkFinds(t, []finding{
		{"image: {value: team/a:1, options: [team/a:1, 'b:2'], readOnly: false}", "team/a:1 team/a:1 b:2", ""},
		{"properties: {poolImage: {type: string, default: 'a:1'}}", "a:1", ""},
		{"properties: {image: {default: r.io/a}, version: {type: string}}", "", "1:r.io/a"},
		{"params: [{name: TOOL_IMAGE, default: 'python:3'}]", "python:3", ""},
		{"imagePullPolicy: {value: Always, options: [Never]}", "", ""},
	})
}

func TestWhatOnlyLooksLikeAPulledImageIsNotTaken(t *testing.T) {
	checkFinds(t, []finding{
		{"args: ['--taints=gpu.example/card:NoSchedule']\nnodes: kubernetes.io/os:linux\nwatch: a.example/v1:Thing", "", ""},
		{"nodeSelector: a.example/disk:ssd", "", "1:a.example/disk:ssd"},
		{"link: https://a.example/?from=r.io/a:1", "", "1:r.io/a:1"},
		{"output: {image: r.io/a:1}\ndestination: r.io/b:1\nOUTPUT_IMAGE: r.io/c:1", "", "1:r.io/a:1 2:r.io/b:1 3:r.io/c:1"},
		{"services:\n  a: {build: {tags: [r.io/a:1]}}", "", "2:r.io/a:1"},
		{"args: [-t, r.io/a:1]\ncommand: [crane, copy, r.io/b:1, r.io/c:1]", "", "1:r.io/a:1 2:r.io/b:1 2:r.io/c:1"},
		{"env: [{name: FLAGS, value: --destination=r.io/a:1}]", "", "1:r.io/a:1"},
		{"command: [sh, -c, 'TO=r.io/a:1; build']", "", "1:r.io/a:1"},
		{"example: r.io/a:1", "", "1:r.io/a:1"},
		{"pushgatewayImage: r.io/a:1\ndestination: {image: r.io/b:1}", "r.io/a:1 r.io/b:1", ""},
	})
}

func TestAHubAndATagCompleteABareName(t *testing.T) {
	checkFinds(t, []finding{
		{"hub: r.io/mesh\ntag: 1.2\nimage: a", "r.io/mesh/a:1.2", ""},
		{"global: {hub: r.io/mesh, tag: 1.2, proxy: {image: a}}\npilot: {hub: '', image: b, tag: 3}\ncni: {hub: s.io, image: c}",
			"r.io/mesh/a:1.2 r.io/mesh/b:3 s.io/c:1.2", ""},
		{"hub: mesh\ntag: 1\nvariant: slim\na: {image: a}\nb: {image: b, tag: 2-slim}", "mesh/a:1-slim mesh/b:2-slim", ""},
		{"image: {hub: r.io/mesh, name: a, tag: 1}", "r.io/mesh/a:1", ""},
		{"hub: r.io/mesh\ntag: 1\na: {image: s.io/a:2}\ncontainers: [{image: busybox}]", "s.io/a:2 busybox", "1:r.io/mesh"},
		{"spec: {hub: r.io/mesh, tag: 1}\n---\nproxy: {image: a}", "", "1:r.io/mesh 3:a"},
	})
}

func TestARegistryAroundAnImageIsItsHost(t *testing.T) {
	checkFinds(t, []finding{
		{"base: r.io/t\nparts: {a: {image: a, tag: 1, match: [{image: b}]}, c: {image: c}}", "r.io/t/a:1 r.io/t/b:1", "2:r.io/t/c"},
		{"global: {imageRegistry: r.io}\nimage: {repository: t/a, tag: 1}\nb: {image: {repository: s.io/b, tag: 2}}",
			"r.io/t/a:1 s.io/b:2", ""},
		{"registry: r.io\ncontainers: [{image: a}]\nb: {image: 'b:1'}", "a b:1", "1:r.io"},
		{"base: a.example\nrepoURL: r.io/charts\na: {image: {repository: a, tag: 1}}", "a:1", "2:r.io/charts"},
	})
}

func TestNamesThatStartAlikeMakeOneImage(t *testing.T) {
	checkFinds(t, []finding{
		{"data: {agentImage: r.io/a, agentImageTag: v1, otherImage: r.io/b}", "r.io/a:v1 r.io/b", ""},
		{"env: [{name: A_IMAGE_REPOSITORY, value: r.io/a}, {name: A_VERSION, value: '1'}]", "r.io/a:1", ""},
		{"env: [{name: IMAGE_REGISTRY, value: r.io}, {name: IMAGE, value: t/a}, {name: IMAGE_TAG, value: v1}]",
			"r.io/t/a:v1", ""},
		{"a: {imagePrefix: team, imageName: a, imageTag: v1}", "team/a:v1", ""},
		{"a: {machineImage: ubuntu, machineImageVersion: 22.04, showImage: true, showTag: true}", "", "1:ubuntu:22.04"},
		{"image: team/a\ndefaultImageVersion: v1", "team/a:v1", ""},
		{"data: {agentImage: r.io/a, agentVersion: v1}", "", "1:r.io/a:v1"},
		{"data: {MAIN_DB_IMAGE: r.io/a, DB_VERSION: v1, webImage: r.io/web}", "r.io/web", "1:r.io/a"},
		{"data: {agentImage: r.io/a:1, agentImageTag: v2, gitRepo: a/b, gitTag: v1}", "r.io/a:1", ""},
	})
}

func TestHalfAReferenceIsListed(t *testing.T) {
	checkFinds(t, []finding{
		{"env:\n- {name: API_SHASUM, value: '" + pin + "'}\nchecksum/config: " + pin, "", "2:" + pin},
		{"args: [--container-registry=r.io]\nIMAGE_REGISTRY: s.io\nrepo: https://a.example/b", "", "1:r.io 2:s.io"},
	})
}

func TestATextThatDoesNotParseIsReadByLine(t *testing.T) {
	const action = "{{- if .On }}\n"
	checkFinds(t, []finding{
		{inConfigMap("t", action+"- image: busybox:1 # why\n  worker: \"r.io/a:1\"\n  port: db:80"), "busybox:1 r.io/a:1", ""},
		{inConfigMap("t", action+"- name: JOB_IMAGE\n  value: a:1"), "a:1", ""},
		{inConfigMap("t", action+"image: nginx\nimage: r.io/a\nimage: {{ .Hub }}/b"), "", "4:nginx 5:r.io/a 6:{{ .Hub }}/b"},
		{inConfigMap("t", action+"registry: r.io\nimage: t/a:1\nrepository: redis"), "", "4:r.io 5:t/a:1 6:redis"},
		{inConfigMap("t", action+`{"containers": [{"image": "redis:7"}]}`), "", "4:redis:7"},
		{inConfigMap("t", "image: {{ .Image }}"), "", "3:.Image"},
		{inConfigMap("c.toml", "[cri]\nsandbox_image = \"r.io/pause:3\"\nport = 1"), "r.io/pause:3", ""},
		{inConfigMap("a.properties", "threads=2\nworker=r.io/a:1"), "r.io/a:1", ""},
		{inConfigMap("run.sh", "TO=r.io/a:1\nrun --image=redis:7 busybox:1.37 db:80"), "", "3:r.io/a:1 4:redis:7 4:busybox:1.37"},
	})
}

func TestAParameterMayBeWhereABuildPushes(t *testing.T) {
	checkFinds(t, []finding{
		{"params: [{name: image, value: r.io/a}, {name: APP_IMAGE, default: r.io/b}]", "", "1:r.io/a 1:r.io/b"},
		{"parameters: {image: r.io/a}", "", "1:r.io/a"},
		{"params: [{name: image, value: r.io/a:1}, {name: BASE_IMAGE, value: r.io/b}]", "r.io/a:1 r.io/b", ""},
		{"params: [{name: image, default: r.io/a}]\nsteps: [{image: $(params.image)}]", "r.io/a", "2:$(params.image)"},
		{"params: [{name: to, default: r.io/a:1}]\nargs: [--destination=$(params.to)]", "", "1:r.io/a:1"},
		{"items:\n- args: [--destination=$(params.image)]\n- params: [{name: image, value: r.io/a:1}]", "r.io/a:1", ""},
		{"steps: [{image: $(params.image)}]\n---\nparams: [{name: image, value: r.io/a}]", "", "1:$(params.image) 3:r.io/a"},
	})
}

func TestANameCompletesAnOwnerUnlessItIsALabel(t *testing.T) {
	checkFinds(t, []finding{
		{"images: {a: {registry: r.io, repository: team, name: logger, tag: '1'}}", "r.io/team/logger:1", ""},
		{"images: {a: {repository: team, name: logger, tag: '1'}}\ndefaults: {registry: r.io}", "r.io/team/logger:1", ""},
		{"images: {a: {repository: team/app, name: web, tag: '1'}, b: {repository: b, name: b, tag: '1'}}", "team/app:1 b:1", ""},
		{"images: [{repository: app, name: web, tag: '1'}]", "app:1", ""},
		{"Pulled: r.io/charts/app:1.0\n---\nimage: r.io/a:1", "r.io/a:1", "1:r.io/charts/app:1.0"},
	})
}
