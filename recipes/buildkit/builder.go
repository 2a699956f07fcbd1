// Package buildkit runs recipes' builds, and trial starts of images, on BuildKit daemons.
package buildkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/buildkit/client"
	_ "github.com/moby/buildkit/client/connhelper/dockercontainer" // each helper registers its scheme
	_ "github.com/moby/buildkit/client/connhelper/kubepod"
	_ "github.com/moby/buildkit/client/connhelper/podmancontainer"
	_ "github.com/moby/buildkit/client/connhelper/ssh"

	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/platforms"
)

// Daemon is how to reach one buildkitd.
type Daemon struct {
	Address string
	// Platforms are the ones that it takes. Empty: any.
	Platforms                             []platforms.Platform
	CA, ClientCert, ClientKey, ServerName string
}

// Builder is a set of daemons that build and start images. It contacts nobody until it is first used.
type Builder struct {
	socket string

	mu      sync.Mutex
	daemons []*connection
	// notFound is kept so that the search is made once in a run.
	notFound error
	stop     func()
}

// New makes a Builder of the daemons given. With none it tries BUILDKIT_HOST, socket (empty: BuildKit's usual ones)
// and a running buildx container, and then starts a buildkitd of its own.
func New(daemons []Daemon, socket string) *Builder {
	b := &Builder{socket: socket, stop: func() {}}
	for _, d := range daemons {
		b.daemons = append(b.daemons, &connection{Daemon: d})
	}
	return b
}

// Close ends the connections, and the daemon if it was started for this run.
func (b *Builder) Close() {
	for _, c := range b.daemons {
		if c.client != nil {
			_ = c.client.Close()
		}
	}
	b.stop()
}

// Native is the platform on which builds for target run.
func (b *Builder) Native(ctx context.Context, target platforms.Platform) (platforms.Platform, error) {
	c, err := b.pick(ctx, target)
	if err != nil {
		return platforms.Platform{}, err
	}
	return c.native, nil
}

var errNoTaker = errors.New("no builder takes this platform")

// pick prefers a daemon that names the platform, and then one that runs it natively.
func (b *Builder) pick(ctx context.Context, target platforms.Platform) (*connection, error) {
	daemons, err := b.known(ctx)
	if err != nil {
		return nil, err
	}
	namesTarget := func(c *connection) bool { return slices.ContainsFunc(c.Platforms, target.Is) }
	if at := slices.IndexFunc(daemons, namesTarget); at >= 0 {
		return daemons[at], daemons[at].open(ctx)
	}
	var chosen *connection
	for _, c := range daemons {
		if len(c.Platforms) > 0 {
			continue
		}
		if err := c.open(ctx); err != nil || c.native.Is(target) {
			return c, err
		}
		chosen = cmp.Or(chosen, c)
	}
	if chosen == nil {
		return nil, fmt.Errorf("%w: add %s to a builder's `platforms`, or list a builder without any",
			errNoTaker, target)
	}
	return chosen, nil
}

func (b *Builder) known(ctx context.Context) ([]*connection, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.daemons) == 0 && b.notFound == nil {
		var address string
		address, b.notFound = b.find(ctx)
		if b.notFound == nil {
			b.daemons = []*connection{{Daemon: Daemon{Address: address}}}
		}
	}
	return b.daemons, b.notFound
}

// connection is a daemon, and what it said when it was first reached.
type connection struct {
	Daemon

	once   sync.Once
	err    error
	client *client.Client
	native platforms.Platform
	// architectures are those that its kernel executes, natively or through binfmt.
	architectures []string
}

const connectTimeout = 30 * time.Second

func (c *connection) open(ctx context.Context) error {
	c.once.Do(func() {
		if err := c.dial(ctx); err != nil {
			c.err = redact.Error(fmt.Errorf("reaching the builder at %s: %w; %s", c.Address, brief{err}, c.advice()))
		}
	})
	return c.err
}

// advice says what to check if the daemon cannot be reached.
func (d Daemon) advice() string {
	const usual = "check that buildkitd runs there, and builder.address or BUILDKIT_HOST"
	switch scheme, _, _ := strings.Cut(d.Address, "://"); scheme {
	case "tcp":
		return usual + "; also check the builder's `ca`, `client-cert` and `client-key`, and HTTPS_PROXY and NO_PROXY"
	case "ssh":
		return usual + "; ssh must get in with no prompt, and find buildctl there"
	}
	return usual
}

var (
	// proxyAnswer finds where gRPC quotes a proxy's refusal, with all of its headers and its web page.
	proxyAnswer = regexp.MustCompile(`failed to do connect handshake, response: \\"HTTP/\S+ ([^\\]*).*\\"`)
	// dockerAdvice finds what Docker's library says of any command that fails. A builder needs no Docker.
	dockerAdvice = regexp.MustCompile(`, (?:please )?make sure the URL is valid, and Docker [^:]*`)
)

// brief is a library's error without the parts that mislead.
type brief struct{ error }

func (b brief) Unwrap() error { return b.error }

func (b brief) Error() string {
	return dockerAdvice.ReplaceAllString(proxyAnswer.ReplaceAllString(b.error.Error(), "the proxy answered $1"), "")
}

func (c *connection) dial(ctx context.Context) (err error) {
	if c.client, err = client.New(ctx, c.Address, c.tlsOptions()...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	workers, err := c.client.ListWorkers(ctx)
	if err != nil {
		return err
	}
	if len(workers) == 0 || len(workers[0].Platforms) == 0 {
		return errors.New("it has no worker")
	}
	own := workers[0].Platforms[0]
	c.native = platforms.Platform{OS: own.OS, Architecture: own.Architecture, Variant: own.Variant}.Normal()
	for _, p := range workers[0].Platforms {
		c.architectures = append(c.architectures, p.Architecture)
	}
	return nil
}

func (d Daemon) tlsOptions() (options []client.ClientOpt) {
	name := d.ServerName
	if u, err := url.Parse(d.Address); err == nil && name == "" {
		name = u.Hostname()
	}
	if d.CA != "" {
		options = append(options, client.WithServerConfig(name, d.CA))
	} else if d.ClientCert != "" || d.ServerName != "" {
		options = append(options, client.WithServerConfigSystem(name))
	}
	if d.ClientCert != "" {
		options = append(options, client.WithCredentials(d.ClientCert, d.ClientKey))
	}
	return options
}
