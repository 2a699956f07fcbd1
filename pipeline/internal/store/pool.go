package store

import (
	"cmp"
	"io"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Options are the settings that all of a run's stores share.
type Options struct {
	Registries []config.Registry
	// StallTimeout ends a request that makes no progress. Default: one minute.
	StallTimeout time.Duration
	// Stdin is the archive named "-".
	Stdin io.Reader
	// Rehash makes a layout read a blob before it says that it has it.
	Rehash bool
	// Waiting is told when a request is put off for long enough to notice.
	Waiting func(reason string)
	// Requests, if set, is given a line for each HTTP request, with no secret in it.
	Requests func(line string)
	// Keychain, if set, is asked about a host that no credential file has.
	Keychain authn.Keychain
}

// Pool opens stores. They share connections, tokens and limits.
type Pool struct {
	options      Options
	transports   *transports
	secrets      secrets
	shares       sched.Shares
	layoutWrites *limiter
	waits        waits
	// firstBackoff is the wait after a first failure. Tests shorten it.
	firstBackoff time.Duration

	mu       sync.Mutex
	hosts    map[string]*host
	layouts  map[string]*layout
	archives map[string]*archive
}

// NewPool fails if a certificate in the settings cannot be read.
func NewPool(options Options) (*Pool, error) {
	options.StallTimeout = cmp.Or(options.StallTimeout, time.Minute)
	if options.Waiting == nil {
		options.Waiting = func(string) {}
	}
	shares := sched.OpenFiles()
	transports, err := newTransports(options.Registries, shares.Connections)
	if err != nil {
		return nil, err
	}
	return &Pool{
		options: options, transports: transports, firstBackoff: 50 * time.Millisecond,
		shares: shares, layoutWrites: newLimiter(shares.Writes),
		hosts: map[string]*host{}, layouts: map[string]*layout{}, archives: map[string]*archive{},
	}, nil
}

// Close releases connections and temporary files.
func (p *Pool) Close() {
	p.transports.closeIdle()
	for _, a := range p.archives {
		a.close()
	}
	for _, l := range p.layouts {
		l.close()
	}
}

// Source reads a repository, through its host's pull-from endpoints if it has any.
func (p *Pool) Source(ref config.Reference) Reader {
	endpoints := p.settings(ref.Host).PullFrom
	if len(endpoints) == 0 {
		return p.reader(ref, true)
	}
	through := &pullThrough{name: repositoryOf(ref)}
	for _, endpoint := range endpoints {
		through.endpoints = append(through.endpoints, p.reader(endpoint.At(ref.Repository), true))
	}
	return through
}

// Reader reads a repository where it is. Nothing that it returns can write.
func (p *Pool) Reader(ref config.Reference) Reader { return p.reader(ref, false) }

func (p *Pool) reader(ref config.Reference, isSource bool) Reader {
	if ref.Host != "" {
		return &registry{host: p.host(ref.Host), name: repositoryOf(ref), isSource: isSource}
	}
	return &localReader{files: p.local(ref), name: repositoryOf(ref)}
}

// Writer reads and writes a repository of a registry or a layout.
func (p *Pool) Writer(ref config.Reference) Writer {
	if ref.Host != "" {
		return &registryWriter{registry{host: p.host(ref.Host), name: repositoryOf(ref), mayWrite: true}}
	}
	l := p.layout(ref.Layout)
	return &layoutWriter{localReader{files: l, name: repositoryOf(ref)}, l}
}

func repositoryOf(ref config.Reference) config.Reference {
	ref.Tag, ref.Digest = "", ""
	return ref
}

func (p *Pool) settings(host string) config.Registry {
	for _, r := range p.options.Registries {
		if r.Host == host {
			return r
		}
	}
	return config.Registry{Host: host}
}

func (p *Pool) host(name string) *host {
	return shared(&p.mu, p.hosts, name, func() *host { return newHost(p, p.settings(name)) })
}

func (p *Pool) layout(dir string) *layout {
	return shared(&p.mu, p.layouts, dir, func() *layout {
		return &layout{dir: dir, rehash: p.options.Rehash, writes: p.layoutWrites}
	})
}

func (p *Pool) archive(name string) *archive {
	return shared(&p.mu, p.archives, name, func() *archive { return newArchive(name, p.options.Stdin) })
}

func (p *Pool) local(ref config.Reference) files {
	if ref.Layout != "" {
		return p.layout(ref.Layout)
	}
	return p.archive(ref.Archive)
}

func shared[V any](mu *sync.Mutex, values map[string]*V, key string, create func() *V) *V {
	mu.Lock()
	defer mu.Unlock()
	if values[key] == nil {
		values[key] = create()
	}
	return values[key]
}
