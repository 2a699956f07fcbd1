package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

const baseBytes = 200_000

// onBigBase is a release of an image whose first layer is large, and the same in every release.
func onBigBase(release string) Manifest {
	noise := Noise(0, baseBytes)
	image := TinyImage(amd64, release)
	image.Layers = append([]Blob{Layer(Data("base", noise))}, image.Layers...)
	return List(image.Build())
}

// gap is a world whose mirror is outside an air gap, and a site behind it with the same images.yaml.
type gap struct {
	*world
	site *world
}

func newGap(t *testing.T) gap {
	g := gap{newWorld(t), newSerialWorld(t)}
	g.release("1", "app:1")
	return g
}

// release publishes new content under the names, and no other names.
func (g gap) release(release string, names ...string) {
	g.Helper()
	lines := []string{"images:"}
	for _, name := range names {
		g.up.Push(name, onBigBase(release+name))
		lines = append(lines, "- ${UP}/"+name)
	}
	g.signed(lines...)
	g.site.signed(lines...)
	g.publish().ok()
}

func (g gap) export(to, since string, split int64) outcome {
	g.Helper()
	if since != "" {
		since = g.path(since)
	}
	return call(g.world, pipeline.Export, pipeline.ExportOptions{To: g.path(to), Since: since, Split: split})
}

func (g gap) carry(file string) outcome {
	g.Helper()
	return call(g.site, pipeline.Import, pipeline.ImportOptions{From: g.path(file)})
}

func (g gap) refused(o outcome, parts ...string) {
	g.Helper()
	if !errors.As(o.err, new(*pipeline.UsageError)) {
		g.Fatalf("want a usage error: %s", o)
	}
	g.has(o.err.Error(), parts...)
}

func TestUpdatesLeaveOutWhatTheSiteHas(t *testing.T) {
	for _, since := range []string{"1.tar", "parts.tar", "parts.tar.002", "1.lock"} {
		t.Run(since, func(t *testing.T) {
			g := newGap(t)
			g.export("1.tar", "", 0).ok()
			g.export("parts.tar", "", 90_000).ok()
			g.write("1.lock", g.read("images.lock"))
			g.carry("1.tar").ok()

			// The base is new to the repository of "other", and the site has it only in that of "app".
			g.release("2", "team/other:1")
			g.has(fmt.Sprint(g.export("2.tar", since, 0).ok().Notes), "leaves out 1 layer")
			g.release("3", "app:1", "team/other:1")
			g.export("3.tar", "2.tar", 5000).ok()
			g.export("again.tar", since, 0).ok()
			for _, update := range []string{"2.tar", "again.tar"} {
				equal(g.world, update+" is small", len(g.read(update)) < baseBytes/2, true)
				g.has(g.read(update), `"archive-version":2`)
			}
			g.carry("2.tar").ok()
			g.carry("3.tar.001").ok()
			g.site.verify().ok()
			for _, name := range []string{"app:1", "team/other:1"} {
				equal(g.world, name, g.site.mirror.Pull(name).Digest, g.mirror.Digest(name))
			}
			g.site.noWrites(func() outcome { return g.carry("again.tar") }).ok()
		})
	}
}

func TestAnUpdateGoesIntoAFlattenedOrFolderMirror(t *testing.T) {
	for _, site := range []string{"mirror: ${MIRROR}\nflatten: true", "mirror: oci:./site"} {
		t.Run(site, func(t *testing.T) {
			g := newGap(t)
			g.release("1", "team/app:1")
			g.export("1.tar", "", 0).ok()
			g.release("2", "team/other:1")
			g.export("2.tar", "1.tar", 0).ok()
			g.site.write("images.yaml", site+"\nsigning: {key: cosign.key}\nimages: ${UP}/team/other:1\n")
			g.carry("2.tar").finding(finding.MissingContent)
			g.carry("1.tar").ok()
			g.carry("2.tar").ok()
			g.site.verify().ok()
		})
	}
}

func TestAnUpdateWithoutItsBaseWritesNothing(t *testing.T) {
	g := newGap(t)
	g.export("january.tar", "", 0).ok()
	g.up.Push("small:1", TinyList("1", amd64))
	g.signed("images: ['${UP}/app:1', '${UP}/small:1']")
	g.publish().ok()
	g.export("february.tar", "january.tar", 0).ok()
	carry := func() outcome { return g.carry("february.tar") }

	missing := g.site.noWrites(carry).is(pipeline.Faulty, pipeline.Faulty).finding(finding.MissingContent)
	g.has(missing.Message, "app:1 as of january.tar", "sha256:", "1 more")

	// A registry that fails is not a missing base.
	g.carry("january.tar").ok()
	g.site.mirror.SetHook(fake.On(`/blobs/`, fake.Status(400)))
	g.site.noWrites(carry).is(pipeline.Faulty, pipeline.Failed)
	g.site.mirror.SetHook(nil)
	carry().ok()
}

func TestAnUpdateLeavesOutALargeAttachmentOnlyIfAnArchiveHadIt(t *testing.T) {
	g := newGap(t)
	sbom := NewBlob("text/spdx", bytes.Repeat([]byte("package "), baseBytes/8))
	tag := "sha256-" + g.mirror.Digest("app:1").Encoded() + ".sbom"
	g.mirror.Push("app:"+tag, Artifact(ocispec.Manifest{}, NewBlob(ocispec.MediaTypeImageConfig, []byte("{}")), sbom))
	g.export("1.tar", "", 0).ok()
	for since, repeated := range map[string]bool{"1.tar": false, "images.lock": true} {
		g.export("2.tar", since, 0).ok()
		equal(g.world, "repeated since "+since, strings.Contains(g.read("2.tar"), string(sbom.Content)), repeated)
	}
	g.export("2.tar", "1.tar", 0).ok()
	g.site.mirror.Push("app:1", g.mirror.Pull("app:1"))
	missing := g.site.noWrites(func() outcome { return g.carry("2.tar") }).finding(finding.MissingContent)
	g.has(missing.Message, sbom.Digest.String())
}

func TestALockWhoseImagesAreGoneGivesALargerUpdate(t *testing.T) {
	g := newGap(t)
	g.write("1.lock", g.read("images.lock"))
	old := g.mirror.Digest("app:1")
	g.release("2", "app:1")
	g.mirror.Delete("app/manifests/" + old.String())
	g.has(fmt.Sprint(g.export("2.tar", "1.lock", 0).ok().Notes), "no longer has what 1.lock records for app:1")
	g.carry("2.tar").ok()
}

func TestPartsAreTheWholeArchiveCutUp(t *testing.T) {
	g := newGap(t)
	g.export("whole.tar", "", 0).ok()
	g.export("out/a.tar", "", 90_000).ok()
	joined := g.read("out/a.tar.001") + g.read("out/a.tar.002") + g.read("out/a.tar.003")
	equal(g.world, "the parts are the whole", joined == g.read("whole.tar"), true)
	g.has(joined, `"archive-version":1`)

	carry := func() outcome { return g.carry("out/a.tar") }
	Check(os.Rename(g.path("out/a.tar.002"), g.path("second")))
	g.refused(g.site.noWrites(carry), "part 2 of 3", "a.tar.002, is missing")
	Check(errors.Join(
		os.Rename(g.path("out/a.tar.003"), g.path("out/a.tar.002")),
		os.Rename(g.path("second"), g.path("out/a.tar.003")),
	))
	g.refused(g.site.noWrites(carry), "a.tar.002 is out of order: it holds part 3 of 3")
	Check(os.Remove(g.path("out/a.tar.parts")))
	g.refused(g.site.noWrites(carry), "a.tar.parts")
	g.refused(g.carry("out/a.tar.001"), "a.tar.parts")
}

func TestAFailedSplitExportLeavesNoPart(t *testing.T) {
	g := newGap(t)
	g.mirror.SetHook(fake.On(`^GET .*/blobs/`+onBigBase("").Children[0].Blobs[1].Digest.String(), fake.Status(400)))
	equal(g.world, "passed", g.export("out/a.tar", "", 1000).passed(), false)
	equal(g.world, "files", len(Must(os.ReadDir(g.path("out")))), 0)
}

func TestNodeImagesAreNamedForAnotherMirror(t *testing.T) {
	g := newGap(t)
	how := pipeline.ExportOptions{
		To:       g.path("node.tar"),
		Platform: Must(platforms.Parse(amd64)),
		As:       Must(config.ParseMirror("site.example/k8s")),
	}
	equal(g.world, "name", call(g.world, pipeline.Export, how).ok().Images[0].Names[0].Reference,
		"site.example/k8s/app:1")
	g.has(g.read("node.tar"), `"RepoTags":["site.example/k8s/app:1"]`)
	g.lacks(g.read("node.tar"), g.mirror.Host)
	g.refused(g.export("2.tar", "node.tar", 0), "for a node to load")
}

func TestExportRefusesWhatMakesNoSense(t *testing.T) {
	g := newGap(t)
	g.write("report.json", `{"version": 1}`)
	g.write("text", strings.Repeat("text ", 1000))
	node, site := Must(platforms.Parse(amd64)), config.Mirror{Host: "site.example"}
	for want, how := range map[string]pipeline.ExportOptions{
		"a node needs every layer": {Platform: node, Since: g.path("images.lock")},
		"add --platform":           {As: site},
		"choose one":               {Platform: node, As: site, UpstreamNames: true},
		"no address":               {Platform: node, As: config.Mirror{Layout: "folder"}},
		"--split writes files":     {Split: 5000, Stream: &bytes.Buffer{}},
		"at least 1 kB":            {Split: 700},
		"no such file":             {Since: g.path("absent")},
		"not a whole fixarch lock": {Since: g.path("report.json")},
		"not an image archive":     {Since: g.path("text")},
	} {
		how.To = g.path("out.tar")
		g.refused(call(g.world, pipeline.Export, how), want)
	}
}

func TestAnExportReplacesTheEarlierOneInEitherForm(t *testing.T) {
	g := newGap(t)
	for i, split := range []int64{0, 90_000, 0, 150_000} {
		g.release(fmt.Sprint(i), "app:1")
		g.export("out/m.tar", "", split).ok()
		files := map[int64]int{0: 1, 90_000: 4, 150_000: 3}[split]
		equal(g.world, "files", len(Must(os.ReadDir(g.path("out")))), files)
		g.carry("out/m.tar").ok()
		equal(g.world, "the site's digest", g.site.mirror.Digest("app:1"), g.mirror.Digest("app:1"))
	}
}

func TestAnImportSaysThatItLeftPartsAside(t *testing.T) {
	g := newGap(t)
	g.export("whole.tar", "", 0).ok()
	g.export("m.tar", "", 90_000).ok()
	g.lacks(fmt.Sprint(g.carry("m.tar").ok().Notes), "m.tar.parts")
	Check(os.Rename(g.path("whole.tar"), g.path("m.tar")))
	g.has(fmt.Sprint(g.carry("m.tar").ok().Notes), "not the parts beside it", "m.tar.parts")
}

func TestAStoppedImportDoesNotBlameTheArchive(t *testing.T) {
	g := newGap(t)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, split := range []int64{0, 90_000} {
		g.export("m.tar", "", split).ok()
		_, err := pipeline.Import(stopped, g.site.load(), g.site.options, pipeline.ImportOptions{From: g.path("m.tar")})
		equal(g.world, "error", err, context.Canceled)
	}
}

func TestOnlyPublishAdvisesLocked(t *testing.T) {
	g := newGap(t)
	g.export("m.tar", "", 0).ok()
	g.options.Lock = g.path("absent/images.lock")
	g.site.options.Lock = g.options.Lock
	g.has(fmt.Sprint(g.publish().err), "could not be written", "--locked")
	failure := fmt.Sprint(g.carry("m.tar").err)
	g.has(failure, "could not be written", "--lock")
	g.lacks(failure, "--locked")
}
