package scan

import (
	"slices"
	"strings"
)

// FaultKind is something in a layer that a runtime minds.
type FaultKind uint8

// What containerd refuses to unpack.
const (
	// DanglingHardlink is a hard link to Detail, which its layer does not hold at that point, or holds as a folder.
	DanglingHardlink FaultKind = iota + 1
	// UnderFile is an entry below Detail, which is no folder in its layer.
	UnderFile
	// UnderLowerFile is a folder without an entry, whose path leads through a file, a whiteout or a loop of links
	// in a lower layer. containerd looks there for its mode.
	UnderLowerFile
	// UnderLinkLoop is an entry whose path leads through a loop of links.
	UnderLinkLoop
	// EntryAndWhiteout is a whiteout for what its own layer holds.
	EntryAndWhiteout
	// LostFolder is a folder that a later entry took away. containerd sets the times of folders last.
	LostFolder
	// ImpossibleEntry is one that cannot be made in any place, for the reason in Detail.
	ImpossibleEntry
	// TrailingBytes follow the gzip stream.
	TrailingBytes
)

// What only other runtimes mind.
const (
	// RepeatedPath has more than one entry.
	RepeatedPath FaultKind = TrailingBytes + 1 + iota
	// OddEntry is one that podman cannot make, for the reason in Detail.
	OddEntry
	// ForeignAttribute is the extended attribute Detail, which is in none of Linux's namespaces.
	ForeignAttribute
	// HighOwner is the owner Detail, whose user or group is above 65,535.
	HighOwner
)

// Fault is one such thing.
type Fault struct {
	Kind FaultKind
	// Layer is the position of its layer, among those merged.
	Layer        int
	Path, Detail string
	// More counts the later faults of its kind that are not listed.
	More int
}

// Refused reports whether containerd refuses the layer for it.
func (f Fault) Refused() bool { return f.Kind < RepeatedPath }

// maxFaults is how many faults of one kind are listed.
const maxFaults = 3

type faults []Fault

// add lists a fault, or counts it with the last of its kind.
func (list *faults) add(f Fault) {
	listed, last := 0, 0
	for i := range *list {
		if (*list)[i].Kind == f.Kind {
			listed, last = listed+1, i
		}
	}
	if listed == maxFaults {
		(*list)[last].More += 1 + f.More
		return
	}
	// The cache keeps faults as JSON, which would change other bytes.
	f.Path, f.Detail = strings.ToValidUTF8(f.Path, "\uFFFD"), strings.ToValidUTF8(f.Detail, "\uFFFD")
	if f.More > 0 || !slices.Contains(*list, f) {
		*list = append(*list, f)
	}
}
