package compare

import (
	"cmp"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// listing adds files to a platform while there is room. Programs have half of it to themselves.
type listing struct {
	*Platform
	room             int
	programs, others int
}

func (l *listing) add(before, after *scan.Entry) {
	const fileBytes = 600
	file := File{Path: cmp.Or(after, before).Path, Change: Changed, Old: stateOf(before), New: stateOf(after)}
	size := fileBytes + len(file.Path)
	switch {
	case before == nil:
		file.Change, size = Added, size+len(after.Link)
	case after == nil:
		file.Change, size = Removed, size+len(before.Link)
	default:
		file.Differs, size = differences(before, after), size+len(before.Link)+len(after.Link)
	}
	used := &l.others
	if file.IsProgram() {
		used = &l.programs
	}
	if *used += size; *used > l.room/2 {
		l.MoreFiles++
		return
	}
	l.Files = append(l.Files, file)
}

var types = map[scan.Kind]string{
	scan.Regular: "file", scan.Folder: "folder", scan.Symlink: "link", scan.Special: "special",
}

func stateOf(e *scan.Entry) *FileState {
	if e == nil {
		return nil
	}
	state := &FileState{
		Type: types[e.Kind], Mode: fmt.Sprintf("%04o", e.Mode), Owner: fmt.Sprint(e.UID, ":", e.GID), Target: e.Link,
	}
	if identity := e.Identified(); e.Kind == scan.Regular {
		state.Bytes, state.Digest = identity.Size, digest.NewDigestFromBytes(digest.SHA256, identity.Sum[:])
	}
	if e.Code != nil && e.Code.Platform.Architecture != "" {
		state.Platform = e.Code.Platform.String()
	}
	return state
}

func differences(a, b *scan.Entry) (what []string) {
	if a.Kind != b.Kind {
		return []string{"type"}
	}
	add := func(name string, differs bool) {
		if differs {
			what = append(what, name)
		}
	}
	add("content", a.Identified().Sum != b.Identified().Sum)
	add("target", a.Link != b.Link)
	add("mode", a.Mode != b.Mode)
	add("owner", a.UID != b.UID || a.GID != b.GID)
	add("attributes", a.Identified().Extras != b.Identified().Extras || a.Capabilities != b.Capabilities)
	return what
}
