package pipeline_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

// catalogue answers with pages of two that have no Link, as a registry with a silent cap does.
func catalogue(repositories ...string) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		var page []string
		for _, name := range slices.Sorted(slices.Values(repositories)) {
			if name > r.URL.Query().Get("last") && len(page) < 2 {
				page = append(page, fmt.Sprintf("%q", name))
			}
		}
		_, _ = fmt.Fprintf(w, `{"repositories":[%s]}`, strings.Join(page, ","))
	}
}

func (w *world) withCatalogue(hook rig.Hook) { w.up.SetHook(fake.On("/_catalog", hook)) }

var team = []string{"other/app", "team/app", "team/deep/db", "team/docs", "team/scratch", "teams/app"}

func (w *world) pushTeam() {
	for _, repository := range team {
		tag := "1.0"
		if repository == "team/docs" {
			tag = "latest"
		}
		w.up.Push(repository+":"+tag, TinyList(repository, amd64))
	}
	w.withCatalogue(catalogue(team...))
}

func (w *world) lockedNames() string {
	names := map[string]bool{}
	for _, image := range Must(pipeline.ReadLock(w.path("images.lock"))) {
		names[image.Names[0].Reference] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(names)), " ")
}

const teamEntry = "- {source: '${UP}/team/*', tags: {semver: '>=1'}, repositories: {exclude: scratch}}"

func TestANamespaceIsMirroredAndThenKnownFromTheLock(t *testing.T) {
	w := newWorld(t)
	w.pushTeam()
	w.signed("images:", teamEntry)
	plan := w.plan().ok()
	w.up.Push("team/late:1.0", TinyList("late", amd64))
	w.withCatalogue(catalogue(append([]string{"team/late"}, team...)...))
	w.publishPlan(plan.json()).ok()
	equal(w, "as planned", w.lockedNames(), "team/app:1.0 team/deep/db:1.0")
	w.has(w.publish().ok().String(), "No tag is chosen in team/docs")
	equal(w, "the names", w.lockedNames(), "team/app:1.0 team/deep/db:1.0 team/late:1.0")
	w.noWrites(w.publish).ok()
	w.noWrites(w.prune).ok()
	w.options.Only = []string{"db"}
	w.publish().is(pipeline.Healthy)
	w.options.Only = nil

	w.withCatalogue(fake.Status(http.StatusForbidden))
	call(w, pipeline.Publish, pipeline.PublishOptions{Locked: true}).is(pipeline.Healthy, pipeline.Healthy, pipeline.Healthy)
	w.stopUpstream()
	w.verify().is(pipeline.Healthy, pipeline.Healthy, pipeline.Healthy)
	w.signed("images:", strings.Replace(teamEntry, "scratch", "[scratch, team/late]", 1))
	call(w, pipeline.Prune, pipeline.PruneOptions{Delete: true, Locked: true}).ok()
	equal(w, "after an exclusion", w.lockedNames(), "team/app:1.0 team/deep/db:1.0")
}

func TestACatalogueThatIsNotWholeFailsAndReleasesNothing(t *testing.T) {
	brokenLink := func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.URL.Query().Has("last") {
			fake.Status(http.StatusNotFound)(w, r, registry)
			return
		}
		w.Header().Set("Link", `</v2/_catalog?last=team/app>; rel="next"`)
		catalogue(team...)(w, r, registry)
	}
	for said, hook := range map[string]rig.Hook{
		"may list it":             fake.Status(http.StatusForbidden),
		"does not give its":       fake.Status(http.StatusNotFound),
		"has nothing under":       catalogue(),
		"a later page failed":     brokenLink,
		"since it lacks team/dee": catalogue("team/app"),
	} {
		t.Run(said, func(t *testing.T) {
			w := newWorld(t)
			w.pushTeam()
			w.config("images:", teamEntry, "- ${UP}/other/app:1.0")
			w.publish().ok()
			before := w.lockedNames()
			w.withCatalogue(hook)
			for _, command := range []func() outcome{w.publish, w.prune} {
				o := w.noWrites(command)
				equal(w, "passed", o.passed(), false)
				w.has(o.String(), said)
				w.lacks(o.String(), "would delete")
			}
			equal(w, "the names", w.lockedNames(), before)
		})
	}
}

func TestANamespaceThatFailsOrChoosesNothingKeepsAllItsNames(t *testing.T) {
	w := newWorld(t)
	w.pushTeam()
	w.config("images:", teamEntry)
	w.publish().ok()
	w.up.Push("team/app:2.0", TinyList("2", amd64))
	w.publish().ok()
	before := w.lockedNames()
	for _, mistake := range []string{"tags: {semver: '>=10'}", "tags: {latest: 1}, repositories: {match: typo}"} {
		w.config("images: {source: '${UP}/team/*', " + mistake + "}")
		equal(w, "passed", w.noWrites(w.prune).passed(), false)
		call(w, pipeline.Prune, pipeline.PruneOptions{Delete: true, Locked: true})
		for w.options.Shard = (pipeline.Shard{Count: 2}); w.options.Shard.Index < 2; w.options.Shard.Index++ {
			w.noWrites(w.prune)
		}
		w.options.Shard = pipeline.Shard{}
		equal(w, "after "+mistake, w.lockedNames(), before)
	}

	w.config("images: {source: '${UP}/team/*', tags: {latest: 1}, repositories: {exclude: scratch}}")
	w.withCatalogue(catalogue("team/app"))
	w.has(w.noWrites(w.prune).String(), "cut short")

	// A repository is released though it is alone in its shard.
	w.withCatalogue(catalogue(team...))
	w.config("images: {source: '${UP}/team/*', tags: {semver: '>=2'}}")
	const shards = 16
	for w.options.Shard = (pipeline.Shard{Count: shards}); w.options.Shard.Index < shards; w.options.Shard.Index++ {
		w.prune().ok()
	}
	equal(w, "what is left", w.lockedNames(), "team/app:2.0")
}

func TestWhatUpstreamDeletesIsToldAndKept(t *testing.T) {
	w := newWorld(t)
	w.pushTeam()
	w.up.Push("other/app:2.0", TinyList("2", amd64))
	w.config("images:", teamEntry, "- {source: '${UP}/other/app', tags: {latest: 2}}")
	w.lacks(w.publish().ok().String(), "has deleted")
	before := w.lockedNames()

	w.up.Delete("other/app/manifests/2.0")
	w.up.SetHook(fake.Chain(
		fake.On("/team/deep/db/", fake.Status(http.StatusNotFound)), fake.On("/_catalog", catalogue("team/app")),
	))
	w.has(w.publish().ok().String(), "deleted 2.0 from "+w.up.Host+"/other/app", "deleted 1.0 from "+w.up.Host+"/team/deep/db")
	w.noWrites(w.prune).ok()
	equal(w, "the names", w.lockedNames(), before)
}

func TestANamespaceYieldsToAnEntryAndTakesNamesAndListedTags(t *testing.T) {
	w := newWorld(t)
	w.pushTeam()
	w.config("images:", "- {source: '${UP}/team/*', tags: ['1.0', latest], names: 'copy/*', repositories: {match: 'app|do.*'}}",
		"- {source: '${UP}/team/app:1.0', names: copy/app, env: {OWN: entry}}")
	w.publish().is(pipeline.Healthy, pipeline.Mended)
	equal(w, "the names", w.lockedNames(), "copy/app:1.0 copy/docs:latest")
	w.verify().is(pipeline.Healthy, pipeline.Healthy)

	w.config("images: {source: '${UP}/team/*', tags: [none]}")
	w.has(w.publish().is(pipeline.Faulty).String(), "no tag is chosen in any")
}

func TestANamespaceNeverCopiesItsOwnCopies(t *testing.T) {
	w := newWorld(t)
	w.variables["MIRROR"] = w.up.Host + "/mirror"
	w.up.Push("app:1", TinyList("app", amd64))
	w.withCatalogue(catalogue("app", "mirror/app"))
	w.config("images: {source: '${UP}/*', tags: {match: '.*'}}")
	for range 2 {
		w.publish().is(pipeline.Healthy)
	}
	w.verify().is(pipeline.Healthy)
}

func TestANamespaceLeavesTheCopiesOfOtherEntriesAlone(t *testing.T) {
	for want, c := range map[string]struct{ mirror, entry string }{
		"copy/own/app:1 vendor/db:1": {"/mirror", "- {source: '${UP}/*', tags: ['1'], names: 'copy/*'}"},
		"own/app:1 vendor/db:1":      {"", "- {source: '${UP}/*', tags: ['1']}"},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.variables["MIRROR"] = w.up.Host + c.mirror
			w.up.Push("own/app:1", TinyList("app", amd64))
			w.mirror.Push("db:1", TinyList("db", amd64))
			w.config("images:", c.entry, "- {source: '"+w.mirror.Host+"/db:1', names: vendor/db}")
			w.withCatalogue(catalogue("own/app"))
			w.publish().ok()
			w.withCatalogue(catalogue("own/app", strings.TrimPrefix(c.mirror+"/vendor/db", "/")))
			w.publish().is(pipeline.Healthy, pipeline.Healthy)
			equal(w, "the names", w.lockedNames(), want)
		})
	}
}

func TestANamespaceSharesARepositoryWithAnotherHost(t *testing.T) {
	w := newWorld(t)
	w.pushTeam()
	w.up.Push("team/app:9.0", TinyList("9", amd64))
	w.config("registries: {host: other.example, pull-from: '${UP}'}",
		"images:", "- {source: '${UP}/team/*', tags: {latest: 1}}", "- other.example/team/app:9.0")
	w.up.SetHook(fake.Chain(fake.On("/_catalog", catalogue("team/app")),
		fake.On("/tags/list", func(response http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = response.Write([]byte(`{"tags":["1.0"]}`))
		})))
	w.publish().is(pipeline.Healthy, pipeline.Healthy)
	w.lacks(w.noWrites(w.publish).ok().String(), "has deleted")
	w.verify().is(pipeline.Healthy, pipeline.Healthy)
	call(w, pipeline.Prune, pipeline.PruneOptions{Delete: true, Locked: true}).ok()
	equal(w, "the names", w.lockedNames(), "team/app:1.0 team/app:9.0")
}

func TestOnlyDoesNotHideARepositoryWhoseTagsCannotBeListed(t *testing.T) {
	w := newWorld(t)
	w.pushTeam()
	w.config("images: {source: '${UP}/team/*', tags: ['1.0'], names: 'copy/*', repositories: {exclude: scratch}}")
	w.up.SetHook(fake.Chain(
		fake.On("/deep/db/tags/list", fake.Status(http.StatusForbidden)), fake.On("/_catalog", catalogue(team...)),
	))
	for pattern, passes := range map[string]bool{"copy/*": false, "*:1.0": false, "db:1.0": false, "app:1.0": true} {
		w.options.Only = []string{pattern}
		o := w.publish()
		equal(w, pattern+" passes", o.passed(), passes)
		equal(w, pattern+" tells of the listing", strings.Contains(o.String(), "403 Forbidden"), !passes)
	}
}

func TestLatestAmongCommitsIsRefused(t *testing.T) {
	w := newWorld(t)
	w.config("images: {source: '${UP}/app', tags: {match: 'sha-.*', latest: 1}}")
	w.up.Push("app:sha-fe3a9c1", TinyList("first", amd64))
	w.publish().ok()
	w.up.Push("app:sha-0a1b2c3", TinyList("second", amd64))
	w.has(w.noWrites(w.publish).is(pipeline.Faulty).String(), "have no order")
	w.noWrites(w.prune)
}

func TestPlatformsIfPresentAreOnlyAFilter(t *testing.T) {
	w := newWorld(t)
	w.config("platforms: [linux/arm64, linux/ppc64le, if-present]", "images: ['${UP}/app:1', '${UP}/single:1']")
	w.up.Push("app:1", TinyList("1", amd64, arm64))
	single := w.up.Push("single:1", TinyImage(amd64, "single").Build())
	w.publish().ok()
	equal(w, "the platforms", len(w.mirror.Pull("app:1").Children), 1)
	equal(w, "an image with no list", w.mirror.Digest("single:1"), single.Digest)
	w.verify().ok()

	// What the mirror serves must stay.
	w.up.Push("app:1", TinyList("2", amd64, "linux/ppc64le"))
	w.has(w.publish().is(pipeline.Faulty, pipeline.Healthy).String(), "the mirror serves linux/arm64")
}
