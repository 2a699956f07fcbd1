// Package registry is the client of the Distribution API, through which all of a run's network traffic goes.
//
// go-containerregistry reads the challenges and fetches the tokens. This package adds retries, a limit on requests
// for each host, a watchdog for stalls, streaming uploads and resumed downloads.
package registry

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Options are the settings that all hosts share.
type Options struct {
	Registries []config.Registry
	// StallTimeout ends a request that makes no progress. Default: one minute.
	StallTimeout time.Duration
	// Waiting, if set, is told when a run is put off for long enough to notice.
	Waiting func(reason string)
	// Requests, if set, is given a line for each HTTP request, with no secret in it.
	Requests func(line string)
	// Keychain, if set, is asked about a host that no credential file has.
	Keychain authn.Keychain
	// CreateRepository, if set, makes a repository on a host that has create-repositories.
	CreateRepository func(ctx context.Context, host, repository string) error
}

// Client opens repositories. They share connections, tokens and limits.
type Client struct {
	options    Options
	transports *transports
	hosts      sched.Once[string, *host]
	secrets    secrets
	waits      waits
	// withheld has the names of the attachments that could not be read.
	withheld sync.Map
	// firstBackoff is the wait after a first failure. Tests shorten it.
	firstBackoff time.Duration
}

// NewClient fails if a certificate in the settings cannot be read.
func NewClient(options Options) (*Client, error) {
	options.StallTimeout = cmp.Or(options.StallTimeout, time.Minute)
	transports, err := newTransports(options.Registries, sched.OpenFiles().Connections)
	if err != nil {
		return nil, err
	}
	return &Client{options: options, transports: transports, firstBackoff: 50 * time.Millisecond}, nil
}

// Close releases the connections.
func (c *Client) Close() { c.transports.closeIdle() }

// Reader reads a repository, and asks only for tokens to read.
func (c *Client) Reader(ref config.Reference) store.Reader {
	return &repository{host: c.host(ref.Host), name: store.Repository(ref)}
}

// Source is Reader for a repository that may be a cache of another.
func (c *Client) Source(ref config.Reference) store.Reader {
	return &repository{host: c.host(ref.Host), name: store.Repository(ref), isSource: true}
}

// ReaderToPush is Reader for a run that is going to write the repository. It shares the Writer's token.
func (c *Client) ReaderToPush(ref config.Reference) store.Reader {
	return &repository{host: c.host(ref.Host), name: store.Repository(ref), mayWrite: true}
}

// Writer reads and writes a repository.
func (c *Client) Writer(ref config.Reference) store.Writer {
	return &writer{repository{host: c.host(ref.Host), name: store.Repository(ref), mayWrite: true}}
}

// Settings are what the config says of a host.
func (c *Client) Settings(host string) config.Registry {
	for _, r := range c.options.Registries {
		if r.Host == host {
			return r
		}
	}
	return config.Registry{Host: host}
}

// PlainHTTPHosts lists the hosts that may be sent credentials without TLS, for git, which makes its own requests.
func (c *Client) PlainHTTPHosts() (hosts []string) {
	for _, registry := range c.options.Registries {
		if registry.PlainHTTP {
			hosts = append(hosts, registry.Host)
		}
	}
	return hosts
}

func (c *Client) host(name string) *host {
	return c.hosts.Get(name, func() *host { return newHost(c, c.Settings(name)) })
}
