package pipeline_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
)

// The oracle holds every command to one rule. Stop it after any write, and collect the garbage: every tag is then
// whole and signed, and every digest that a tag led to is still there with its signatures. The only exceptions are in
// mayMoveOff, mayPrune and mayUnsign, and damage that was there before.

// modelWrite is a manifest or tag that a registry has stored or deleted.
type modelWrite struct {
	mirror        *modelMirror
	method, ref   string
	before, after *survey
}

func (w modelWrite) String() string {
	return fmt.Sprintf("%s %s/%s on %s", w.method, w.after.repository, w.ref, w.mirror.title)
}

// record surveys a repository around each write. Blobs do no harm, and fixarch deletes none from a registry.
func (m *model) record(mirror *modelMirror) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		repository, ref, isManifest := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/manifests/")
		if !isManifest || r.Method != http.MethodPut && r.Method != http.MethodDelete {
			registry.ServeHTTP(w, r)
			return
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		before, answer := m.survey(mirror, repository), httptest.NewRecorder()
		registry.ServeHTTP(answer, r)
		if answer.Code < http.StatusMultipleChoices {
			m.writes = append(m.writes, modelWrite{mirror, r.Method, ref, before, m.survey(mirror, repository)})
		}
		fake.Relay(w, answer)
	}
}

// connect gives the registries their habits and faults.
func (m *model) connect() {
	for _, mirror := range m.mirrors {
		mirror.Requests() // or they pile up
		mirror.SetHook(fake.Chain(mirror.fault, m.record(mirror), waysOfDeleting[mirror.way].hook(mirror.Registry)))
		if mirror.downFor > 0 {
			mirror.SetHook(isDown)
		}
	}
}

// oracle judges one command.
type oracle struct {
	*model
	prunes bool
	// lock is as the command found it.
	lock map[string]lockedName
	// found has each repository as the command found it, by its address.
	found map[string]*survey
}

// watch runs a command, and holds it to the rule.
func (m *model) watch(prunes bool, command func() outcome) (outcome, []modelWrite) {
	o := oracle{m, prunes, m.readLock(), map[string]*survey{}}
	m.mu.Lock()
	for _, mirror := range m.mirrors {
		for _, repository := range modelRepositories {
			o.found[mirror.Host+"/"+repository] = m.survey(mirror, repository)
		}
	}
	m.mu.Unlock()
	m.connect()
	result := command()
	for _, mirror := range m.mirrors {
		if mirror.fault != nil {
			mirror.Settle()
		}
	}
	m.mu.Lock()
	writes := m.writes
	m.writes = nil
	m.mu.Unlock()
	for i, write := range writes {
		if broken := o.judge(write.withRepair(writes[i+1:])); broken != "" {
			for _, earlier := range writes[:i+1] {
				m.tell("%s", earlier)
			}
			m.Fatalf("after %s, %s\nthe lock was %+v\nthe steps:%s", write, broken, o.lock, spell(stepsOf(result)))
		}
	}
	o.judgeLock(m.readLock())
	return result, writes
}

// withRepair makes one step of a tag's deletion from Quay, and the writes that put back the .sig which went with it.
func (w modelWrite) withRepair(later []modelWrite) modelWrite {
	d, wasTag := w.before.images[w.ref]
	for _, next := range later {
		if next.repository() == w.repository() && wasTag && w.method == http.MethodDelete {
			if !next.putsBack(d, w.before) {
				break
			}
			w.after = next.after
		}
	}
	return w
}

func (w modelWrite) putsBack(subject digest.Digest, earlier *survey) bool {
	return w.method == http.MethodPut && strings.HasPrefix(w.ref, "sha256-"+subject.Encoded()) &&
		w.before.Tags[w.ref] == "" && w.after.Tags[w.ref] == earlier.Tags[w.ref]
}

// judge says how a write has broken the rule, if it has.
func (o oracle) judge(w modelWrite) string {
	for tag := range w.after.images {
		if fault := o.newFault(w, tag); fault != "" {
			return "the tag " + tag + " " + fault
		}
	}
	var roots []digest.Digest
	for tag, d := range w.before.images {
		now, stays := w.after.images[tag]
		switch {
		case now == d:
		case !stays && o.mayPrune(w, tag):
			continue
		case !stays:
			return "the tag " + tag + " is gone"
		case o.prunes || !o.asksFor(w.before.repository+":"+strings.TrimSuffix(tag, "-original")):
			return "the tag " + tag + " has moved"
		case o.mayMoveOff(w, tag):
			continue
		}
		roots = append(roots, d)
	}
	promised := w.before.Under(roots...)
	for d := range promised {
		if !w.after.served[d] {
			return fmt.Sprintf("no tag leads to %s any more", d)
		}
	}
	for _, ref := range o.keepList {
		for d := range w.before.Under(ref.Digest) {
			if promised[d] = true; w.after.Manifests[d] == nil {
				return fmt.Sprintf("%s is deleted in spite of the keep list", d)
			}
		}
	}
	return o.lostAttachment(w, promised)
}

func (o oracle) lostAttachment(w modelWrite, promised map[digest.Digest]bool) string {
	for d := range promised {
		if tag := "sha256-" + d.Encoded() + ".att"; w.before.Tags[tag] != "" && w.after.Tags[tag] == "" {
			return fmt.Sprintf("the attestations of %s are lost", d)
		}
	}
	// A signature that was broken does not count, even if another's upload has made it whole again.
	valid := o.found[w.repository()].signed
	for s := range w.before.signed {
		if valid[s] && promised[s.subject] && !w.after.signed[s] && !o.mayUnsign(w, s) {
			return fmt.Sprintf("a signature is lost: %+v", s)
		}
	}
	for s := range w.after.signed {
		// A blob's upload can also land during a write that has nothing to do with the signature.
		isWritten := s.bundle != "" || w.ref == "sha256-"+s.subject.Encoded()+".sig"
		valid[s] = valid[s] || isWritten && !w.before.signed[s]
	}
	return ""
}

// newFault excuses damage that was there before, while the tag stays where it is.
func (o oracle) newFault(w modelWrite, tag string) string {
	d := w.after.images[tag]
	isNew := w.before.images[tag] != d
	if missing := missingUnder(w.after.Contents, d); missing != "" && (isNew || w.before.isWhole(d)) {
		return "lacks " + missing.String()
	}
	if strings.Contains(tag, "-original") {
		return "" // it is its owner's, and the mirror's key does not vouch for it
	}
	for _, host := range slices.Compact([]string{w.mirror.Host, o.mirrors[0].Host}) {
		if subject := w.after.unsigned(host, tag); subject != "" && (isNew || w.before.unsigned(host, tag) == "") {
			return fmt.Sprintf("leads to %s, which is not signed for its name on %s", subject, host)
		}
	}
	return ""
}

// mayMoveOff reports whether a tag that moves may leave its digest without one.
func (o oracle) mayMoveOff(w modelWrite, tag string) bool {
	name, d := w.before.repository+":"+tag, w.before.images[tag]
	switch {
	case !w.before.isWhole(d) || !o.found[w.repository()].isWhole(d):
		return true // no tag may be made for it
	case strings.HasSuffix(tag, "-original"):
		return false
	case name == ownName && w.mirror == o.mirrors[0] && o.isTheirs(name, d) && !o.lock[name].knows(d):
		return false
	}
	return o.history == 0 || !o.lock[name].knows(d)
}

// mayPrune reports whether a tag may be deleted.
func (o oracle) mayPrune(w modelWrite, tag string) bool {
	name, d := w.before.nameOf(tag), w.before.images[tag]
	under := w.before.Under(d)
	inUse := func(ref config.Reference) bool {
		return under[ref.Digest] || !o.asksFor(name) && path.Base(ref.Repository)+":"+ref.Tag == path.Base(name)
	}
	isName, entry := name == w.before.repository+":"+tag, o.lock[name]
	switch {
	case !o.prunes || !entry.knows(d) || slices.ContainsFunc(o.keepList, inUse):
		return false
	case isName && (o.asksFor(name) || !entry.claims(d)):
		return false
	case o.asksFor(name) && slices.Contains(entry.kept(), d):
		return false
	}
	return o.hasSuccessors(w.mirror, name)
}

// hasSuccessors reports whether a mirror has what takes the place of a name's digests. That is the name itself, while
// images.yaml asks for it. Otherwise it is every name that has been published from the same source repository, and
// at least one for the same source tag, if that is still asked for.
func (o oracle) hasSuccessors(mirror *modelMirror, name string) bool {
	isThere := func(successor string) bool { return mirror.Digest(successor) != "" }
	if o.asksFor(name) {
		return isThere(name)
	}
	isAwaited := func(successor string) bool { return o.lock[successor].Digest != "" && !isThere(successor) }
	_, tag, _ := strings.Cut(name, ":")
	closest := slices.DeleteFunc(o.fromUpstream(), func(successor string) bool {
		return slices.Contains(o.tags, tag) && !strings.HasSuffix(successor, ":"+tag)
	})
	return slices.ContainsFunc(closest, isThere) && !slices.ContainsFunc(o.fromUpstream(), isAwaited)
}

// mayUnsign lets a prune take a name that is gone out of a digest's signatures, but not the last of them.
func (o oracle) mayUnsign(w modelWrite, lost signature) bool {
	_, name, _ := strings.Cut(lost.identity, "/")
	if !o.prunes || lost.bundle == "" && o.lock[name].Digest == "" {
		return false
	}
	for tag, d := range w.after.images {
		if w.after.nameOf(tag) == name && w.after.Under(d)[lost.subject] {
			return false
		}
	}
	for s := range w.after.signed {
		if s.subject == lost.subject && (s.bundle == "") == (lost.bundle == "") {
			return true
		}
	}
	return false
}

// judgeLock keeps the lock honest, since it says what a later prune may take.
func (o oracle) judgeLock(now map[string]lockedName) {
	for name, was := range o.lock {
		is := now[name]
		if o.asksFor(name) || !o.prunes {
			if want := min(o.history+1, len(was.kept())); len(is.kept()) < want {
				o.Fatalf("the lock has cut the history of %s: from %+v to %+v", name, was, is)
			}
		}
		for _, d := range append(was.kept(), was.Expired...) {
			if !is.knows(d) && o.mustRemember(name, d) {
				o.Fatalf("the lock has forgotten that %s held %s: from %+v to %+v", name, d, was, is)
			}
		}
	}
}

// mustRemember reports whether a mirror still has a digest under a name, or under that name's history tag.
// A dropped name at a digest that the lock does not claim is left to whoever moved it.
func (o oracle) mustRemember(name string, d digest.Digest) bool {
	repository, tag, _ := strings.Cut(name, ":")
	isOurs := !o.isTheirs(name, d) && (!o.prunes || o.asksFor(name) || o.lock[name].claims(d))
	return slices.ContainsFunc(o.mirrors, func(mirror *modelMirror) bool {
		tags := mirror.Contents(repository).Tags
		return tags[tag] == d && isOurs || tags["history-"+tag+"-"+d.Encoded()[:12]] == d
	})
}
