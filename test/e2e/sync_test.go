package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// contents lists every name in a registry with its digest.
func (r registry) contents() (lines []string) {
	var listing struct{ Repositories, Tags []string }
	_, _, body := r.Call(http.MethodGet, "_catalog", "", nil)
	Check(json.Unmarshal(body, &listing))
	for _, repository := range listing.Repositories {
		_, _, body := r.Call(http.MethodGet, repository+"/tags/list", "", nil)
		Check(json.Unmarshal(body, &listing))
		for _, tag := range listing.Tags {
			lines = append(lines, fmt.Sprint(repository, ":", tag, " ", r.Digest(repository+":"+tag)))
		}
	}
	return slices.Sorted(slices.Values(lines))
}

// syncWorld has tags on which the tools' filters could disagree, and a second registry for the other tool.
func syncWorld(t *testing.T) (*world, registry) {
	w := newWorld(t)
	for _, tag := range strings.Fields("1.2.0 1.2.5 1.3.0-alpine 1.3.0-1 1.10 2.0.0 20240101 edge edge-old old-stable") {
		image := healthy(tag)
		w.up.Push("team/app:"+tag, image)
		w.up.Push("team/db:"+tag, image)
	}
	w.up.Push("tools/shell:latest", healthy("shell"))
	return w, w.newRegistry("")
}

func (w *world) sameContents(theirs registry, names int) {
	w.Helper()
	w.run(0, "publish")
	equal(w, "names and digests", strings.Join(w.mirror.contents(), "\n"), strings.Join(theirs.contents(), "\n"))
	equal(w, "names", len(theirs.contents()), names)
	w.lacks(w.read("images.yaml"), "hunter2")
}

func TestRegsyncAndFixarchFillTwoRegistriesAlike(t *testing.T) {
	w, theirs := syncWorld(t)
	w.write("regsync.yaml", strings.NewReplacer("UP", w.up.Host, "TO", theirs.Host).Replace(`version: 1
creds:
  - {registry: "UP", tls: disabled}
  - {registry: "TO", tls: disabled, user: me, pass: hunter2}
defaults: {parallel: 2, interval: 60m}
x-repository: &repository {type: repository}
sync:
  - {source: "UP/tools/shell", target: "TO/mirror/tools/shell", type: image}
  - {source: "UP/team/app:2.0.0", target: "TO/mirror/renamed:two", type: image}
  - <<: *repository
    source: UP/team/app
    target: TO/mirror/team/app
    tags: {allow: ['edge|stable', '1\.2\..*'], deny: ['.*5']}
  - <<: *repository
    source: UP/team/db
    target: 'TO/mirror/{{ index (split .Sync.Source "/") 2 }}'
    tags: {semverRange: [">1.2 <2"]}
  - {source: "UP", target: "TO/mirror/all", type: registry, repos: {allow: [tools/shell]}}
  - source: UP
    target: TO/mirror/every
    type: registry
    repos: {allow: ['t.*'], deny: ['.*/db']}
    tags: {semverRange: [">=2"]}
`))
	w.exec(0, Must(rig.GoTool("regsync")), "once", "--config", "regsync.yaml")
	w.has(w.run(0, "init", "--from-sync", "regsync.yaml", "--config", "-").stdout, "mirror: "+theirs.Host+"/mirror ")
	said := w.run(0, "init", "--from-sync", "regsync.yaml", "--mirror", w.mirror.Host)
	w.has(said, `regsync.yaml:4: "pass" has no counterpart`, `regsync.yaml:5: "interval" has no counterpart`)
	w.lacks(said, "hunter2")
	w.sameContents(theirs, 13)
}

func TestSkopeoAndFixarchFillTwoRegistriesAlike(t *testing.T) {
	w, theirs := syncWorld(t)
	w.write("sync.yaml", w.up.Host+`:
  tls-verify: false
  credentials: {username: me, password: hunter2}
  images:
    tools/shell: []
    team/app: [1.10, "2.0.0"]
  images-by-tag-regex:
    team/app: old
  images-by-semver:
    team/db: ">= 1.2.1"
`)
	w.judge("skopeo", "--insecure-policy", "sync", "--all", "--src", "yaml", "--dest", "docker",
		"--dest-tls-verify=false", "sync.yaml", theirs.Host+"/mirror")
	w.has(w.run(2, "init", "--from-sync", "sync.yaml"), "--mirror")
	w.run(0, "init", "--from-sync", "sync.yaml", "--mirror", w.mirror.Host+"/mirror")
	w.sameContents(theirs, 9)
}
