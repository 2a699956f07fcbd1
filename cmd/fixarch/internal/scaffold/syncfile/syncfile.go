// Package syncfile reads the files of regsync and of `skopeo sync`, and says what images.yaml needs in order to
// publish the same images under the same names.
package syncfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/platforms"
)

// Options are what the file alone does not say.
type Options struct {
	// Mirror may be zero for a regsync file.
	Mirror config.Mirror
	// KeepHost stands for skopeo's --scoped.
	KeepHost  bool
	LookupEnv func(name string) (string, bool)
	// ReadDir lists a folder of certificates.
	ReadDir func(path string) ([]fs.DirEntry, error)
}

// Translation is a sync file in fixarch's terms.
type Translation struct {
	Tool   string
	Mirror config.Mirror
	// KeepHost is true if every name starts with its source's host.
	KeepHost bool
	// Attachments is true if the tool copies the signatures of any image.
	Attachments bool
	Registries  []config.Registry
	// Images have a source, and perhaps tags and platforms. Each has its one name under the mirror.
	Images []config.Image
	// Certificates has, by file name, those that the sync file held itself and Registries now names.
	Certificates map[string]string
	// Notes list each setting that has no counterpart, or works differently.
	Notes []document.Remark
}

// maxValues bounds a sync file, with each alias counted as what it stands for. Most values become an image or a note.
const maxValues = 250_000

// Read translates a file of either format, which it knows by its keys.
func Read(data []byte, options Options) (*Translation, error) {
	root, err := document.New(data).Single(maxValues)
	if err != nil {
		return nil, err
	}
	r := &reader{Options: options, out: &Translation{Certificates: map[string]string{}}}
	switch {
	case root.Get("sync") != nil:
		r.readRegsync(root)
	case root != nil && isSkopeo(root):
		r.readSkopeo(root)
	default:
		return nil, errors.New("it is neither a regsync file, which has a `sync` list, " +
			"nor a skopeo sync file, which has `images` under each registry")
	}
	if len(r.problems) == 0 && len(r.out.Images) == 0 {
		r.problems = append(r.problems, errors.New("it has no entry that fixarch can take over"))
	}
	slices.SortStableFunc(r.out.Notes, func(a, b document.Remark) int { return cmp.Compare(a.Line, b.Line) })
	r.out.Notes = fold(slices.Compact(r.out.Notes))
	return r.out, errors.Join(r.problems...)
}

// fold tells each note once, at its first line, and counts the other lines that it is about.
func fold(notes []document.Remark) (folded []document.Remark) {
	const maxShown = 5
	for _, same := range filter.GroupBy(notes, func(note document.Remark) string { return note.Message }) {
		first := same[0]
		lines := filter.Map(same[1:], func(note document.Remark) string { return strconv.Itoa(note.Line) })
		if len(lines) > 0 {
			first.Message += fmt.Sprintf(" (also on %s: %s)",
				text.Plural(len(lines), "other line"), text.SomeOf(lines, maxShown))
		}
		folded = append(folded, first)
	}
	return folded
}

type reader struct {
	Options
	out      *Translation
	problems []error
}

func (r *reader) fail(at *document.Node, format string, args ...any) {
	const maxProblems = 100
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, document.Errorf(at.Line(), format, args...))
	}
}

func (r *reader) note(at *document.Node, format string, args ...any) {
	r.out.Notes = append(r.out.Notes, document.Remark{Line: at.Line(), Message: fmt.Sprintf(format, args...)})
}

// advice has what to do in place of a setting.
var advice = map[string]string{
	"user": login, "pass": login, "token": login, "credentials": login,
	"credHelper": "name the helper under credHelpers in Docker's config.json",
	"interval":   schedule, "schedule": schedule,
	"parallel":  "fixarch takes --jobs",
	"ratelimit": "fixarch waits when a registry asks it to",
	"hooks":     "run the command before or after `fixarch publish`",
	"hostname":  "for a source, write that host under `pull-from`",
}

const (
	login    = "credentials are never copied, so log in with `docker login`"
	schedule = "run `fixarch publish` from cron or CI"
)

// noteRest lists the keys of a mapping that were not translated. It never shows their values.
func (r *reader) noteRest(n *document.Node, translated ...string) {
	if n == nil {
		return
	}
	for _, pair := range n.Pairs {
		key := pair.Key.Value
		if !slices.Contains(translated, key) && !strings.HasPrefix(key, "x-") && pair.Value.Kind != document.Null {
			r.note(pair.Key, "%s", strings.TrimSuffix(fmt.Sprintf("%q has no counterpart: %s", key, advice[key]), ": "))
		}
	}
}

// listOf gives the items of a list that are of one kind, and fails at each other one.
func (r *reader) listOf(kind document.Kind, n *document.Node, complaint string) (items []*document.Node) {
	for _, item := range n.List() {
		if item.Kind == kind {
			items = append(items, item)
		} else {
			r.fail(item, "%s", complaint)
		}
	}
	return items
}

func (r *reader) mappings(n *document.Node, what string) []*document.Node {
	return r.listOf(document.Mapping, n, what+" must be made of `key: value` lines: check the indentation")
}

func (r *reader) texts(n *document.Node) []*document.Node {
	return r.listOf(document.Scalar, n, "this must be one value: put quotes around one that starts with { or [")
}

// readPlatforms translates a filter: regsync copies an image that lacks some of them too.
func (r *reader) readPlatforms(nodes []*document.Node) (chosen config.Platforms) {
	for _, n := range nodes {
		if platform, err := platforms.Parse(n.Value); err != nil {
			r.fail(n, "%v", err)
		} else {
			chosen.IfPresent = append(chosen.IfPresent, platform)
		}
	}
	return chosen
}

// addRegistry keeps settings that say something, once for each host.
func (r *reader) addRegistry(at *document.Node, registry config.Registry) {
	hasTLS := registry.PlainHTTP || registry.CA != "" || registry.ClientCert != ""
	if !hasTLS && registry.Concurrency == 0 && registry.ChunkSize == 0 && len(registry.PullFrom) == 0 {
		return
	}
	if slices.ContainsFunc(r.out.Registries, func(other config.Registry) bool { return other.Host == registry.Host }) {
		r.note(at, "%s has settings already, and those are used", registry.Host)
		return
	}
	r.out.Registries = append(r.out.Registries, registry)
}

func isTrue(n *document.Node) bool {
	return slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(n.Text()))
}

const alwaysVerifies = "fixarch always checks certificates, so under `registries` give %s its `ca`, " +
	"or `plain-http: true` if it has no TLS"
