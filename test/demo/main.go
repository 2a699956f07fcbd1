// Command demo mends faulty images in a registry of its own, with the root images.yaml, and serves them.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-OF-FIXARCH")
		os.Exit(2)
	}
	if err := run(fixture.Must(filepath.Abs(os.Args[1]))); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(fixarch string) error {
	fmt.Println("Building a Distribution registry, and starting it on loopback.")
	registry, err := rig.NewRegistry("")
	if err != nil {
		return err
	}
	stopRegistry := sync.OnceFunc(registry.Close)
	defer stopRegistry()
	fmt.Println("Filling it with etcd, CoreDNS and pause, labelled as Kubernetes shipped them.")
	fmt.Printf("Their programs are stand-ins, not the real ones. Building those for %s.\n",
		strings.Join(fixture.Architectures, ", "))
	fixture.KubernetesFaults(fixture.Store{Client: registry.Direct})
	pushVendorImage(fixture.Store{Client: registry.Direct})

	dir := fixture.Must(os.MkdirTemp("", "fixarch-demo-"))
	defer os.RemoveAll(dir)
	config := fixture.Must(os.ReadFile(filepath.Join(rig.Root(), "images.yaml")))
	fixture.WriteFiles(dir, fixture.Data("images.yaml", config), fixture.Data("vendor.yaml", []byte(vendorConfig)))
	mirror := registry.Host + "/mirror"
	for _, step := range []struct {
		intro, args string
		exit        int
	}{
		{args: "audit --config images.yaml", exit: 1},
		{args: "keygen"},
		{args: "publish --config images.yaml"},
		{args: fmt.Sprintf("audit %[1]s/etcd:3.4.13-0 %[1]s/coredns:v1.8.0 %[1]s/pause:3.4.1", mirror)},
		{args: "verify --config images.yaml"},
		{
			intro: "\nNo relabel can repair the next image: its arm64 holds a helper that was built for amd64.\n",
			args:  "audit " + registry.Host + "/vendor/app:1.4", exit: 1,
		},
		{intro: "\n$ cat vendor.yaml\n" + vendorConfig, args: "publish --config vendor.yaml"},
		{intro: "\nA site with no registry needs only an archive and fixarch.\n", args: "export --to mirror.tar"},
	} {
		fmt.Print(step.intro)
		fmt.Printf("\n$ fixarch %s\n", step.args)
		command := exec.Command(fixarch, strings.Fields(step.args)...)
		command.Dir, command.Stdout, command.Stderr = dir, os.Stdout, os.Stderr
		command.Env = append(os.Environ(), "UPSTREAM="+registry.Host, "MIRROR="+mirror,
			"COSIGN_PASSWORD=demo", "FIXARCH_CACHE_DIR="+filepath.Join(dir, "cache"))
		if err := command.Run(); command.ProcessState.ExitCode() != step.exit {
			return errors.Join(fmt.Errorf("the exit code should be %d", step.exit), err)
		}
	}
	fmt.Println("\nStopping the registry.")
	stopRegistry()
	return serveAndPull(fixarch, dir)
}
