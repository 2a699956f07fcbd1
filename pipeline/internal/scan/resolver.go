package scan

import (
	"path"
	"strings"
)

// maxUnpackLinks is how many links containerd follows in one path.
const maxUnpackLinks = 255

// resolver follows paths within one layer, as containerd does while it unpacks. Unlike Linux it cleans a link's
// target before it looks, and lets a path end in names that are not there.
type resolver struct {
	// steps is the work that has been done.
	steps  int
	walked trail
	// dangling means that what the last path lacked is the target of a link.
	dangling bool
}

// follow takes a clean path as far as it exists, and gives the rest. A path that ends in a slash must lead to a
// folder. blocked is why there is no way on from the trail's end, or 0. The trail lasts until the next call.
func (r *resolver) follow(root *node, name string) (found trail, missing string, blocked FaultKind) {
	r.walked = append(r.walked[:0], root)
	// ownBytes is how much of the rest is from the path itself, and not from a link.
	ownBytes := len(name)
	for links, more := 0, true; more; {
		r.steps++
		if !r.walked.end().isFolder() {
			return r.walked, "", UnderFile
		}
		rest := name
		var element string
		element, name, more = strings.Cut(name, "/")
		if element == ".." && len(r.walked) > 1 {
			r.walked = r.walked[:len(r.walked)-1]
		}
		if element == "" || element == "." || element == ".." {
			continue
		}
		next := r.walked.end().child(element)
		if next == nil {
			r.dangling = len(rest) > ownBytes
			return r.walked, rest, 0
		}
		if next.kind != Symlink {
			r.walked = append(r.walked, next)
			continue
		}
		if links++; links > maxUnpackLinks {
			return append(r.walked, next), "", UnderLinkLoop
		}
		ownBytes = min(ownBytes, len(name))
		target := path.Clean(next.content.Link)
		if path.IsAbs(target) {
			r.walked = r.walked[:1]
		}
		if more {
			target += "/" + name
		}
		r.steps += len(next.content.Link) + len(name)
		name, more = target, true
	}
	return r.walked, "", 0
}

// lstat finds a path without following a link in its last element, or gives nil.
func (r *resolver) lstat(root *node, name string) *node {
	folder, base := path.Split(name)
	found, missing, blocked := r.follow(root, folder)
	if missing != "" || blocked != 0 {
		return nil
	}
	return found.end().child(base)
}
