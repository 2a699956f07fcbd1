package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// serveAndPull serves the archive in dir, and pulls the repaired etcd from it.
func serveAndPull(fixarch, dir string) error {
	fmt.Println("\n$ fixarch serve mirror.tar --listen 127.0.0.1:0 &")
	server := exec.Command(fixarch, "serve", "mirror.tar", "--listen", "127.0.0.1:0")
	server.Dir = dir
	rig.TieToParent(server)
	log := bufio.NewScanner(fixture.Must(server.StderrPipe()))
	if err := server.Start(); err != nil {
		return err
	}
	defer func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}()
	for log.Scan() {
		fmt.Println(log.Text())
		if _, address, serving := strings.Cut(log.Text(), " at http://"); serving {
			return pull(address+"/etcd:3.4.13-0", dir)
		}
	}
	return errors.New("fixarch serve did not start")
}

// pull uses a client that the machine has, or else the library behind crane.
func pull(image, dir string) error {
	for _, client := range [][]string{
		{"skopeo", "--insecure-policy", "--override-os", "linux", "--override-arch", "arm64",
			"copy", "--src-tls-verify=false", "docker://" + image, "dir:etcd"},
		{"crane", "pull", "--platform", "linux/arm64", image, "etcd.tar"},
	} {
		program, err := rig.Program(client[0])
		if err != nil {
			continue
		}
		fmt.Printf("\n$ %s\n", strings.Join(client, " "))
		command := exec.Command(program, client[1:]...)
		command.Dir, command.Stdout, command.Stderr = dir, os.Stdout, os.Stderr
		command.Env = []string{"HOME=" + dir, "XDG_RUNTIME_DIR=" + dir}
		if err := command.Run(); err != nil {
			return err
		}
		fmt.Printf("Pulled %s for linux/arm64.\n", image)
		return nil
	}
	fmt.Println("\nNeither skopeo nor crane is installed, so crane's library pulls.")
	arm64 := remote.WithPlatform(v1.Platform{OS: "linux", Architecture: "arm64"})
	pulled, err := remote.Image(fixture.Must(name.ParseReference(image)), arm64)
	if err != nil {
		return err
	}
	if err := validate.Image(pulled); err != nil {
		return err
	}
	fmt.Printf("Pulled %s for linux/arm64.\n", image)
	return nil
}
