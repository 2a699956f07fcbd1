//go:build ignore

// setcap gives a file cap_net_bind_service=+ep. Go toolchain images have no
// setcap program, and an air gap has no way to install one.
package main

import (
	"log"
	"os"
	"syscall"
)

func main() {
	// vfs_cap_data, revision 2: effective, with capability 10 permitted.
	capability := [20]byte{0: 0x01, 3: 0x02, 5: 0x04}
	if err := syscall.Setxattr(os.Args[1], "security.capability", capability[:], 0); err != nil {
		log.Fatal(err)
	}
}
