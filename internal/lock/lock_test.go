package lock

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
)

func entries(name, content string) map[string]Entry {
	return map[string]Entry{name: {Source: name, Digest: digest.FromString(content)}}
}

func TestPublishersThatShareALockLoseNoEntry(t *testing.T) {
	const publishers = 24
	dir := t.TempDir()
	name := filepath.Join(dir, "images.lock")
	var all sync.WaitGroup
	for i := range publishers {
		all.Go(func() { fixture.Check(update(name, entries(fmt.Sprint("app:", i), "1"), false)) })
	}
	all.Wait()
	if got := len(fixture.Must(Load(name)).Names); got != publishers {
		t.Errorf("the lock has %d of %d entries", got, publishers)
	}
	if files := fixture.Must(os.ReadDir(dir)); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}

func TestAnUpdateThatChangesNothingTouchesNothing(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "images.lock")
	fixture.Check(update(name, entries("app:1", "1"), false))
	before := fixture.Must(os.Stat(name))
	fixture.Check(update(name, entries("app:1", "1"), false))
	if !os.SameFile(before, fixture.Must(os.Stat(name))) {
		t.Error("the lock was written again")
	}
	// As in a folder that cannot be written.
	if err := update(filepath.Join(dir, "absent", "images.lock"), nil, false); err != nil {
		t.Error(err)
	}
}

func TestTextFromImagesIsSpelledOutAndReadsBackTheSame(t *testing.T) {
	const hostile = "a\u202eb\u009b2Jc\x7fd\u200be\U000e0041f\x1b[2J##[error]"
	file := New()
	file.Names["app:1"] = Entry{Digest: digest.FromString(""), Notes: []string{hostile, "größe"}}
	text := string(file.Bytes())
	if strings.ContainsAny(text, "\u202e\u009b\x7f\u200b\U000e0041\x1b") || !strings.Contains(text, "größe") {
		t.Errorf("the lock reads %q", text)
	}
	if got := fixture.Must(Parse([]byte(text))).Names["app:1"].Notes[0]; got != hostile {
		t.Errorf("the note reads back as %q", got)
	}
}

func TestABadLockSaysWhatToDo(t *testing.T) {
	for text, want := range map[string]string{
		``:                                   "not a whole fixarch lock",
		`{"lock-version": 1, "names": {`:     "not a whole fixarch lock",
		"<<<<<<< HEAD\n{}":                   "merge conflict",
		`{"lock-version": 999, "names": {}}`: "needs a newer fixarch",
		`{"lock-version": 1, "names": {"app:1": {"digest": "sha256:../x"}}}`: `"app:1" has an invalid digest`,
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestMergeTakesWhatEachShardChanged(t *testing.T) {
	shard := func(changes map[string]Entry) *File {
		name := filepath.Join(t.TempDir(), "images.lock")
		fixture.Check(update(name, entries("a:1", "old"), false))
		fixture.Check(update(name, entries("b:1", "old"), false))
		fixture.Check(update(name, changes, true))
		return fixture.Must(Load(name))
	}
	merged := fixture.Must(Merge([]*File{shard(nil), shard(entries("a:1", "new")), shard(entries("c:1", "new"))}))
	for name, want := range map[string]string{"a:1": "new", "b:1": "old", "c:1": "new"} {
		if merged.Names[name].Digest != digest.FromString(want) {
			t.Errorf("%s is not the %s entry", name, want)
		}
	}
	if _, err := Merge([]*File{shard(entries("a:1", "one")), shard(entries("a:1", "another"))}); err == nil {
		t.Error("two shards that changed one name were merged")
	}
}

// update is Update for a run that has just read the lock.
func update(name string, entries map[string]Entry, sharded bool) error {
	_, err := Update(name, fixture.Must(Load(name)), entries, sharded)
	return err
}
