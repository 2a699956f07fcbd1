package pipeline

import (
	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
)

// LockedName is what a lock says of one name.
type LockedName struct {
	// Name is "repository:tag" under the mirror. It is empty in a History, and in RolledBackFrom.
	Name   string        `json:"name,omitempty"`
	Digest digest.Digest `json:"digest"`
	// Changed is the day, in UTC, on which the name got the Digest. Earlier releases recorded none.
	Changed string `json:"changed,omitempty"`
	// Source has its host only where a config has given it.
	Source       string        `json:"source"`
	SourceDigest digest.Digest `json:"source-digest,omitempty"`
	Platforms    []Platform    `json:"platforms"`
	// Repaired means another digest than the source's, and Repairs has each action that led to it.
	Repaired bool     `json:"repaired,omitempty"`
	Repairs  []Action `json:"repairs,omitempty"`
	// Original means that the mirror keeps the SourceDigest too.
	Original bool `json:"original,omitempty"`
	// History has what the name held before, and RolledBackFrom what it held later, newest first.
	History        []LockedName `json:"history,omitempty"`
	RolledBackFrom []LockedName `json:"rolled-back-from,omitempty"`
	// Dropped means that the config no longer asks for the name. Only List sets it.
	Dropped bool `json:"dropped,omitempty"`
	// Upstream is set by a List of what is outdated.
	Upstream *Upstream `json:"upstream,omitempty"`
}

// lockedName is nil for an entry that is not there.
func lockedName(name string, e lock.Entry) *LockedName {
	if e.Digest == "" {
		return nil
	}
	step := func(other lock.Entry) LockedName { return *lockedName("", other) }
	return &LockedName{
		Name: name, Digest: e.Digest, Changed: e.Changed,
		Source: e.Source, SourceDigest: e.SourceDigest, Original: e.Original,
		Platforms: append([]Platform{}, e.Platforms...), Repaired: e.Repaired(), Repairs: repairsOf(e),
		History: filter.Map(e.History, step), RolledBackFrom: filter.Map(e.RolledBackFrom, step),
	}
}

func repairsOf(e lock.Entry) (actions []Action) {
	if !e.Repaired() {
		return nil
	}
	for _, p := range e.Platforms {
		if p.Action != Keep && p.Action != "" {
			actions = filter.AppendNew(actions, p.Action)
		}
	}
	return actions
}
