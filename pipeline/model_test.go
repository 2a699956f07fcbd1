package pipeline_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
)

var modelSeeds = flag.Uint64("model-seeds", 8, "how many random histories TestModel plays")

// model plays a random history of commands, failures and other people's doings. After each write that a registry
// takes, model_oracle_test.go checks that nothing promised is lost. After each command, model_plans_test.go checks
// that the writes were those of its plan. To add a kind of step, write a method and list it in modelSteps.
type model struct {
	*world
	random *rand.Rand
	story  []string

	// mirrors are those of images.yaml, which has a replica in some histories. spare shares their lock.
	mirrors []*modelMirror
	spare   *modelMirror
	// images.yaml asks for each of the tags in each of the repositories, and with inPlace for ownName too.
	repositories, tags []string
	inPlace            bool
	history            int
	formats            string
	// childTag, if there is one, holds a single platform, which the other tags have as a child.
	childTag string

	// theirs has the "repository:tag@digest" of what other people have pushed.
	theirs map[string]bool
	// locks has each lock that there has been.
	locks []string
	// keepList is that of the prune which is running.
	keepList []config.Reference

	// mu puts the writes to all registries in one order.
	mu     sync.Mutex
	writes []modelWrite
	// signatures has what each layer of a .sig says.
	signatures map[string]signature
}

// ownName is an image that is its own source.
const ownName = "own:1"

// modelRepositories are all that a history writes to.
var modelRepositories = []string{"app", "team/app", "new/app", "own"}

type modelMirror struct {
	*fake.Registry
	title string
	// way is the place in waysOfDeleting.
	way int
	// downFor counts the steps until it answers again.
	downFor int
	// fault is for one command.
	fault rig.Hook
}

func (m *modelMirror) deletesTags() bool { return waysOfDeleting[m.way].deletesTags }

type modelStep struct {
	name   string
	weight int
	do     func(*model)
}

func TestModel(t *testing.T) {
	const stepsInAHistory = 24
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			m.play(modelStep{name: "publish", do: (*model).publishTwice})
			for range stepsInAHistory {
				m.play(m.pickStep())
			}
			for _, mirror := range m.mirrors {
				mirror.downFor = 0
			}
			m.play(modelStep{name: "recheck", do: (*model).recheckAndVerify})
			m.play(modelStep{name: "prune all", do: (*model).pruneAll})
		})
	}
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0)),
		repositories: []string{"app", "team/app"}, tags: []string{"1", "2", "3"},
		theirs: map[string]bool{}, signatures: map[string]signature{},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the history:\n%s", strings.Join(m.story, "\n"))
		}
	})
	m.history, m.inPlace = pick(m, 0, 1, 1, 1, 2), pick(m, true, false)
	m.formats = pick(m, "[sig]", "[sig]", "[sig, bundle]")
	m.childTag = pick(m, "", "3", "theirs")
	m.tell("history: %d, formats: %s, in place: %t", m.history, m.formats, m.inPlace)
	m.mirrors = []*modelMirror{m.newMirror("the mirror", int(seed))}
	if pick(m, true, false) {
		m.mirrors = append(m.mirrors, m.newMirror("the replica", m.random.Int()))
	}
	m.spare = m.newMirror("the other mirror", 0)
	m.variables["KEY"] = modelKeys[0] + ".key"
	m.configure()
	for _, tag := range m.tags {
		m.up.Push("app:"+tag, m.randomRelease(tag))
	}
	if m.inPlace {
		m.pushAsOwner()
	}
	return m
}

func (m *model) newMirror(title string, way int) *modelMirror {
	mirror, referrers := &modelMirror{title: title, way: way % len(waysOfDeleting)}, pick(m, true, false)
	if referrers {
		mirror.Registry = fake.NewRegistryWithReferrers(m.T)
	} else {
		mirror.Registry = fake.NewRegistry(m.T)
	}
	m.tell("%s is %s, like %s; referrers API: %t", title, mirror.Host, waysOfDeleting[mirror.way].name, referrers)
	return mirror
}

func (m *model) configure() {
	m.mirror = m.mirrors[0].Registry
	m.variables["MIRROR"] = m.mirror.Host
	lines := []string{"signing: {key: '${KEY}', formats: " + m.formats + "}", fmt.Sprint("history: ", m.history)}
	for _, replica := range m.mirrors[1:] {
		lines = append(lines, "replicas: "+replica.Host)
	}
	lines = append(lines, "images:", "- source: ${UP}/app",
		"  tags: ['"+strings.Join(m.tags, "', '")+"']", "  names: ["+strings.Join(m.repositories, ", ")+"]")
	if m.inPlace {
		lines = append(lines, "- ${MIRROR}/"+ownName)
	}
	m.config(lines...)
}

// fromUpstream lists the names that images.yaml asks for, but for ownName.
func (m *model) fromUpstream() (names []string) {
	for _, repository := range m.repositories {
		for _, tag := range m.tags {
			names = append(names, repository+":"+tag)
		}
	}
	return names
}

func (m *model) names() []string {
	if m.inPlace {
		return append(m.fromUpstream(), ownName)
	}
	return m.fromUpstream()
}

func (m *model) asksFor(name string) bool { return slices.Contains(m.names(), name) }

func (m *model) isTheirs(name string, d digest.Digest) bool { return m.theirs[name+"@"+d.String()] }

func (m *model) allUp() bool {
	return !slices.ContainsFunc(m.mirrors, func(mirror *modelMirror) bool { return mirror.downFor > 0 })
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) pickStep() modelStep {
	var weighted []modelStep
	for _, step := range modelSteps {
		for range step.weight {
			weighted = append(weighted, step)
		}
	}
	return pick(m, weighted...)
}

func (m *model) tell(format string, args ...any) {
	m.story = append(m.story, "  "+fmt.Sprintf(format, args...))
}

func (m *model) play(step modelStep) {
	m.story = append(m.story, step.name)
	step.do(m)
	for _, mirror := range m.mirrors {
		if mirror.downFor--; mirror.downFor == 0 {
			m.tell("%s is up again", mirror.title)
		}
	}
}
