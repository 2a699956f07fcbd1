package pipeline_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

var modelSteps = []modelStep{
	{"publish", 3, (*model).publishTwice},
	{"upstream moves, and publish", 5, (*model).moveAndPublish},
	{"recheck", 1, (*model).recheckAndVerify},
	{"a partner publishes", 1, (*model).publishAsPartner},
	{"publish to another mirror", 1, (*model).publishElsewhere},
	{"publish while requests fail", 2, (*model).publishWithFailures},
	{"publish and interrupt", 2, (*model).publishAndInterrupt},
	{"two runs overlap", 1, (*model).overlap},
	{"roll back", 3, (*model).rollBackAName},
	{"prune", 5, (*model).pruneKeepingSome},
	{"prune and interrupt", 2, (*model).pruneAndInterrupt},

	{"upstream moves", 3, (*model).moveUpstream},
	{"drop a tag or ask for it again", 3, (*model).toggleATag},
	{"rename", 2, (*model).rename},
	{"the owner pushes", 3, (*model).pushAsOwner},
	{"a stranger pushes", 3, (*model).pushAsStranger},
	{"delete on a mirror", 3, (*model).deleteOnMirror},
	{"collect garbage", 3, (*model).collectGarbage},
	{"a mirror goes down", 2, (*model).takeDown},
	{"the lock is lost or old", 2, (*model).mislayLock},
}

// publishAsPlanned plans, publishes, and compares.
func (m *model) publishAsPlanned(how pipeline.PublishOptions) outcome {
	planned := m.readOnly(func() outcome { return call(m.world, pipeline.Plan, how) })
	m.mustTellTrueLosses(planned)
	done, writes := m.watch(false, func() outcome { return call(m.world, pipeline.Publish, how) })
	m.mustFollow(planned, done, false)
	m.mustExplain(done, writes)
	if lock, err := os.ReadFile(m.path("images.lock")); err == nil {
		m.locks = append(m.locks, string(lock))
	}
	return done
}

func (m *model) readOnly(command func() outcome) outcome {
	m.connect()
	result := command()
	for _, mirror := range m.mirrors {
		if writes := mirror.Writes(); len(writes) > 0 {
			m.Fatalf("%s was written to:\n%s\nthe steps:%s", mirror.title, strings.Join(writes, "\n"), spell(stepsOf(result)))
		}
	}
	return result
}

// insist lets a publish fail only because a mirror is down, or because the one copy of what the lock names is lost.
// The maintainer then gives the lock up.
func (m *model) insist(how pipeline.PublishOptions) {
	result := m.publishAsPlanned(how)
	if m.allUp() && strings.Contains(errorsOf(result), "no mirror holds it whole") && m.hasLostARollback() {
		m.tell("the lock is given up")
		Check(os.RemoveAll(m.options.Lock))
		result = m.publishAsPlanned(how)
	}
	if result.passed() != m.allUp() {
		m.Fatalf("passed: %t, and all mirrors are up: %t\n%s", result.passed(), m.allUp(), errorsOf(result))
	}
	lock := m.readLock()
	for _, mirror := range m.mirrors {
		for _, name := range m.fromUpstream() {
			excused := mirror.downFor > 0 || !m.allUp() && m.hasLostARollback()
			if d := mirror.Digest(name); !excused && (d == "" || d != lock[name].Digest) {
				m.Fatalf("%s on %s is at %q, and the lock has %+v\n%s", name, mirror.title, d, lock[name], errorsOf(result))
			}
		}
	}
}

// hasLostARollback reports whether a name is rolled back to a digest that no mirror can give.
func (m *model) hasLostARollback() bool {
	for name, entry := range m.readLock() {
		if len(entry.RolledBackFrom) > 0 && !m.isWholeSomewhere(name, entry.Digest) {
			return true
		}
	}
	return false
}

func (m *model) isWholeSomewhere(name string, d digest.Digest) bool {
	repository, _, _ := strings.Cut(name, ":")
	return slices.ContainsFunc(m.mirrors, func(mirror *modelMirror) bool {
		return mirror.downFor <= 0 && missingUnder(mirror.Contents(repository), d) == ""
	})
}

func (m *model) publishTwice() {
	m.insist(pipeline.PublishOptions{})
	if m.allUp() {
		m.readOnly(m.publish).ok()
	}
}

func (m *model) moveAndPublish() {
	m.moveUpstream()
	m.insist(pipeline.PublishOptions{})
}

func (m *model) recheckAndVerify() {
	m.insist(pipeline.PublishOptions{Recheck: true})
	if m.allUp() {
		m.mustBeWhole()
	}
}

// mustBeWhole wants each name, and all of its history that some mirror can give, whole and signed on every mirror.
func (m *model) mustBeWhole() {
	lock, beyondRepair := m.readLock(), false
	for _, name := range m.names() {
		repository, tag, _ := strings.Cut(name, ":")
		wanted := map[string]lockedName{tag: lock[name]}
		for _, earlier := range slices.Concat(lock[name].History, lock[name].RolledBackFrom) {
			if m.isWholeSomewhere(name, earlier.Digest) {
				wanted["history-"+tag+"-"+earlier.Digest.Encoded()[:12]] = earlier
			} else {
				beyondRepair = true
			}
		}
		for _, mirror := range m.mirrors {
			s := m.survey(mirror, repository)
			for tag, want := range wanted {
				if d := s.images[tag]; d != want.Digest || !s.isWhole(d) || s.unsigned(mirror.Host, tag) != "" {
					m.Fatalf("after a recheck, %s:%s on %s is at %q and not %s, lacks %q, or has no signature on %q",
						repository, tag, mirror.title, d, want.Digest, missingUnder(s.Contents, d), s.unsigned(mirror.Host, tag))
				}
			}
		}
	}
	if result := m.readOnly(m.verify); !result.passed() && !beyondRepair {
		m.Fatalf("verify fails after a recheck: %s", errorsOf(result))
	}
}

// The partner has a lock of their own, and so leaves ours behind.
func (m *model) publishAsPartner() {
	key, lock := m.variables["KEY"], m.options.Lock
	m.variables["KEY"], m.options.Lock = modelKeys[1]+".key", m.path("partner.lock")
	m.insist(pipeline.PublishOptions{})
	m.variables["KEY"], m.options.Lock = key, lock
}

func (m *model) publishElsewhere() {
	mirrors, inPlace := m.mirrors, m.inPlace
	m.mirrors, m.inPlace = []*modelMirror{m.spare}, false
	m.configure()
	m.tell("passed: %t", m.publishAsPlanned(pipeline.PublishOptions{}).passed())
	m.mirrors, m.inPlace = mirrors, inPlace
	m.configure()
}

// publishUnder may fail. If a recheck passes all the same, it has done all its work.
func (m *model) publishUnder(ctx context.Context) {
	how := pipeline.PublishOptions{Recheck: pick(m, true, false)}
	result, _ := m.watch(false, func() outcome {
		report, err := pipeline.Publish(ctx, m.load(), m.options, how)
		return outcome{report, err, m.world}
	})
	m.endFaults()
	m.tell("recheck: %t, passed: %t", how.Recheck, result.passed())
	if result.passed() && how.Recheck {
		m.mustBeWhole()
	}
}

func (m *model) endFaults() {
	m.up.SetHook(nil)
	for _, mirror := range m.mirrors {
		mirror.fault = nil
	}
}

// Which requests fail depends on the seed and not on their order. Some take effect, and only their answer is lost.
func (m *model) publishWithFailures() {
	m.moveUpstream()
	salt, oneIn, takesEffect := m.random.Uint32(), pick[uint32](m, 4, 12, 40), pick(m, true, false)
	fail := func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		path, _, _ := strings.Cut(r.URL.Path, "/uploads/")
		request := fmt.Sprint(salt, r.Method, path, r.URL.Query().Get("digest"))
		if crc32.ChecksumIEEE([]byte(request))%oneIn != 0 {
			registry.ServeHTTP(w, r)
			return
		}
		if takesEffect {
			registry.ServeHTTP(httptest.NewRecorder(), r)
		}
		isDown(w, r, registry)
	}
	where := "upstream"
	if mirror := pick(m, m.mirrors...); m.random.IntN(3) > 0 {
		mirror.fault, where = fail, mirror.title
	} else {
		m.up.SetHook(fail)
	}
	m.tell("one request in %d to %s; it takes effect: %t", oneIn, where, takesEffect)
	m.publishUnder(m.Context())
}

// interruptAfter gives a context that ends when the mirrors have had a number of requests of one kind.
func (m *model) interruptAfter(method string, count int) context.Context {
	ctx, interrupt := context.WithCancel(m.Context())
	m.Cleanup(interrupt)
	fault := fake.On("^"+method, fake.After(count, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		interrupt()
		fake.Status(http.StatusConflict)(w, r, nil)
	}))
	for _, mirror := range m.mirrors {
		mirror.fault = fault
	}
	m.tell("after %d of %s, if it gets so far", count, method)
	return ctx
}

func (m *model) publishAndInterrupt() {
	m.moveUpstream()
	ctx, killed := m.interruptAfter(http.MethodPut, m.random.IntN(pick(m, 4, 16, 64))), pick(m, true, false)
	lock, _ := os.ReadFile(m.options.Lock)
	m.publishUnder(ctx)
	if killed && ctx.Err() != nil {
		m.tell("it is killed, and saves no lock")
		Check(os.RemoveAll(m.options.Lock))
		if lock != nil {
			m.write("images.lock", string(lock))
		}
	}
}

// overlap runs a whole command while a publish, which has read the lock, waits for upstream.
func (m *model) overlap() {
	if !m.allUp() {
		return
	}
	m.insist(pipeline.PublishOptions{})
	tag := pick(m, m.tags...)
	name := m.repositories[0] + ":" + tag
	m.up.Push("app:"+tag, m.randomRelease(tag))
	before := m.readLock()[name].Digest

	waiting := m.newGate()
	m.up.SetHook(fake.On("/manifests/"+tag+"$", holdFirst(waiting)))
	ended, cfg := make(chan outcome, 1), m.load()
	m.connect()
	go func() {
		report, err := pipeline.Publish(m.Context(), cfg, m.options, pipeline.PublishOptions{})
		ended <- outcome{report, err, m.world}
	}()
	<-waiting.reached
	if pick(m, true, false) {
		m.rollBackTo(pipeline.RollbackOptions{Names: []string{name}})
	} else {
		m.tell("%s moves again, to %s, and is published", tag, m.up.Push("app:"+tag, m.randomRelease(tag)).Digest)
		m.watch(false, m.publish)
	}
	moved := m.readLock()[name].Digest
	result, _ := m.watch(false, func() outcome {
		waiting.open()
		return <-ended
	})
	m.endFaults()
	m.tell("the first run passed: %t", result.passed())
	for _, mirror := range m.mirrors {
		if moved != before && (mirror.Digest(name) != moved || m.readLock()[name].Digest != moved) {
			m.Fatalf("the earlier run has undone the later one's move of %s to %s, on %s or in the lock", name, moved, mirror.title)
		}
	}
}

// holdFirst answers the first request as things stand, but only once the gate opens.
func holdFirst(g *gate) rig.Hook {
	var taken atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		answer := httptest.NewRecorder()
		registry.ServeHTTP(answer, r)
		if !taken.Swap(true) {
			g.reach()
			<-g.opened
		}
		fake.Relay(w, answer)
	}
}

func (m *model) rollBackAName() {
	lock := m.readLock()
	names := slices.DeleteFunc(m.names(), func(name string) bool { return len(lock[name].kept()) < 2 })
	if len(names) == 0 {
		m.moveAndPublish()
		return
	}
	name := pick(m, names...)
	undo := len(lock[name].History) == 0 || len(lock[name].RolledBackFrom) > 0 && pick(m, true, false)
	m.mustExplain(m.rollBackTo(pipeline.RollbackOptions{Names: []string{name}, Undo: undo}))
}

func (m *model) rollBackTo(how pipeline.RollbackOptions) (outcome, []modelWrite) {
	result, writes := m.watch(false, func() outcome { return call(m.world, pipeline.Rollback, how) })
	m.tell("rollback of %s; undo: %t, passed: %t", how.Names, how.Undo, result.passed())
	for _, mirror := range m.mirrors {
		if result.passed() && mirror.Digest(how.Names[0]) != result.Images[0].Digest {
			m.Fatalf("the name on %s is not where the rollback says", mirror.title)
		}
	}
	return result, writes
}
