package pipeline_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// longTag is the longest that a history tag has room for.
var longTag = strings.Repeat("x", 107)

func (w *world) askForLongTags(more ...string) {
	w.signed(append(more, "history: 1", fmt.Sprintf("images: {source: '${UP}/app', tags: [%sa, %[1]sb]}", longTag))...)
}

// releaseLong moves the long tags that have some endings, and publishes them.
func (w *world) releaseLong(name string, ends ...string) (d digest.Digest) {
	w.Helper()
	for _, end := range ends {
		d = w.up.Push("app:"+longTag+end, TinyList(name, amd64)).Digest
	}
	w.publish().ok()
	return d
}

func historyTagsOf(r *fake.Registry, d digest.Digest) []string {
	return regexp.MustCompile(`history-\S+-`+d.Encoded()[:12]).FindAllString(tagsOf(r, "app"), -1)
}

// asEarlierReleases replaces a digest's history tags with the one that is only cut, and gives that.
func (w *world) asEarlierReleases(d digest.Digest) string {
	cut := "history-" + longTag + "-" + d.Encoded()[:12]
	tags := historyTagsOf(w.mirror, d)
	w.mirror.Push("app:"+cut, w.mirror.Pull("app:"+d.String()))
	for _, tag := range tags {
		w.mirror.Delete("app/manifests/" + tag)
	}
	return cut
}

func TestOnlyATagThatDoesNotFitHasAHashInItsHistoryTag(t *testing.T) {
	for end, want := range map[string]string{
		"":  longTag,
		"a": longTag[:94] + "-" + digest.FromString(longTag + "a").Encoded()[:12],
	} {
		t.Run(fmt.Sprint(len(longTag+end)), func(t *testing.T) {
			w := newWorld(t)
			w.config("images: ${UP}/app:" + longTag + end)
			first, _ := w.releaseLong("1", end), w.releaseLong("2", end)
			equal(w, "the tag", strings.Join(historyTagsOf(w.mirror, first), " "), "history-"+want+"-"+first.Encoded()[:12])
		})
	}
}

func TestTwoLongTagsHaveAHistoryTagEach(t *testing.T) {
	w := newWorld(t)
	w.askForLongTags()
	first, _ := w.releaseLong("1", "a", "b"), w.releaseLong("2", "a", "b")
	equal(w, "history tags", len(historyTagsOf(w.mirror, first)), 2)
	w.releaseLong("3", "a")
	w.lacks(w.prune().ok().String(), "another name")
	equal(w, "history tags after one has expired", len(historyTagsOf(w.mirror, first)), 1)
	w.survivesSigned(w.mirror, "app", first)
	w.verify().ok()

	w.releaseLong("3", "b")
	w.prune().ok()
	equal(w, "once neither needs it", w.mirror.Digest("app:"+first.String()), "")
}

func TestAHistoryTagThatWasOnlyCutStaysWhileEitherNameNeedsIt(t *testing.T) {
	for _, way := range waysOfDeleting {
		t.Run(way.name, func(t *testing.T) {
			w := newWorld(t)
			w.askForLongTags()
			first, _ := w.releaseLong("1", "a", "b"), w.releaseLong("2", "a", "b")
			cut := w.asEarlierReleases(first)
			w.mirror.SetHook(way.hook(w.mirror))
			w.noWrites(w.publish).ok()
			w.noWrites(w.recheck).ok()
			w.noWrites(w.prune).ok()
			w.lacks(w.verify().ok().String(), "the mirror has no")

			w.releaseLong("3", "a")
			w.prune().ok()
			equal(w, "its tags", strings.Join(historyTagsOf(w.mirror, first), " "), cut)
			w.survivesSigned(w.mirror, "app", first)
			w.verify().ok()

			w.releaseLong("3", "b")
			w.prune().ok()
			equal(w, "its tags once neither needs it", len(historyTagsOf(w.mirror, first)), 0)
			equal(w, "the digest", w.mirror.Digest("app:"+first.String()), "")
			w.lacks(w.read("images.lock"), first.String())
		})
	}
}

func TestAHistoryTagThatWasOnlyCutServesAReplicaAndARollback(t *testing.T) {
	w := newWorld(t)
	w.askForLongTags()
	first, second := w.releaseLong("1", "a", "b"), w.releaseLong("2", "a", "b")
	cut := w.asEarlierReleases(first)
	w.mirror.Delete("app/manifests/sha256-" + first.Encoded() + ".sig")
	w.has(w.verify().finding(finding.MissingSignature).Message, cut)
	w.recheck().ok()

	east := w.withReplica()
	w.askForLongTags(oneReplica)
	w.publish().ok()
	equal(w, "the first mirror's tags", strings.Join(historyTagsOf(w.mirror, first), " "), cut)
	onReplica := historyTagsOf(east, first)
	equal(w, "the replica's tags", len(onReplica), 2)
	east.Delete("app/manifests/" + onReplica[0])
	w.verify().finding(finding.MissingTag)
	w.recheck().ok()

	name := "app:" + longTag + "a"
	call(w, pipeline.Rollback, pipeline.RollbackOptions{Names: []string{name}}).ok()
	w.prune().ok()
	w.verify().ok()
	for _, mirror := range []*fake.Registry{w.mirror, east} {
		equal(w, "the name", mirror.Digest(name), first)
		w.survivesSigned(mirror, "app", second)
	}

	w.up.Push("other:1", TinyList("other", amd64))
	w.signed(oneReplica, "images: ${UP}/other:1")
	w.prune().ok()
	equal(w, "the tags of dropped names", tagsOf(w.mirror, "app")+tagsOf(east, "app"), "")
	w.lacks(w.read("images.lock"), longTag)
}
