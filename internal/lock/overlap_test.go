package lock

import (
	"testing"

	"github.com/opencontainers/go-digest"
)

func TestRunsThatOverlapLoseNoDigestAndUndoNoRollback(t *testing.T) {
	at := func(name string) Entry { return Entry{Digest: digest.Digest(name)} }
	read := at("b").After(at("a"), 2)
	rolledBack, published, pruned := read.MoveTo(1), at("c").After(read, 2), read.Keeping(0)
	for name, test := range map[string]struct {
		ours, theirs Entry
		want         string
		overlap      bool
	}{
		"nobody else has written":   {published, read, "[c] b a", false},
		"both publish the same":     {published, published, "[c] b a", false},
		"a prune beside a publish":  {pruned, published, "[c] b a", false},
		"a publish beside a prune":  {published, pruned, "[c] b a", false},
		"a name that is pruned":     {Entry{}, published, "[c] b a", false},
		"a publish ends last":       {published, rolledBack, "c b [a]", true},
		"a rollback ends last":      {rolledBack, published, "c b [a]", true},
		"two publishes that differ": {published, at("d").After(read, 2), "[c] d b", true},
	} {
		result, overlap := reconcile(read, test.ours, test.theirs)
		var got string
		for _, step := range result.Timeline() {
			if step.Digest == result.Digest {
				step.Digest = "[" + step.Digest + "]"
			}
			got += " " + step.Digest.String()
		}
		if got[1:] != test.want || overlap != test.overlap {
			t.Errorf("%s: got%s and %t", name, got, overlap)
		}
	}
}
