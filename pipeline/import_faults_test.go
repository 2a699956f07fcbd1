package pipeline_test

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

func TestADamagedLayerInAnArchiveMovesNoTagOfAnyImage(t *testing.T) {
	g := newGap(t)
	g.up.Push("other:1", List(vendorImage(amd64, PlainLayer(Data("mark", []byte("sound content"))), amd64)))
	for _, w := range []*world{g.world, g.site} {
		w.signed("images: ['${UP}/app:1', '${UP}/other:1']")
	}
	g.publish().ok()
	g.export("all.tar", "", 0).ok()
	whole := g.read("all.tar")
	damaged := strings.Replace(whole, "sound content", "wrong content", 1)
	seal := func(archive string) string { return digest.FromString(archive[:len(archive)-2048]).String() }
	g.write("all.tar", strings.Replace(damaged, seal(whole), seal(damaged), 1))
	g.site.options.CacheDir = g.options.CacheDir // the layer's facts are known, so only copying reads it
	result := g.carry("all.tar")
	equal(g.world, "the sound image's tag", g.site.mirror.Digest("app:1"), "")
	result.is(pipeline.Faulty, pipeline.Faulty)
}

func TestAnImportWithNoKeyBringsNewSignaturesToEveryMirror(t *testing.T) {
	g := newGap(t)
	east := g.site.withReplica()
	g.site.config(oneReplica, "images: ${UP}/app:1")
	for _, key := range []string{"old", "new"} {
		g.config("signing: {key: "+key+".key}", "images: ${UP}/app:1")
		g.publish().ok()
		g.export(key+".tar", "", 0).ok()
		g.carry(key + ".tar").ok()
	}
	signature := signatureOf("app", g.mirror.Digest("app:1"))
	want := len(g.mirror.Pull(signature).Blobs)
	equal(g.world, "the first mirror's signatures", len(g.site.mirror.Pull(signature).Blobs), want)
	equal(g.world, "the replica's signatures", len(east.Pull(signature).Blobs), want)
}

func TestAnUpdateFillsANewReplica(t *testing.T) {
	g := newGap(t)
	g.export("1.tar", "", 0).ok()
	g.carry("1.tar").ok()
	g.release("2", "app:1")
	g.export("2.tar", "1.tar", 0).ok()
	east := g.site.withReplica()
	g.site.signed(oneReplica, "images: ${UP}/app:1")
	g.carry("2.tar").ok()
	equal(g.world, "the replica", east.Pull("app:1").Digest, g.mirror.Digest("app:1"))
	g.site.verify().ok()
}
