package pipeline_test

import (
	"context"
	"maps"
	"net/http"
	"slices"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// This file has the model's steps that prune.

// pickKeepList is empty half of the time. Otherwise pods run a few digests, and may name a tag.
func (m *model) pickKeepList() (list []config.Reference) {
	s := m.survey(m.mirrors[0], pick(m, "app", "team/app"))
	digests := slices.Sorted(maps.Keys(s.served))
	for range min(pick(m, 0, 0, 1, 3), len(digests)) {
		list = append(list, config.Reference{Digest: pick(m, digests...)})
	}
	if len(list) > 0 && m.random.IntN(3) == 0 {
		list = append(list, Must(config.ParseReference(m.mirror.Host+"/app:3")))
	}
	m.tell("the keep list: %v", list)
	return list
}

func (m *model) pruneUnder(ctx context.Context, deletes bool) func() outcome {
	return func() outcome {
		report, err := pipeline.Prune(ctx, m.load(), m.options, pipeline.PruneOptions{Delete: deletes, InUse: m.keepList})
		return outcome{report, err, m.world}
	}
}

func (m *model) pruneKeepingSome() {
	m.keepList = m.pickKeepList()
	m.pruneTwice()
	m.keepList = nil
}

// pruneAll comes after a recheck, when nothing holds a prune back. A prune that deleted nothing would break no rule.
func (m *model) pruneAll() {
	o := oracle{model: m, prunes: true, lock: m.readLock()}
	m.pruneTwice()
	for _, mirror := range m.mirrors {
		for _, repository := range modelRepositories {
			s := m.survey(mirror, repository)
			for tag, d := range s.images {
				left := modelWrite{mirror: mirror, before: s}
				if mirror.deletesTags() && !m.isTheirs(repository+":"+tag, d) && o.mayPrune(left, tag) {
					m.Fatalf("%s:%s is left on %s, at %s; the lock had %+v", repository, tag, mirror.title, d, o.lock[s.nameOf(tag)])
				}
			}
		}
	}
}

func (m *model) pruneTwice() {
	if m.readLock() == nil {
		return
	}
	listed := m.readOnly(m.pruneUnder(m.Context(), false))
	done, writes := m.watch(true, m.pruneUnder(m.Context(), true))
	if m.allUp() && !done.passed() {
		m.Fatalf("the prune has failed: %s", errorsOf(done))
	}
	m.mustFollow(listed, done, slices.ContainsFunc(m.mirrors, func(mirror *modelMirror) bool { return !mirror.deletesTags() }))
	m.mustExplain(done, writes)
	if len(writes) > 0 {
		if _, again := m.watch(true, m.pruneUnder(m.Context(), true)); len(changes(again)) > 0 {
			m.Fatalf("a prune has left work for the next: %s", again)
		}
	}
}

func (m *model) pruneAndInterrupt() {
	m.keepList = m.pickKeepList()
	m.watch(true, m.pruneUnder(m.interruptAfter(http.MethodDelete, m.random.IntN(pick(m, 4, 16))), true))
	m.endFaults()
	m.keepList = nil
}
