package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

const signing = "signing: {key: cosign.key}"

func costRows(program string) []row {
	signed := fixarch(program, signing)
	publishSigned := func(t *trial, _ tool) {
		Check(os.Remove(filepath.Join(t.dir, "cosign.key"))) // verify needs the public half too
		t.run(program, "keygen")
		signed.run(t)
	}
	one := func(run func(*trial)) []tool { return []tool{{"fixarch", run}} }
	verify := one(func(t *trial) { t.run(program, "verify") })
	intoFolder := one(func(t *trial) {
		t.writeConfig("oci:folder", "")
		t.run(program, "publish")
	})
	fillReplica := one(func(t *trial) {
		t.writeConfig(t.mirror, signing+"\nreplicas: ['"+t.mirror+"/replica']")
		t.run(program, "publish")
	})
	withFewFiles := one(func(t *trial) {
		t.writeConfig(t.mirror, "")
		t.run("/bin/sh", "-c", `ulimit -n 256 && exec "$0" publish`, program)
	})
	recheck, hung := []tool{fixarch(program, signing, "--recheck")}, &hungHost{program: program}
	all := []row{
		{name: "100 signed tags on one digest", workload: "one digest", tools: []tool{signed}},
		{name: "100 signed tags on one digest, verify", workload: "one digest", tools: verify, before: publishSigned},
		{name: "100 signed tags on one digest, recheck", workload: "one digest", tools: recheck, before: publishSigned},
		{
			name: "100 signed tags on one digest, new replica", workload: "one digest", tools: fillReplica,
			before: publishSigned,
		},
		{name: "200 tags into a folder", workload: "200 tags", tools: intoFolder, direct: true, fillsNoMirror: true},
		{name: "2,000 tags into a folder", workload: "2000 tags", tools: intoFolder, direct: true, fillsNoMirror: true},
		{name: "release, beside a host that hangs", workload: "release", tools: one(hung.publish), before: hung.start},
		{name: "32 images with ulimit -n 256", workload: "many layers", tools: withFewFiles},
		hugeConfig(program, "written out", "["+strings.Repeat("a,", 4_000_000)+"]"),
		hugeConfig(program, "by aliases",
			"[&a {source: a/b:1, names: ["+strings.Repeat("a,", 2000)+"]}"+strings.Repeat(", *a", 2000)+"]"),
	}
	for i := range all {
		all[i].long = true
	}
	return all
}

func tinyImages(layers int, release string, architectures ...string) Manifest {
	var children []Manifest
	for _, arch := range architectures {
		child := TinyImage("linux/"+arch, release)
		for i := 1; i < layers; i++ {
			child.Layers = append(child.Layers, Layer(Data(fmt.Sprint("data", i), []byte(release+arch))))
		}
		children = append(children, child.Build())
	}
	return List(children...)
}

// oneDigest is 100 tags of one image with 3 platforms.
func oneDigest(upstream Store) (images []image) {
	list := tinyImages(1, "1", "amd64", "arm64", "s390x")
	for i := range 100 {
		name := fmt.Sprint("app:", i)
		upstream.Push(name, list)
		images = append(images, image{name, []string{name}})
	}
	return images
}

// manyLayers is 32 images of 5 platforms, each with 4 layers of its own.
func manyLayers(upstream Store) []image {
	images := make([]image, 32)
	inParallel(len(images), 8, func(i int) {
		name := fmt.Sprintf("layers%d:1", i)
		upstream.Push(name, tinyImages(4, name, "amd64", "arm64", "arm/v7", "ppc64le", "s390x"))
		images[i] = image{name, []string{name}}
	})
	return images
}

// hungHost has more images than --jobs, whose layers begin to come and then hang.
type hungHost struct {
	program  string
	registry *rig.Registry
	entries  string
	// released ends the hanging. Everything is then refused, so that the run ends.
	released chan struct{}
}

func (h *hungHost) start(*trial, tool) {
	h.registry, h.entries, h.released = Must(rig.NewRegistry("")), "", make(chan struct{})
	isLayer := map[string]bool{}
	for i := range 100 {
		name := fmt.Sprintf("hung%d:1", i)
		for _, child := range (Store{Client: h.registry.Direct}).Push(name, tinyImages(1, name, "amd64", "arm64")).Children {
			isLayer[child.Blobs[1].Digest.String()] = true
		}
		h.entries += fmt.Sprintf("- %s/%s\n", h.registry.Host, name)
	}
	h.registry.SetHook(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		select {
		case <-h.released:
			w.WriteHeader(http.StatusNotFound)
		default:
			if !isLayer[filepath.Base(r.URL.Path)] {
				registry.ServeHTTP(w, r)
				return
			}
			_, _ = w.Write([]byte{0x1f})
			_ = http.NewResponseController(w).Flush()
			<-h.released
		}
	})
}

// publish lists the hung host's images first, and lets them fail once the others are tagged.
func (h *hungHost) publish(t *trial) {
	defer h.registry.Close()
	t.writeConfig(t.mirror, "")
	config := string(Must(os.ReadFile(filepath.Join(t.dir, "images.yaml"))))
	WriteFiles(t.dir, Data("images.yaml", []byte(strings.Replace(config, "images:\n", "images:\n"+h.entries, 1))))
	go func() {
		defer close(h.released)
		mirror := Store{Client: http.DefaultClient, Host: t.mirror}
		for _, image := range t.images {
			for mirror.Digest(image.names[0]) == "" {
				time.Sleep(100 * time.Millisecond)
			}
		}
	}()
	t.expect(3, h.program, "publish")
}

func hugeConfig(program, how, images string) row {
	return row{
		name: "images.yaml of 4 million values, " + how, workload: "none", fillsNoMirror: true,
		before: func(t *trial, _ tool) {
			WriteFiles(t.dir, Data("images.yaml", []byte("mirror: oci:folder\nimages: "+images)))
		},
		tools: []tool{{"fixarch", func(t *trial) {
			if printed := t.expect(2, program, "publish"); !strings.Contains(printed, "limit of 1000000 values") {
				panic("fixarch did not name the limit:\n" + printed)
			}
		}}},
	}
}
