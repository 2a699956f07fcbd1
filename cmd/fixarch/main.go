// Command fixarch publishes container mirrors on which every platform really runs.
package main

import (
	"context"
	"io"
	"math"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/sirupsen/logrus"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/cli"
)

func main() {
	// BuildKit's client logs through logrus. What matters of it comes back as errors.
	logrus.SetOutput(io.Discard)
	keepWithin(memlimit.FromCgroup)
	// A closed pipe must fail the write, and not kill a run that has tags to move and reports to write.
	// Unlike Ignore, Notify is not handed down to git and the credential helpers.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second Ctrl-C does not wait for the clean-up.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// keepWithin tells Go of a container's memory limit, unless GOMEMLIMIT is lower. The pipeline's budget
// follows Go's limit. A fifth is left for what Go does not count, such as the program's own code.
func keepWithin(container memlimit.Provider) {
	if limit, err := container(); err == nil && limit < math.MaxInt64 {
		debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), int64(limit/5*4)))
	}
}
