// Package serve is the pull side of the OCI distribution protocol, over folder mirrors and export archives. It has
// no writer, and gives out only what a repository's tags lead to.
package serve

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// Mirror is what is served. Each request sees the names that the sources have at that moment.
type Mirror struct {
	sources sources
	notice  func(text string)
	// slots has the repositories that have been asked for.
	slots sched.Once[string, *slot]

	mu      sync.Mutex
	listing *listing
	// trouble is why a source cannot be read, as it was last reported.
	trouble string
}

// slot holds a repository's latest state. Only its own requests wait while that is worked out.
type slot struct {
	mu     sync.Mutex
	latest *repository
}

func newMirror(from sources, notice func(string)) *Mirror {
	m := &Mirror{sources: from, notice: notice, listing: &listing{}}
	if listed, _ := m.list(); listed.strays > 0 {
		notice(fmt.Sprintf("warning: index.json has %s with no repository and tag, which no client can pull",
			text.Plural(listed.strays, "image")))
	}
	return m
}

// list gives the names. If a source cannot be read, its last good ones come with the error.
func (m *Mirror) list() (*listing, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var failure error
	from := make([]*layout.Names, len(m.sources))
	for i, source := range m.sources {
		names, err := source.Names()
		from[i] = names
		failure = errors.Join(failure, err)
	}
	if !slices.Equal(from, m.listing.from) {
		m.listing = newListing(from)
	}
	m.report(failure)
	return m.listing, failure
}

// report tells of each trouble once.
func (m *Mirror) report(failure error) {
	switch {
	case failure != nil && failure.Error() != m.trouble:
		m.trouble = failure.Error()
		m.notice("warning: " + m.trouble)
	case failure == nil && m.trouble != "":
		m.trouble = ""
		m.notice("the mirror can be read again")
	}
}

func (m *Mirror) tags(name string) *tags {
	listed, _ := m.list()
	return listed.repositories[name]
}

// repository is nil if the mirror has no tag under that name.
func (m *Mirror) repository(name string) *repository {
	if m.tags(name) == nil {
		m.slots.Forget(name)
		return nil
	}
	s := m.slots.Get(name, func() *slot { return &slot{latest: &repository{tags: &tags{}}} })
	s.mu.Lock()
	defer s.mu.Unlock()
	current := m.tags(name) // it may have changed during the wait
	if current == nil {
		return nil
	}
	if now := time.Now(); current != s.latest.tags || s.latest.isStale(now) {
		s.latest = s.latest.next(current, m.sources, now)
	}
	return s.latest
}

// Names counts the tags, but for those of signatures and the like.
func (m *Mirror) Names() (count int) {
	listed, _ := m.list()
	for _, t := range listed.repositories {
		count += len(filter.Without(t.sorted, digesttag.Is))
	}
	return count
}
