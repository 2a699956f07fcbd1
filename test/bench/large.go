package main

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// manyFiles has images of 5 platforms, each with a layer of its own that is like a node_modules folder.
func manyFiles(count, files int) func(Store) []image {
	return func(upstream Store) []image {
		// Packing millions of files would take longer than the row, so the layers begin with one gzip member.
		// Their digests differ, and fixarch reads each one whole.
		const endOfArchive = 1024
		plain := Tar(packages(files)...)
		plain = plain[:len(plain)-endOfArchive]
		start, startSum := Gzip(plain), sha256.New()
		startSum.Write(plain)

		images := make([]image, count)
		inParallel(count, 2, func(i int) {
			name := fmt.Sprintf("files%d:1", i)
			var children []Manifest
			for _, target := range []string{"amd64", "arm64", "arm/v7", "ppc64le", "s390x"} {
				target = "linux/" + target
				end := Tar(Program("app/run", TinyELF(target, name)))
				sum := Must(startSum.(hash.Cloner).Clone())
				sum.Write(end)
				layer := NewBlob("", slices.Concat(start, Gzip(end)))
				layer.DiffID = digest.NewDigest(digest.SHA256, sum)
				children = append(children, Image{Entry: target, Cmd: []string{"/app/run"}, Layers: []Blob{layer}}.Build())
			}
			upstream.Push(name, List(children...))
			images[i] = image{name, []string{name}}
		})
		return images
	}
}

// packages makes a tree of small files, about ten to a folder. Their names are drawn at random from those in Go's own
// source, so they compress no better than real ones.
func packages(count int) (files []File) {
	var names []string
	source := path.Join(strings.TrimSpace(string(Must(exec.Command("go", "env", "GOROOT").Output()))), "src")
	Check(fs.WalkDir(os.DirFS(source), ".", func(name string, _ fs.DirEntry, err error) error {
		if stem, isGo := strings.CutSuffix(path.Base(name), ".go"); isGo && len(stem) < 16 {
			names = append(names, stem)
		}
		return err
	}))
	random := rand.New(rand.NewPCG(1, 1))
	name := func() string { return names[random.IntN(len(names))] }
	for len(files) < count {
		top := "app/node_modules/" + name() + "-" + name()
		files = append(files, Folder(top), Data(top+"/LICENSE", []byte("MIT")), Data(top+"/package.json", []byte("{}")))
		for _, folder := range []string{"/dist", "/dist/" + name(), "/lib"} {
			files = append(files, Folder(top+folder))
			for range 1 + random.IntN(12) {
				stem := top + folder + "/" + name()
				files = append(files, Data(stem+".d.ts", []byte("export {};\n")), Data(stem+".js", []byte("'use strict';\n")))
			}
		}
	}
	return files[:count]
}

// deepPaths is a small layer whose paths imply ten million folders.
func deepPaths(upstream Store) []image {
	var files []File
	for i := range 5000 {
		files = append(files, Data(fmt.Sprintf("%d/%sfile", i, strings.Repeat("d/", 2000)), nil))
	}
	layer := Layer(files...)
	var children []Manifest
	for _, arch := range []string{"amd64", "arm64", "s390x"} {
		children = append(children, Image{Entry: "linux/" + arch, Layers: []Blob{layer}}.Build())
	}
	upstream.Push("deep:1", List(children...))
	return []image{{"deep:1", []string{"deep:1"}}}
}

// largeConfig is a manifest list whose 1,024 entries all lead to one config of 15 MiB.
func largeConfig(upstream Store) []image {
	child := TinyImage("linux/amd64", "1")
	child.Labels = map[string]string{"padding": strings.Repeat("x", 15<<20)}
	upstream.Push("wide:1", List(slices.Repeat([]Manifest{child.Build()}, 1024)...))
	return []image{{"wide:1", []string{"wide:1"}}}
}
