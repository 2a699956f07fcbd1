// Package pool opens any reference, whether it is in a registry or on disk.
package pool

import (
	"context"
	"errors"
	"path"
	"strings"
	"sync"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

// Pool is the stores of one run.
type Pool struct {
	*registry.Client
	*layout.Disk
	// unsure has the hosts of UnsureOfAttachments.
	unsure sync.Map
}

// New fails if a certificate in the settings cannot be read.
func New(ctx context.Context, network registry.Options, disk layout.Options) (*Pool, error) {
	client, err := registry.NewClient(network)
	if err != nil {
		return nil, err
	}
	return &Pool{Client: client, Disk: layout.NewDisk(ctx, disk)}, nil
}

// Close releases connections, locks and temporary files.
func (p *Pool) Close() {
	p.Client.Close()
	p.Disk.Close()
}

// Source reads a repository through its host's pull-from endpoints, if it has any.
func (p *Pool) Source(ref config.Reference) store.Reader {
	endpoints := p.Settings(ref.Host).PullFrom
	if len(endpoints) == 0 {
		return p.source(ref)
	}
	open := func(endpoint config.Mirror) store.Reader { return p.source(endpoint.At(ref.Repository)) }
	return store.PullThrough(ref, filter.Map(endpoints, open), func() { p.unsure.Store(ref.Host, true) })
}

// UnsureOfAttachments lists the hosts of which a pull-from endpoint could not be asked for an attachment.
func (p *Pool) UnsureOfAttachments() (hosts []string) {
	for host := range p.unsure.Range {
		hosts = append(hosts, host.(string))
	}
	return filter.SortedSet(hosts)
}

// Catalogue lists a host's repositories under a prefix, through its pull-from endpoints if it has any.
func (p *Pool) Catalogue(ctx context.Context, host, prefix string) (under []string, failures error) {
	endpoints := p.Settings(host).PullFrom
	if len(endpoints) == 0 {
		endpoints = []config.Mirror{{Host: host}}
	}
	for _, endpoint := range endpoints {
		all, err := p.Client.Catalogue(ctx, endpoint.Host, path.Join(endpoint.Prefix, prefix))
		failures = errors.Join(failures, err)
		start := strings.TrimPrefix(endpoint.Prefix+"/", "/")
		for _, repository := range all {
			if strings.HasPrefix(repository, start+prefix) {
				under = append(under, strings.TrimPrefix(repository, start))
			}
		}
		if len(under) > 0 {
			return under, nil
		}
	}
	return nil, failures
}

func (p *Pool) source(ref config.Reference) store.Reader {
	if ref.Host == "" {
		return p.Disk.Reader(ref)
	}
	return p.Client.Source(ref)
}

// Reader reads a repository where it is. Nothing that it returns can write.
func (p *Pool) Reader(ref config.Reference) store.Reader {
	if ref.Host == "" {
		return p.Disk.Reader(ref)
	}
	return p.Client.Reader(ref)
}

// ReaderToPush is Reader for a run that is going to write the repository.
func (p *Pool) ReaderToPush(ref config.Reference) store.Reader {
	if ref.Host == "" {
		return p.Disk.Reader(ref)
	}
	return p.Client.ReaderToPush(ref)
}

// Writer reads and writes a repository of a registry or a folder.
func (p *Pool) Writer(ref config.Reference) store.Writer {
	if ref.Host == "" {
		return p.Disk.Writer(ref)
	}
	return p.Client.Writer(ref)
}
